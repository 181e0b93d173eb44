"""The range of an input, from what it indexes.

The tables give a first range. It is measured again at other sizes, since a table may be another
input, and then narrowed to what the reference accepts. An input whose range the reference still
refuses gets none from here.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Sizes
from pytest_convert.dataflow import formula
from pytest_convert.dataflow.flow import Limit
from pytest_convert.dataflow.probe import Probe, filled
from pytest_convert.spec import Input
from pytest_convert.spec.expression import Expression
from pytest_convert.spec.tensor import Tensor

_SMALL_SIZE = 32
"""A dim is measured again at twice a size up to this, and at half a larger one."""
_TRIAL_DRAWS = 2
"""The random inputs that the reference must accept too, since it may take both ends but no mix."""
_LOW, _HIGH = 0, 1
"""The two ends of a range, as places in what `Tensor.bounds` returns."""
_Seen = list[tuple[Sizes, Limit]]


def combined(limits: Sequence[Limit]) -> Limit | None:
    """The one limit that suits all of an input's uses, if there is one."""
    limits = [limit for limit in limits if not limit.mixed] or limits
    if strict := [limit for limit in limits if not limit.folded]:
        low, high = max(limit.low for limit in strict), min(limit.high for limit in strict)
        is_length = any(limit.is_length for limit in strict)
        return replace(strict[0], low=low, high=high, is_length=is_length) if low <= high else None
    if not limits:
        return None
    low, high = min(limit.low for limit in limits), max(limit.high for limit in limits)
    if limits[0].is_length:
        return replace(limits[0], low=low, high=high)
    # As far again, so that the model's own clamp has something to do.
    return replace(limits[0], low=low, high=2 * high + 1)


