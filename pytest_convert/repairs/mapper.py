"""What repairs that extend X2Paddle's op mapper share. It runs in the converting process."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def extend(op: str, mapping: Callable[[Any, Any], None]) -> bool:
    from x2paddle.op_mapper.onnx2paddle import opset_legacy

    setattr(opset_legacy.OpSet, op, opset_legacy.print_mapping_info(mapping))
    return True


def operands(mapper: Any, node: Any, count: int) -> list[Any]:
    """A node's inputs in ONNX's positions. X2Paddle's own list skips the omitted ones."""
    present = iter(range(len(node.inputs)))
    names = [*node.layer.input, *[""] * count][:count]
    return [
        mapper.graph.get_input_node(node, idx=next(present), copy=True) if name else None
        for name in names
    ]
