"""The values in generated inputs. They depend on the seed, the sizes and the draw alone.

Baselines and replay lines store draw numbers, so a number must never change its meaning. Those
below a billion go round the styles. The next billion go round the scales. A billion each follow
for bands, for faint or padded values, and for a landmark among ordinary values.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import Enum, auto

import numpy as np
from numpy.random import Generator

from pytest_convert.core.arrays import Array
from pytest_convert.core.results import Sizes
from pytest_convert.spec.tensor import Tensor


class Style(Enum):
    ORDINARY = auto()
    ENDS = auto()
    REPEATS = auto()
    ZEROS = auto()
    LOW = auto()
    HIGH = auto()
    SPARSE = auto()
    BANDS = auto()
    """Constant along some axes, as an image of one colour is. Pooling averages noise away."""
    FAINT = auto()
    """Close to zero, between bounds that allow it: quiet audio, or a dark image."""
    PADDED = auto()
    """Ordinary, but for zeros at the end of one axis: whole frames, rows or tokens."""
    LANDMARK = auto()
    """Ordinary, but for a number that the model compares with, such as a special token."""


_STYLES = [style for style in Style if style.value < Style.BANDS.value]
_EXPONENTS = (3, -4, 2, -2, 1, -3, -1)
"""The powers of ten of the scaled draws, extremes first. There are as many as there are styles, so
adding `ordinary_draw(n)` to a draw keeps its kind."""
_FIRST_SCALED = 1_000_000_000
_SCALED_GROUP = 10_000
"""The first group of scaled draws scales every input that can be, and each later one just one."""
_FIRST_BANDED = 2_000_000_000
_FIRST_FAINT = 3_000_000_000
FAINT_DRAWS = (_FIRST_FAINT + 4, _FIRST_FAINT + 2)
"""The last digit says by how many powers of ten the values are smaller."""
MODEST_DRAW = _FIRST_FAINT
"""Values of about 1, between bounds so far apart that uniform ones never are."""
_FAR_APART = 100
"""Bounds further apart than this also get the modest draw."""
_FIRST_PADDED = 3_500_000_000
_FIRST_LANDMARK = 4_000_000_000
_LANDMARK_ZERO = 4_500_000_000
_SHARE_SET = 0.25
"""The share of values that are not zero in a sparse draw, or that lie on a bound in one of ends."""


def ordinary_draw(turn: int) -> int:
    return turn * len(_STYLES)


def is_ordinary(draw: int) -> bool:
    return draw < _FIRST_SCALED and draw % len(_STYLES) == 0


def scaled_draws(inputs: int) -> Iterator[int]:
    """Every scale for that many scalable inputs, with the two extremes of them all first.

    Each input is also scaled alone, since a huge one drowns the rest, and a ratio does not move
    when both of its sides do.
    """
    groups = range(inputs + 1 if inputs > 1 else inputs)
    for indices in ((0, 1), (2, 3), (4, 5, 6)):
        for group in groups:
            yield from (_FIRST_SCALED + group * _SCALED_GROUP + index for index in indices)


def banded_draw(turn: int) -> int:
    return _FIRST_BANDED + turn


def is_banded(draw: int) -> bool:
    return _FIRST_BANDED <= draw < _FIRST_FAINT


def padded_draw(axis: int) -> int:
    return _FIRST_PADDED + axis


def landmark_draw(number: int) -> int | None:
    draw = _LANDMARK_ZERO + number
    return draw if draw >= _FIRST_LANDMARK else None


def landmark_of(draw: int) -> int:
    return draw - _LANDMARK_ZERO


def can_be_faint(tensor: Tensor, sizes: Sizes) -> bool:
    if tensor.dtype.kind != "f" or tensor.make is not None or tensor.scalable:
        return False
    return can_hold(tensor, sizes, 0)


def can_be_padded(tensor: Tensor, sizes: Sizes, draw: int) -> bool:
    axis = draw - _FIRST_PADDED
    return axis < len(tensor.axes) and bool(tensor.axes[axis].dims) and can_hold(tensor, sizes, 0)


def is_wide(tensor: Tensor, sizes: Sizes) -> bool:
    if tensor.dtype.kind != "f" or tensor.make is not None:
        return False
    low, high = tensor.bounds(sizes)
    return low is not None and high is not None and high - low > _FAR_APART


def can_hold(tensor: Tensor, sizes: Sizes, number: int) -> bool:
    if tensor.make is not None or tensor.dtype.kind == "b":
        return False
    low, high = tensor.bounds(sizes)
    if tensor.dtype.kind == "f" and abs(number) > np.finfo(tensor.dtype).max:
        return False
    return (low is None or low <= number) and (high is None or number <= high)


def exponent_of(draw: int, position: int) -> int:
    """The power of ten that multiplies the scalable input at `position`."""
    group, index = divmod(draw - _FIRST_SCALED, _SCALED_GROUP)
    return _EXPONENTS[index % len(_EXPONENTS)] if group in (0, position + 1) else 0


def style_of(draw: int, rng: Generator) -> Style:
    """The style of one input in a draw.

    Draws go round the styles. In every other round each input takes a style of its own, since
    zeros in one input can hide what another's values would show.
    """
    if draw >= _FIRST_LANDMARK:
        return Style.LANDMARK
    if draw >= _FIRST_PADDED:
        return Style.PADDED
    if draw >= _FIRST_FAINT:
        return Style.FAINT
    if draw >= _FIRST_BANDED:
        return Style.BANDS
    if draw >= _FIRST_SCALED:
        return Style.ORDINARY
    turn, index = divmod(draw, len(_STYLES))
    if index and turn % 2:
        return _STYLES[rng.integers(len(_STYLES))]
    return _STYLES[index]


def generate(tensor: Tensor, sizes: Sizes, draw: int, exponent: int, rng: Generator) -> Array:
    style = style_of(draw, rng)
    if style not in (Style.FAINT, Style.PADDED, Style.LANDMARK):
        return _styled(tensor, sizes, style, exponent, rng)
    values = _styled(tensor, sizes, Style.ORDINARY, 0, rng)
    if draw == MODEST_DRAW and is_wide(tensor, sizes):
        return _modest(tensor, sizes, rng)
    if style is Style.FAINT and can_be_faint(tensor, sizes):
        values *= 10.0 ** (_FIRST_FAINT - draw)
    if style is Style.PADDED and can_be_padded(tensor, sizes, draw):
        rows = np.moveaxis(values, draw - _FIRST_PADDED, 0)
        rows[math.ceil(len(rows) / 2) :] = 0
    if style is Style.LANDMARK and values.size and can_hold(tensor, sizes, landmark_of(draw)):
        places = rng.choice(values.size, math.ceil(values.size / 3), replace=False)
        values.flat[places] = landmark_of(draw)
    return values


def _modest(tensor: Tensor, sizes: Sizes, rng: Generator) -> Array:
    """Ordinary values, as if the input had only the bound that keeps it from zero."""
    low, high = tensor.bounds(sizes)
    assert low is not None
    assert high is not None
    near = (low if low >= 0 else None, high if high <= 0 else None)
    return np.clip(_scaled(tensor.shape(sizes), *near, 1, rng), low, high).astype(tensor.dtype)


def _styled(tensor: Tensor, sizes: Sizes, style: Style, exponent: int, rng: Generator) -> Array:
    shape = tensor.shape(sizes)
    if not math.prod(shape):
        return np.zeros(shape, tensor.dtype)
    low, high = tensor.bounds(sizes)
    if style is Style.BANDS:
        values = _bands(tensor, shape, low, high, rng)
    elif exponent:
        values = _scaled(shape, low, high, 10.0**exponent, rng)
    elif tensor.dtype.kind == "f":
        values = _floats(shape, low, high, style, rng)
    else:
        first, last = int(low or 0), 1 if high is None else int(high)
        values = _integers(shape, first, last, style, rng)
    return np.asarray(values, tensor.dtype)


def _bands(
    tensor: Tensor, shape: tuple[int, ...], low: float | None, high: float | None, rng: Generator
) -> Array:
    # Short axes, such as the batch and the channels, vary more often than long ones.
    bands = tuple(size if rng.random() < 2 / math.sqrt(size) else 1 for size in shape)
    if tensor.scalable:
        levels = _scaled(bands, low, high, 10.0 ** rng.integers(max(_EXPONENTS) + 1), rng)
    elif tensor.dtype.kind == "f" and low is not None and high is not None:
        levels = low + (high - low) * rng.beta(0.3, 0.3, bands)  # Mostly near the ends.
    else:
        levels = _uniform_integers(bands, int(low or 0), 1 if high is None else int(high), rng)
    return np.broadcast_to(levels, shape).copy()


def _scaled(
    shape: tuple[int, ...], low: float | None, high: float | None, scale: float, rng: Generator
) -> Array:
    spread = rng.standard_normal(shape) * scale
    if low is not None:
        return low + np.abs(spread)
    if high is not None:
        return high - np.abs(spread)
    return spread


def _uniform_integers(shape: tuple[int, ...], low: int, high: int, rng: Generator) -> Array:
    dtype = np.uint64 if high > np.iinfo(np.int64).max else np.int64
    return np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))


def _integers(shape: tuple[int, ...], low: int, high: int, style: Style, rng: Generator) -> Array:
    ordinary = _uniform_integers(shape, low, high, rng)

    def among(*choices: int) -> Array:
        # Left to choose, numpy holds numbers on both sides of 2**63 as floats.
        within = np.array([min(max(n, low), high) for n in choices], ordinary.dtype)
        return np.asarray(rng.choice(within, shape))

    match style:
        case Style.ORDINARY:
            return ordinary
        case Style.ENDS:
            return among(low, low + 1, -1, 0, 1, high - 1, high)
        case Style.REPEATS:
            return among(*_uniform_integers((2,), low, high, rng).tolist())
        case Style.ZEROS:
            return among(0)
        case Style.LOW:
            return among(low)
        case Style.HIGH:
            return among(high)
        case Style.SPARSE:
            return np.where(rng.random(shape) < _SHARE_SET, ordinary, among(0))
    raise AssertionError(f"{style} has a generator of its own")


def _floats(
    shape: tuple[int, ...], low: float | None, high: float | None, style: Style, rng: Generator
) -> Array:
    ordinary: Array
    if low is not None and high is not None:
        ordinary = rng.uniform(low, high, shape)
        middle = (low + high) / 2
        # Only some values sit on an end: a long sum of one inexact number drifts in any runtime.
        ends = np.where(rng.random(shape) < _SHARE_SET, rng.choice([low, high], shape), ordinary)
        step = 2.0 ** min(-1, math.floor(math.log2((high - low) / 4 or 1)))
        repeats = np.round(rng.choice(rng.uniform(low, high, 4), shape) / step) * step
        lower, upper = middle - np.abs(ordinary - middle), middle + np.abs(ordinary - middle)
    else:
        normal = rng.standard_normal(shape, dtype=np.float32)
        if style is Style.ORDINARY and low is None and high is None:
            return normal
        if low is not None:
            edge, normal = low, np.abs(normal)
        elif high is not None:
            edge, normal = high, -np.abs(normal)
        else:
            edge = 0
        ordinary, ends, repeats = edge + normal, edge + 4 * normal, edge + np.round(3 * normal) / 2
        lower, upper = edge - np.abs(normal), edge + np.abs(normal)
    values: Array = {
        Style.ORDINARY: ordinary,
        Style.ENDS: ends,
        Style.REPEATS: repeats + 0.0,  # Rounding leaves -0.0, which real data does not hold.
        Style.ZEROS: np.zeros(shape),
        Style.LOW: lower,
        Style.HIGH: upper,
        Style.SPARSE: np.where(rng.random(shape) < _SHARE_SET, ordinary, 0),
    }[style]
    return np.clip(values, -np.inf if low is None else low, np.inf if high is None else high)