def infer(probe: Probe, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    """Those of `tensors` that have a range, with it."""
    limits = {t.name: found for t in tensors if (found := combined(probe.flow.limits[t.name]))}
    tensors = [tensor for tensor in tensors if tensor.name in limits]
    if not tensors:
        return {}
    seen = _measure(probe, tensors, limits)
    ranged = {}
    for tensor in tensors:
        if (bounded := _ranged(probe, tensor, seen[tensor.name])) is not None:
            ranged[tensor.name] = bounded
    if not probe.runs or _accepted(probe, ranged):
        return ranged
    kept: dict[str, Tensor] = {}
    for name, tensor in ranged.items():
        narrowed = _narrowed(probe, tensor, kept)
        for choice in (narrowed, *_sorted(narrowed, limits[name])):
            if _accepted(probe, {**kept, name: choice}):
                kept[name] = choice
                break
    return kept


def _measure(
    probe: Probe, tensors: Sequence[Tensor], limits: Mapping[str, Limit]
) -> dict[str, _Seen]:
    seen = {name: [(probe.sizes, limit)] for name, limit in limits.items()}
    lowest = {t.name: filled(t, max(limits[t.name].low, 0)) for t in tensors}
    for sizes in _other_sizes(probe):
        with contextlib.suppress(UsageError):  # The search reports sizes that have no input.
            flow = probe.follow(lowest, sizes)
            for name, found in seen.items():
                uses = flow.limits[name]
                limit = combined(uses)
                if limit is not None and len(uses) >= len(probe.flow.limits[name]):
                    found.append((sizes, limit))
        if all(len(found) == 2 and found[0][1] == found[1][1] for found in seen.values()):
            break
    return seen


def _other_sizes(probe: Probe) -> Iterator[Sizes]:
    """Sizes to measure limits at: all dims changed, which is usually enough, then each alone."""
    space, start = probe.signature.space, probe.sizes
    changed = {}
    for place, (name, values) in enumerate(space.dims.items()):
        size = start[name]
        # The offsets keep a new size from being a multiple of the old, or equal to another dim's.
        if size >= values[-1]:
            changed[name] = size // 2
        elif size <= _SMALL_SIZE:
            changed[name] = 2 * size + 5 * values.step + place
        else:
            changed[name] = size // 2 + place
    choices = [space.nearest(changed)]
    choices += [space.nearest({**start, name: size}, name) for name, size in changed.items()]
    choices += [space.nearest({name: start[name] + n for name in start}) for n in (-1, 1, 2)]
    choices.append(space.nearest(space.lowest))
    done = [start]
    for sizes in choices:
        if sizes is not None and sizes not in done:
            done.append(sizes)
            yield sizes


def _ranged(probe: Probe, tensor: Tensor, seen: _Seen) -> Tensor | None:
    low, highs = max(limit.low for _, limit in seen), [limit.high for _, limit in seen]
    high = min(highs)
    # Padding is often -1. A graph's Gather takes that as the last row, so only a module can tell.
    if probe.has_module and all(limit.folded and not limit.is_length for _, limit in seen):
        low = min(low, -1)
    if high < max(highs):
        if fitted := formula.fit([(sizes, limit.high) for sizes, limit in seen]):
            return replace(tensor, low=_within(tensor, low), high=fitted)
        if high <= low:
            return None
    elif (dummy := probe.dummy(tensor)) is not None:
        low, high = min(low, int(dummy.min())), max(high, int(dummy.max()))
    return replace(tensor, low=_within(tensor, low), high=_within(tensor, high))


def _within(tensor: Tensor, value: int) -> int:
    if tensor.dtype.kind == "f":
        return value
    return min(max(value, np.iinfo(tensor.dtype).min), np.iinfo(tensor.dtype).max)


def _end(probe: Probe, tensor: Tensor, which: int) -> int:
    return int(tensor.bounds(probe.sizes)[which] or 0)


def _at_end(probe: Probe, tensors: Mapping[str, Tensor], which: int) -> dict[str, Tensor]:
    return {name: filled(tensor, _end(probe, tensor, which)) for name, tensor in tensors.items()}


def _accepted(probe: Probe, tensors: Mapping[str, Tensor]) -> bool:
    if not all(probe.accepts(_at_end(probe, tensors, which)) for which in (_LOW, _HIGH)):
        return False
    return all(probe.accepts(tensors, seed) for seed in range(_TRIAL_DRAWS))


def _narrowed(probe: Probe, tensor: Tensor, others: Mapping[str, Tensor]) -> Tensor:
    """The tensor with each bound moved in until the reference accepts it.

    While a bound is tried, the `others` are filled with their own bound on that side.
    """

    def accepts(which: int, value: int) -> bool:
        return probe.accepts({**_at_end(probe, others, which), tensor.name: filled(tensor, value)})

    start = int(probe.arrays({})[tensor.name].max(initial=_end(probe, tensor, _LOW)))
    low, high = (
        farthest(start, _end(probe, tensor, which), functools.partial(accepts, which))
        for which in (_LOW, _HIGH)
    )
    if high == _end(probe, tensor, _HIGH):
        return replace(tensor, low=low)
    bound = tensor.high
    if isinstance(bound, Expression):
        return replace(tensor, low=low, high=formula.lowered(bound, bound(probe.sizes) - high))
    return replace(tensor, low=low, high=high)


def farthest(good: int, end: int, accepts: Callable[[int], bool]) -> int:
    """The accepted value that is nearest to `end`, on the way there from `good`."""
    if accepts(end):
        return end
    while abs(end - good) > 1:
        middle = (good + end) // 2
        if accepts(middle):
            good = middle
        else:
            end = middle
    return good


def _sorted(tensor: Tensor, limit: Limit) -> list[Tensor]:
    """Lengths with the longest first, as a packed sequence may demand."""
    if not limit.is_length or len(tensor.axes) != 1:
        return []
    rows: Any = tensor.axes[0]
    longest: Any = tensor.high
    shortest: Any = tensor.low
    return [replace(tensor, make=Input.lengths(rows, longest, sorted=True, min=shortest).make)]
