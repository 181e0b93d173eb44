"""How much a test checks, so that a check which got weaker is not taken for a pass or a fix."""

from __future__ import annotations

import itertools
import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_convert.compare.explicit import Explicit
from pytest_convert.compare.output import Output
from pytest_convert.core.arrays import Array
from pytest_convert.core.results import Sizes, format_sizes
from pytest_convert.reference.onnx_graph import GraphReference
from pytest_convert.reference.oracle import Oracle
from pytest_convert.search import suspects
from pytest_convert.spec.criteria import spelled
from pytest_convert.spec.space import Space
from pytest_convert.spec.tensor import Tensor

_MOST_ASKED = 4096
"""The points of a grid that `assume` is asked about, to count how many it allows."""
_UNBOUNDED_REACH = 1e3
"""The largest scale at which a float without bounds is tried."""


@dataclass(frozen=True)
class Declared:
    """One input."""

    axes: Sequence[str]
    """As the test spells them."""
    largest: Sequence[int]
    """Its shape where every dim is at its top."""
    low: float | None
    high: float | None
    made: bool
    """Whether a `make` in the test gives its values."""

    @classmethod
    def of(cls, tensor: Tensor, sizes: Sizes) -> Declared:
        low, high = (b(sizes) if callable(b) else b for b in (tensor.low, tensor.high))
        return cls(
            [axis.text for axis in tensor.axes],
            [axis(sizes) for axis in tensor.axes],
            None if low is None else float(low),
            None if high is None else float(high),
            tensor.stated and tensor.make is not None,
        )


@dataclass(frozen=True)
class Tolerance:
    """One output's. With neither number, it is measured."""

    atol: float | None
    rtol: float | None
    narrow: str | None
    """The format that the file computes in, where that is coarser than the reference's."""
    criterion: str | None = None
    """As the test spells it."""

    def __str__(self) -> str:
        if self.criterion is not None:
            return self.criterion
        stated = {"atol": self.atol, "rtol": self.rtol}
        words = [f"{name}={number:g}" for name, number in stated.items() if number is not None]
        return ", ".join(words) or " for ".join(filter(None, ["measured", self.narrow]))


@dataclass(frozen=True)
class Strength:
    has_module: bool
    """Whether the reference is a module. A file alone is compared only with itself."""
    dims: Mapping[str, range]
    allowed: int
    """How many of the points of `_grid` the test's `assume` allows."""
    ends: Sequence[Sizes]
    """Under `assume`, the allowed sizes at the ends of each dim."""
    inputs: Mapping[str, Declared]
    tolerances: Mapping[str, Tolerance]
    samples: int
    examples: int | None
    planned: int
    """The inputs in the course."""

    @classmethod
    def of(cls, oracle: Oracle, examples: int | None, planned: int) -> Strength:
        signature, space = oracle.signature, oracle.signature.space
        ends = suspects.bounds(space, space.lowest) if space.assume else []
        return cls(
            not isinstance(oracle.reference, GraphReference),
            space.dims,
            sum(map(space.allows, _grid(space.dims))),
            list({format_sizes(sizes): sizes for sizes in ends}.values()),
            {tensor.name: Declared.of(tensor, space.highest) for tensor in signature.tensors},
            tolerances(oracle),
            len(signature.samples),
            examples,
            planned,
        )


def weakenings(before: Strength, now: Strength, oracle: Oracle) -> Iterator[str]:
    if before.has_module and not now.has_module:
        yield "it has no `reference` module any more, so the file is compared only with itself"
    yield from _sizes(before, oracle.signature.space)
    axes = [axis for declared in now.inputs.values() for axis in declared.axes]
    for name in sorted(before.inputs.keys() & now.inputs.keys()):
        old, new = before.inputs[name], now.inputs[name]
        if how := _shape(old, new, axes) or _values(old, new):
            yield f"input {name!r} {how}"
    for name in sorted(before.inputs.keys() - now.inputs.keys()):
        yield f"input {name!r} is no longer given"
    yield from _looser(before.tolerances, now.tolerances, oracle)
    if now.samples < before.samples:
        yield f"it has {now.samples} samples, and had {before.samples}"
    # The budget's count follows the graph, so only a change of `examples` is the test's doing.
    if now.examples != before.examples and now.planned < before.planned:
        yield f"it tries {now.planned} inputs, and tried {before.planned}"


def _sizes(before: Strength, space: Space) -> Iterator[str]:
    narrowed = False
    for name, old in before.dims.items():
        new = space.dims.get(name)
        # A range holds another if it holds that one's first two values and its last.
        if new is None or not all(size in new for size in (*old[:2], old[-1])):
            narrowed = True
            now = "no longer varies" if new is None else f"is now {_span(new)}"
            yield f"dim {name!r} was {_span(old)}, and {now}"
    if narrowed or before.dims.keys() != space.dims.keys():
        return
    if lost := [sizes for sizes in before.ends if not space.allows(sizes)]:
        yield f"`assume` no longer allows {format_sizes(lost[0])}"
    elif sum(map(space.allows, _grid(before.dims))) < before.allowed:
        yield "`assume` allows fewer sizes"


