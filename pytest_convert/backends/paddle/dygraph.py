"""Paddle in dynamic-graph mode: the converted model as a `Layer`, for training on."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_convert.backends.artifact import Note, NoteKind
from pytest_convert.backends.paddle.base import X2PaddleTarget
from pytest_convert.backends.paddle.layout import DYGRAPH_CODE, DYGRAPH_WEIGHTS
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import Stage

if TYPE_CHECKING:
    from pytest_convert.core.arrays import Arrays
    from pytest_convert.graph import Graph

_MOST_NAMED = 4


class PaddleDygraph(X2PaddleTarget):
    name = "paddle-dygraph"
    title = "Paddle (dynamic graph)"
    runtime = "pytest_convert.backends.paddle.remote.paddle_layer:Layer"
    trains = True
    watching = {
        "GLOG_vmodule": "api*=6,kernel_factory=3",
        "GLOG_minloglevel": "0",
        "GLOG_logtostderr": "1",
    }

    def can_do_without_inference(self, made: Path) -> bool:
        return (made / DYGRAPH_CODE).exists() and (made / DYGRAPH_WEIGHTS).exists()

    def collect(self, made: Path, folder: Path) -> str | None:
        if not self.can_do_without_inference(made):
            return None
        folder.mkdir(parents=True)
        code = (made / DYGRAPH_CODE).read_text(encoding="utf-8")
        # Its `main` loads the weights from the folder that it was generated in.
        beside_it = f"__file__[:-{len(DYGRAPH_CODE)}] + {DYGRAPH_WEIGHTS!r}"
        code = code.replace(f"r'{made / DYGRAPH_WEIGHTS}'", beside_it)
        (folder / DYGRAPH_CODE).write_text(code, encoding="utf-8")
        shutil.move(made / DYGRAPH_WEIGHTS, folder / DYGRAPH_WEIGHTS)
        return DYGRAPH_CODE

    def audit(
        self, graph: Graph, ask: Callable[[str], Any], trained: Callable[[], Arrays]
    ) -> list[Note]:
        """Each parameter that PyTorch would train must get a gradient in Paddle too.

        Names do not survive the trip, so a parameter is recognised by its values.
        """
        from pytest_convert.backends.paddle.remote.marks import mark, same

        weights = graph.model.graph.initializers.values()
        exported = [mark(value.const_value.numpy()) for value in weights if value.const_value]
        arrived = ask("gradients")
        lost, folded = [], []
        for name, values in trained().items():
            ours = mark(values)
            reached = [has_gradient for theirs, has_gradient in arrived if same(ours, theirs)]
            if any(reached):
                continue
            if reached or any(same(ours, theirs) for theirs in exported):
                lost.append(name)
            else:
                folded.append(name)
        if not lost and arrived and not any(has_gradient for _, has_gradient in arrived):
            lost = ["any of its weights"]
        if lost:
            cause = f"a backward pass in Paddle does not reach {_some(lost)}"
            raise StageError(Stage.CONVERT, cause)
        if folded:
            return [Note(f"the export folded {_some(folded)} into other weights", NoteKind.CAVEAT)]
        return []


def _some(names: list[str]) -> str:
    first = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        return f"{first} and {len(names) - _MOST_NAMED} more"
    return first
