"""Unusual input values in words, for the message of a failure that they caused."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pytest_convert.core import phrases
from pytest_convert.core.arrays import Array
from pytest_convert.core.results import Sizes
from pytest_convert.spec.tensor import Tensor
from pytest_convert.spec.values import (
    MODEST_DRAW,
    Style,
    can_be_faint,
    can_be_padded,
    can_hold,
    is_wide,
    landmark_of,
)


@dataclass(frozen=True)
class Kind:
    words: str
    of_magnitude: bool = False
    """Whether two bounds rule it out. Any bounds still allow constants, repeats and their ends."""


def kind_of(
    tensor: Tensor, sizes: Sizes, draw: int, style: Style, exponent: int, array: Array
) -> Kind | None:
    """None where this input's values are ordinary."""
    if tensor.make is not None or not array.size:
        return None
    low, high = tensor.bounds(sizes)
    if exponent:
        # Bounds on both sides of zero still allow small values.
        return Kind(_scale(low, high, exponent), of_magnitude=exponent > 0)
    if style is Style.ORDINARY:
        return None
    if draw == MODEST_DRAW:
        near = f"values near {_nearest_zero(low, high):g}"
        return Kind(near) if is_wide(tensor, sizes) else None
    if style is Style.FAINT:
        faint = f"values of at most {abs(array).max():.0e}"
        return Kind(faint) if can_be_faint(tensor, sizes) else None
    if style is Style.PADDED:
        return Kind("padded with zeros") if can_be_padded(tensor, sizes, draw) else None
    if style is Style.LANDMARK:
        number = landmark_of(draw)
        return Kind(f"values that include {number}") if can_hold(tensor, sizes, number) else None
    if style is Style.ENDS and tensor.scalable:
        return Kind("values with four times the usual spread", of_magnitude=True)
    if (array == array.flat[0]).all() and (array.size > 1 or not array.any()):
        return Kind(_constant(array.flat[0].item()))
    if style is Style.BANDS:
        return Kind("values that are constant along some axes")
    if style is Style.ENDS:
        return Kind("values at the ends of the range")
    if style is Style.REPEATS:
        return Kind("a few values, repeated")
    if style is Style.SPARSE:
        return Kind(f"mostly {_plural(_nearest_zero(low, high))}")
    if tensor.scalable and (array < 0).all():
        return Kind("all negative")
    if tensor.scalable and (array > 0).all():
        return Kind("all positive")
    if style is Style.ZEROS or tensor.dtype.kind != "f":
        return Kind(_constant(array.flat[0].item()))
    return Kind(f"values in the {'lower' if style is Style.LOW else 'upper'} half of the range")


def summary(kinds: Mapping[str, Kind], inputs: int) -> tuple[str, phrases.Message]:
    """The kinds of the unusual ones among that many inputs, and how to declare them out."""
    names: dict[str, list[str]] = {}
    for name, kind in kinds.items():
        names.setdefault(kind.words, []).append(name)
    if len(names) == 1 and len(kinds) == inputs:
        words = next(iter(names))
    else:
        words = "; ".join(f"{kind} in {listed(group)}" for kind, group in names.items())
    if all(kind.of_magnitude for kind in kinds.values()):
        how = "both bounds, as in `Input(shape, low=-3, high=3)`"
    else:
        how = "a `low` and a `high` that leave them out, or a `make` that returns realistic ones"
    declare = phrases.Phrase(f"in `inputs` with {how}.", "with --range INPUT=LOW:HIGH.")
    return words, [f"If the model never gets such values, declare {listed(kinds)} ", declare]


def listed(names: Iterable[str]) -> str:
    *others, last = map(repr, names)
    return f"{', '.join(others)} and {last}" if others else last


def _scale(low: float | None, high: float | None, exponent: int) -> str:
    if low:
        return f"values about 1e{exponent} above {low:g}"
    if high:
        return f"values about 1e{exponent} below {high:g}"
    return f"values near {'' if high is None else '-'}1e{exponent}"


def _nearest_zero(low: float | None, high: float | None) -> float:
    if low is not None and low > 0:
        return low
    if high is not None and high < 0:
        return high
    return 0


def _constant(value: float) -> str:
    if isinstance(value, bool):
        return "all true" if value else "all false"
    return f"all {_plural(value)}"


def _plural(value: float) -> str:
    if value == 0:
        return "zeros"
    return str(value) if isinstance(value, int) else f"{value:g}"
