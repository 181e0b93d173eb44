"""Sizes as formulas, so that arithmetic on shapes is done while converting.

A size is an `int`, or a sympy expression in symbols that each stand for a number that is read when
the model runs. Sums and products are sympy's own. The functions here add the rest, and give a
plain number wherever the signs of the symbols decide it. A truth value is 0 or 1.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import sympy
import sympy.tensor.tensor  # Or sympy imports it at its first sum, which is in each worker anew.

from pytest_convert.backends.paddle.direct.refusal import Invalid

Size: TypeAlias = Any
Dims: TypeAlias = tuple[Size, ...]
SOME, ANY, COUNT = "some", "any", "count"
"""Each stands for a size that is read from the result itself. `SOME` is at least 1. `ANY` may be 0,
and `COUNT` often is."""


class Count(sympy.Symbol):  # type: ignore[misc]
    """A size that is 0 in ordinary use, such as a number of detections or a cache's length."""


class Formula(sympy.Function):  # type: ignore[misc]
    is_integer = True

    def _eval_is_nonnegative(self) -> bool | None:
        return all(map(nonnegative, self.args)) or None


class FloorDiv(Formula):
    def _eval_is_positive(self) -> bool | None:
        a, b = self.args
        return (positive(b) and nonnegative(a - b)) or None


class Least(Formula):
    def _eval_is_positive(self) -> bool | None:
        return all(map(positive, self.args)) or None


class Most(Formula):
    def _eval_is_positive(self) -> bool | None:
        return any(map(positive, self.args)) or None

    def _eval_is_nonnegative(self) -> bool | None:
        return any(map(nonnegative, self.args)) or None


class Broadcast(Formula):
    """The one of its arguments that is not 1, if there is one."""

    def _eval_is_positive(self) -> bool | None:
        return all(map(positive, self.args)) or None


class Less(Formula):
    is_nonnegative = True


class Equal(Formula):
    is_nonnegative = True


class Select(Formula):
    def _eval_is_positive(self) -> bool | None:
        return all(map(positive, self.args[1:])) or None


def plain(size: Size) -> Size:
    """An `int` if the size is a number of any kind."""
    if isinstance(size, sympy.Basic) and not size.is_Integer:
        return size
    return int(size)


def fixed(*sizes: Size) -> bool:
    return all(isinstance(plain(size), int) for size in sizes)


def positive(size: Size) -> bool:
    return bool(size > 0 if fixed(size) else size.is_positive)


def nonnegative(size: Size) -> bool:
    return bool(size >= 0 if fixed(size) else size.is_nonnegative)


def symbols(size: Size) -> set[Size]:
    return set() if fixed(size) else set(size.free_symbols)


def often_empty(dims: Iterable[Size]) -> bool:
    """Whether a tensor of these sizes is empty in ordinary use. Paddle needs care with those."""
    return any(map(_is_often_zero, dims))


def _is_often_zero(size: Size) -> bool:
    """A count, or what is left of an axis that is cut. A size read from values seldom is."""
    if isinstance(size, str):
        return size == COUNT
    if fixed(size):
        return bool(size == 0)
    if positive(size):
        return False
    if size.has(Count) or any(0 in choice.args[1:] for choice in size.atoms(Select)):
        return True
    is_of_axes = all(symbol.is_nonnegative for symbol in size.free_symbols)
    return is_of_axes and any(number <= 0 for number in size.atoms(sympy.Integer))


def sign_of(size: Size) -> str:
    """`SOME`, `ANY` or `COUNT`, whichever says the most about it."""
    if positive(size):
        return SOME
    return COUNT if _is_often_zero(size) else ANY


def product(sizes: Iterable[Size]) -> Size:
    return plain(math.prod(sizes))


def quotient(a: Size, b: Size) -> Size | None:
    """`a / b`, if that is a whole number whatever the symbols are."""
    if b == 0:
        return None
    whole, divisor = (sympy.sympify(a) / b).as_numer_denom()
    return plain(whole) if divisor == 1 else None


def floor_div(a: Size, b: Size) -> Size:
    if fixed(a, b):
        return plain(a) // plain(b)
    whole = quotient(a, b)
    return FloorDiv(a, b) if whole is None else whole


def ceil_div(a: Size, b: Size) -> Size:
    """For a positive `b`."""
    return floor_div(a + b - 1, b)


def steps_between(start: Size, end: Size, step: Size) -> Size:
    """The length of `range(start, end, step)`."""
    span = select(less(step, 0), start - end, end - start)
    return ceil_div(most(span, 0), magnitude(step))


def magnitude(size: Size) -> Size:
    return select(less(size, 0), -size, size)


def trunc_div(a: Size, b: Size) -> Size:
    whole = floor_div(magnitude(a), magnitude(b))
    return select(equal(less(a, 0), less(b, 0)), whole, -whole)


def remainder(a: Size, b: Size) -> Size:
    return plain(a - b * floor_div(a, b))


def least(a: Size, b: Size) -> Size:
    if nonnegative(b - a):
        return plain(a)
    return plain(b) if nonnegative(a - b) else Least(a, b)


def most(a: Size, b: Size) -> Size:
    if nonnegative(a - b):
        return plain(a)
    return plain(b) if nonnegative(b - a) else Most(a, b)


def less(a: Size, b: Size) -> Size:
    if positive(b - a):
        return 1
    return 0 if nonnegative(a - b) else Less(a, b)


def equal(a: Size, b: Size) -> Size:
    if a - b == 0:
        return 1
    return 0 if positive(a - b) or positive(b - a) else Equal(a, b)


def select(condition: Size, a: Size, b: Size) -> Size:
    if fixed(condition):
        return plain(a if condition else b)
    return plain(a) if a == b else Select(condition, a, b)


def pick(index: Size, sizes: Sequence[Size]) -> Size:
    """`sizes[index]`, for an index that is not negative."""
    picked = sizes[-1]
    for position, size in enumerate(sizes[:-1]):
        picked = select(equal(index, position), size, picked)
    return picked


def wrapped(index: Size, length: Size) -> Size:
    """An index that may count from the end, as one that counts from the start."""
    return select(less(index, 0), index + length, index)


def broadcast(*shapes: Sequence[Size]) -> Dims:
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes]
    return tuple(map(_broadcast_axis, zip(*padded, strict=True)))


def _broadcast_axis(sizes: Sequence[Size]) -> Size:
    parts: set[Size] = set()
    for size in sizes:
        parts.update(size.args if isinstance(size, Broadcast) else [plain(size)])
    parts.discard(1)
    numbers = sorted(part for part in parts if fixed(part))
    if len(numbers) > 1:
        raise Invalid(f"the sizes {numbers} do not broadcast")
    if numbers:
        return numbers[0]
    if len(parts) > 1:
        return Broadcast(*sorted(parts, key=sympy.default_sort_key))
    return parts.pop() if parts else 1
