"""Why a node cannot be converted."""

from __future__ import annotations

import onnx_ir as ir


class Unsupported(Exception):
    """The node may be valid, but the converter has no way to say it in Paddle."""


class Invalid(Exception):
    """The node cannot run on operands of these shapes, in any runtime."""

    node: ir.Node | None = None


class RanksDiffer(Unsupported):
    """A tensor's rank depends on which way the model goes, where Paddle needs to know it."""

    def __init__(self) -> None:
        super().__init__("a tensor's rank is not known until the model runs")


class Refused(Exception):
    """Each node of a graph that cannot be converted, with the reason."""

    def __init__(self, reasons: dict[ir.Node, str]) -> None:
        self.reasons = reasons
