"""A bound as arithmetic on dims, fitted to the values that it was seen to have."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from pytest_convert.core.results import Sizes
from pytest_convert.spec.expression import Expression

_STRIDES = (2, 3, 4, 8, 16, 32)
"""The usual factors by which a model shortens an axis."""
_Term = tuple[str, tuple[str, ...], Callable[[Sizes], int]]


def fit(seen: Sequence[tuple[Sizes, int]]) -> Expression | None:
    """The simplest `factor * term + offset` that gives each value at its sizes."""
    first, value = seen[0]
    for text, dims, term in _terms(list(first)):
        slopes = [(v - value) // (term(s) - term(first)) for s, v in seen if term(s) != term(first)]
        factor = slopes[0] if slopes else 0
        offset = value - factor * term(first)
        if factor and all(factor * term(sizes) + offset == v for sizes, v in seen):
            return _expression((text, dims, term), factor, offset)
    return None


def _expression(term: _Term, factor: int, offset: int) -> Expression:
    text, dims, evaluate = term
    if factor != 1:
        text = f"{factor}*{text}" if dims == (text,) else f"{factor}*({text})"
    if offset:
        text += f"{offset:+}"
    return Expression(text, dims, text, lambda sizes: factor * evaluate(sizes) + offset)


def _terms(dims: Sequence[str]) -> Iterator[_Term]:
    def product(names: tuple[str, ...]) -> _Term:
        return "*".join(names), names, lambda sizes: math.prod(sizes[name] for name in names)

    def total(names: tuple[str, ...]) -> _Term:
        return "+".join(names), names, lambda sizes: sum(sizes[name] for name in names)

    def strided(name: str, shift: int, stride: int) -> _Term:
        text = f"({name}+{shift})//{stride}" if shift else f"{name}//{stride}"
        return text, (name,), lambda sizes: (sizes[name] + shift) // stride

    for count in (1, 2, 3):
        yield from map(product, itertools.combinations(dims, count))
    yield from map(total, itertools.combinations(dims, 2))
    for stride, name in itertools.product(_STRIDES, dims):
        yield from (strided(name, shift, stride) for shift in (0, stride - 1))


def lowered(bound: Expression, by: int) -> Expression:
    return _expression((bound.text, bound.dims, bound), 1, -by)
