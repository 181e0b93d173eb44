"""What a repair is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnx_ir as ir


@dataclass(frozen=True)
class Repair:
    """A named, small change that gets a model past a known fault of the toolchain.

    Modules that define repairs are imported in Paddle's interpreter and in pytest's, which hold
    different libraries. So `rewrite` and `patch` each import what they need when they run.
    """

    name: str
    fault: str
    applies: Callable[[ir.Model], bool]
    rewrite: Callable[[ir.Model], None] | None = None
    """Changes the ONNX graph in place, keeping its outputs and the order of its inputs."""
    patch: Callable[[], bool] | None = None
    """Extends X2Paddle inside the converting process. Returns whether that was needed."""


def nodes(model: ir.Model, *ops: str) -> list[ir.Node]:
    return [node for node in model.graph if node.op_type in ops and node.domain == ""]
