"""The calls that compute a formula of `sizes` when the model runs, each part of it once."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import paddle

from pytest_convert.backends.paddle.direct import onednn, program, releases, sizes
from pytest_convert.backends.paddle.direct.program import Operand, Origin
from pytest_convert.backends.paddle.direct.sizes import Size


def vector(formulas: Sequence[Size]) -> Operand:
    """An int64 vector of these sizes."""
    parts: list[Operand] = []
    for are_numbers, group in itertools.groupby(formulas, sizes.fixed):
        if are_numbers:
            parts.append(program.integers(*map(int, group)))
        else:
            parts += map(single, group)
    if len(parts) == 1:
        return parts[0]
    return _call(releases.concat, parts, dims=[len(formulas)])


def single(size: Size) -> Operand:
    """An int64 vector of one size."""
    if sizes.fixed(size):
        return program.integers(int(size))
    if size.is_Symbol:
        return _read(program.current().origins[size])
    if origin := program.current().block.carriers.get(size):
        return _read(origin)
    if size.is_Pow:
        return _joined(paddle.multiply, [size.base] * int(size.exp))
    if isinstance(size, sizes.FloorDiv):
        return _floor_div(*size.args)
    if isinstance(size, (sizes.Less, sizes.Equal)):
        return _call(paddle.cast, truth(size), "int64")
    if isinstance(size, sizes.Select):
        condition, a, b = size.args
        return _call(paddle.where, truth(condition), single(a), single(b))
    if isinstance(size, sizes.Broadcast):
        return _broadcast(*size.args)
    joins = {
        "Add": paddle.add,
        "Mul": paddle.multiply,
        "Least": paddle.minimum,
        "Most": paddle.maximum,
    }
    return _joined(joins[type(size).__name__], size.args)


def truth(size: Size) -> Operand:
    """A bool vector of whether one size is not 0."""
    if isinstance(size, sizes.Less):
        return _joined(paddle.less_than, size.args)
    if isinstance(size, sizes.Equal):
        return _joined(paddle.equal, size.args)
    return _call(paddle.cast, single(size), "bool")


def _call(function: Callable[..., Any], *args: Any, dims: Sequence[int] = (1,)) -> Operand:
    return program.call([dims], function, *args)[0]


def _joined(function: Callable[..., Any], formulas: Sequence[Size]) -> Operand:
    return functools.reduce(functools.partial(_call, function), map(single, formulas))


def _read(origin: Origin) -> Operand:
    tensor = origin.tensor
    count = sizes.product(tensor.dims) if origin.is_element else len(tensor.dims)
    numbers = _call(_values if origin.is_element else _shape, tensor, dims=[count])
    if count == 1:
        return numbers
    return _call(paddle.slice, numbers, [0], [origin.index], [origin.index + 1])


@onednn.never_in_place
def _shape(x: Any) -> Any:
    return _values(paddle.shape(x))


def _values(x: Any) -> Any:
    if len(x.shape) != 1:
        x = paddle.reshape(x, [-1])
    return x if "int64" in str(x.dtype).lower() else paddle.cast(x, "int64")


def _floor_div(a: Size, b: Size) -> Operand:
    dividend = single(a)
    if not (sizes.nonnegative(a) and sizes.nonnegative(b)):
        # Some releases of Paddle round this towards zero, so the division is made an exact one.
        dividend = _call(paddle.subtract, dividend, _call(paddle.remainder, dividend, single(b)))
    return _call(paddle.floor_divide, dividend, single(b))


def _broadcast(*formulas: Size) -> Operand:
    if all(map(sizes.positive, formulas)):
        return _joined(paddle.maximum, formulas)
    widest = formulas[0]
    for other in formulas[1:]:
        widest = sizes.select(sizes.equal(other, 1), widest, other)
    return single(widest)
