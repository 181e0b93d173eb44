"""Groups of nodes that one of Paddle's kernels does at once.

A pattern is an op with the patterns of its operands, a name for whatever tensor stands there, or
a number. The group's last node gets the kernel's result. The others are then not needed, and are
left out of the program unless something else reads them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx_ir as ir
import paddle

from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.ops import activations, normalization
from pytest_convert.backends.paddle.direct.sequences import Value
from pytest_convert.backends.paddle.direct.tensors import Tensor

Found: TypeAlias = dict[str, Tensor]
Lookup: TypeAlias = Callable[[ir.Value | None], Value]
_COMMUTATIVE = ("Add", "Mul")
_FLOAT32_ROUNDING = 1e-7


class Named(NamedTuple):
    """A name for the result of an op, whatever its operands are."""

    name: str
    op: str


def _erf_gelu(x: Tensor) -> Tensor:
    return activations.gelu(x, approximate="none")


def _silu(x: Tensor) -> Tensor:
    return t.elementwise(paddle.nn.functional.silu, None, x)


def _layer_norm(x: Tensor, epsilon: Tensor, **affine: Tensor) -> Tensor | None:
    known = epsilon.folded
    if known is None or known.size != 1:
        return None
    return normalization.normalized(x, -1, float(known.item()), **affine)


def _scaled(x: Tensor, factor: Tensor) -> Tensor | None:
    """As `scale`, Paddle takes it into the product of an attention, and the transpose with it."""
    known = factor.folded
    if known is None or known.dtype != np.float32 or known.size != 1 or x.folded is not None:
        return None
    if not 0 < known.item() < 1:  # Paddle drops a scale of 1 that ends the model.
        return None
    return t.emit(x.dtype, x.dims, paddle.scale, x, known.item())


_ERF = ("Add", ("Erf", ("Div", "x", math.sqrt(2))), 1.0)
_CENTRED = ("Sub", "x", ("ReduceMean", "x"))
_NORMED = ("Div", _CENTRED, ("Sqrt", ("Add", ("ReduceMean", ("Pow", _CENTRED, 2.0)), "epsilon")))
_PATTERNS: list[tuple[Any, Callable[..., Tensor | None]]] = [
    (("Mul", ("Mul", "x", _ERF), 0.5), _erf_gelu),
    (("Mul", ("Mul", "x", 0.5), _ERF), _erf_gelu),
    (("Mul", "x", ("Mul", _ERF, 0.5)), _erf_gelu),
    (("Mul", "x", ("Sigmoid", "x")), _silu),
    (("Add", ("Mul", _NORMED, "scale"), "bias"), _layer_norm),
    (_NORMED, _layer_norm),
    (("Mul", Named("x", "Transpose"), "factor"), _scaled),
]


def ending_at(node: ir.Node, lookup: Lookup) -> Tensor | None:
    for pattern, kernel in _PATTERNS:
        if pattern[0] != node.op_type:
            continue
        plain = lookup(node.outputs[0])
        for found in _matches(pattern, node.outputs[0], lookup, {}):
            # A constant of a higher rank would have added axes to the result.
            if isinstance(plain, Tensor) and plain.is_float and plain.dims == found["x"].dims:
                return kernel(**found)
    return None


def _matches(pattern: Any, value: ir.Value | None, lookup: Lookup, found: Found) -> Iterator[Found]:
    node = value and value.producer()
    if isinstance(pattern, Named):
        if node and (node.domain, node.op_type) == ("", pattern.op):
            yield from _matches(pattern.name, value, lookup, found)
        return
    if isinstance(pattern, tuple):
        if node and (node.domain, node.op_type) == ("", pattern[0]):
            yield from _operands_match(pattern[1:], node, lookup, found)
        return
    tensor = lookup(value)
    if not isinstance(tensor, Tensor):
        return
    if isinstance(pattern, str):
        if found.get(pattern, tensor).source is tensor.source:
            yield {**found, pattern: tensor}
    elif _is_number(tensor, pattern):
        yield found


def _is_number(tensor: Tensor, number: float) -> bool:
    known = tensor.folded
    if known is None or known.size != 1 or not tensor.is_float:
        return False
    return math.isclose(known.item(), number, rel_tol=_FLOAT32_ROUNDING)


def _operands_match(patterns: Any, node: ir.Node, lookup: Lookup, found: Found) -> Iterator[Found]:
    operands = list(node.inputs[: len(patterns)])
    if node.op_type == "ReduceMean" and not _is_over_last_axis(node, lookup):
        return
    orders = itertools.permutations(operands) if node.op_type in _COMMUTATIVE else [operands]
    for order in orders:
        partial = [found]
        for pattern, operand in zip(patterns, order, strict=True):
            partial = [
                more for each in partial for more in _matches(pattern, operand, lookup, each)
            ]
        yield from partial


def _is_over_last_axis(mean: ir.Node, lookup: Lookup) -> bool:
    x, y = lookup(mean.inputs[0]), lookup(mean.outputs[0])
    if not isinstance(x, Tensor) or not isinstance(y, Tensor) or not x.rank:
        return False
    return x.dims[-1] != 1 and y.dims == x.with_size(-1, 1)
