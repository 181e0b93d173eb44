"""X2Paddle pastes tensor names into Python that it then runs."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnx_ir as ir


def variable(name: str) -> str:
    """The name that X2Paddle gives a tensor, in its code and among the model's inputs."""
    return "x2paddle_" + re.sub(r"[ .*?\\/\-:;]", "_", name)


def unsafe(model: ir.Model) -> list[tuple[ir.Value, str]]:
    """The tensors whose names would break X2Paddle's code or merge in it, each with the reason."""
    found = []
    owners: dict[str, str] = {}
    for value in _values(model):
        name = value.name or ""
        python = unicodedata.normalize("NFKC", variable(name))
        if not variable(name).isidentifier():
            found.append((value, f"the tensor name {name!r} is not safe in X2Paddle's Python code"))
        elif owners.setdefault(python, name) != name:
            found.append(
                (value, f"X2Paddle would merge the tensors {owners[python]!r} and {name!r}")
            )
    return found


def _values(model: ir.Model) -> list[ir.Value]:
    graph = model.graph
    made = (value for node in graph for value in node.outputs)
    return [
        v for v in dict.fromkeys([*graph.inputs, *graph.initializers.values(), *made]) if v.name
    ]


def of_inputs(inputs: Sequence[str]) -> list[str]:
    """The direct converter's names for them: X2Paddle's, so that either model serves."""
    taken: list[str] = []
    for name in inputs:
        free = re.sub(r"\W", "_", variable(name))
        while free in taken:
            free += "_"
        taken.append(free)
    return taken