def _span(values: range) -> str:
    steps = f" in steps of {values.step}" if values.step > 1 else ""
    return f"{values[0]} to {values[-1]}{steps}"


def _grid(dims: Mapping[str, range]) -> Iterator[Sizes]:
    """Every point of a small grid, or a fixed scatter in which each dim takes all its values."""
    names = sorted(dims)
    if math.prod(map(len, dims.values())) <= _MOST_ASKED:
        for point in itertools.product(*(dims[name] for name in names)):
            yield dict(zip(names, point, strict=True))
        return
    for count in range(_MOST_ASKED):
        turn, swept = divmod(count, len(names))
        places = [zlib.crc32(f"{name} {count}".encode()) >> 8 for name in names]
        places[swept] = turn
        yield {n: dims[n][place % len(dims[n])] for n, place in zip(names, places, strict=True)}


def _shape(old: Declared, new: Declared, every_axis: Sequence[str]) -> str | None:
    """A dynamic axis may change only into a dim that is its own, and reaches as far."""
    how = f"had the shape ({', '.join(old.axes)}), and now has ({', '.join(new.axes)})"
    if len(old.axes) != len(new.axes):
        return how
    for was, axis, top, new_top in zip(old.axes, new.axes, old.largest, new.largest, strict=True):
        is_free = axis.isidentifier() and every_axis.count(axis) == 1 and new_top >= top
        if was != axis and not was.isdigit() and not is_free:
            return how
    return None


def _values(old: Declared, new: Declared) -> str | None:
    (old_low, old_high), (low, high) = _bounds(old), _bounds(new)
    if low > old_low or high < old_high:
        return f"ranged from {old_low:g} to {old_high:g}, and now from {low:g} to {high:g}"
    reach = max((abs(end) for end in (old_low, old_high) if math.isfinite(end)), default=0)
    if (
        reach > _UNBOUNDED_REACH
        and math.isinf(high - low)
        and not new.made
        and math.isfinite(old_high - old_low)
    ):
        return f"reached {reach:g}, and without both bounds its values stay near 1e3 or below"
    if new.made and not old.made:
        return "now takes its values from a `make`"
    return None


def _bounds(declared: Declared) -> tuple[float, float]:
    return (
        -math.inf if declared.low is None else declared.low,
        math.inf if declared.high is None else declared.high,
    )


def tolerances(oracle: Oracle) -> dict[str, Tolerance]:
    example = oracle.expected(oracle.signature.example)
    assert example is not None
    return {
        judge.name: Tolerance(
            *judge.explicit.of(judge.name, want),
            judge.narrow,
            None if judge.criterion is None else spelled(judge.criterion),
        )
        for judge, want in zip(example.judges, example.outputs, strict=True)
    }


def _looser(
    before: Mapping[str, Tolerance], now: Mapping[str, Tolerance], oracle: Oracle
) -> Iterator[str]:
    """Stated and measured tolerances are compared by what they allow on the example."""
    example = oracle.expected(oracle.signature.example)
    assert example is not None
    if len(now) < len(before):
        yield f"it compares {len(now)} outputs, and compared {len(before)}"
    for judge, want in zip(example.judges[: len(now)], example.outputs, strict=False):
        old, new = before.get(judge.name), now[judge.name]
        if old is None and (gone := sorted(before.keys() - now.keys())):  # It was renamed.
            old = before[gone[0]]
        if old is None or old == new:
            continue
        if _is_looser(old, new, judge, want):
            yield f"the tolerance of output {judge.name} was {old}, and is now {new}"


def _is_looser(old: Tolerance, new: Tolerance, judge: Output, want: Array) -> bool:
    if old.criterion != new.criterion:
        return new.criterion is not None and not _is_raised(old.criterion or "", new.criterion)
    atol, rtol = (None if each is None else {judge.name: each} for each in (old.atol, old.rtol))
    was = replace(judge, explicit=Explicit(atol, rtol), narrow=old.narrow)
    is_raised = (new.atol or 0) > (old.atol or 0) or (new.rtol or 0) > (old.rtol or 0)
    was_stated = old.atol is not None or old.rtol is not None
    if (was_stated and is_raised) or not want.size:
        return True
    return bool((judge.floor(want) > was.floor(want)).any())


def _is_raised(old: str, new: str) -> bool:
    """Whether a criterion only asks for more. Two of different kinds cannot be compared."""
    before, after = (re.fullmatch(r"(Cosine|SNR)\((.*)\)", text) for text in (old, new))
    if before is None or after is None or before[1] != after[1]:
        return False
    return float(after[2]) >= float(before[2])
