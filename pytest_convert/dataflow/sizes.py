"""The range of each dim that the test left out of `dims`.

Only the PyTorch model is asked which sizes it takes, never the export, so a size at which the
export alone fails stays in the range. A graph that is its own reference cannot tell its faults from
its limits: its dims keep at least the default range.

A range may still hold sizes that PyTorch rejects, such as where two dims share a position table.
The oracle passes over those, so a range errs on the wide side.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from pytest_convert.core import nest
from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Sizes
from pytest_convert.dataflow.probe import starting_values
from pytest_convert.reference import Reference, Rejected
from pytest_convert.reference.onnx_graph import GraphReference
from pytest_convert.spec.expression import Expression
from pytest_convert.spec.hints import Hints
from pytest_convert.spec.signature import Case, Signature
from pytest_convert.spec.space import DEFAULT_DIM, Space
from pytest_convert.spec.tensor import Tensor

_SCANNED = 256
"""Sizes up to this are tried one by one. Small inputs are cheap, and most are refused early."""
_PATTERN = 3
"""This many of the smallest accepted sizes show the step between them."""
_REACH = 4
"""A dim reaches this many times its example, or half of that in a heavy model."""
_DEAR = 1e9
"""The multiply-adds past which an input grows no further unasked."""
_DEAR_IF_ASKED = 4e9
"""The same, on the way to the `max` of a `torch.export.Dim`."""
_USUAL_SIZES = (8, 16, 32, 64, 128, 224, 256, 512, 1024, 4096, 16000)
_MOST_TIED = 6
"""The other dims of one size among which an unnamed dim's partners are sought."""


class Extents:
    """Finds the sizes that the reference accepts, by running it."""

    def __init__(
        self, reference: Reference, signature: Signature, stated: Collection[str], memory: int
    ) -> None:
        """`stated` are the dims that the test gave a range. `memory` limits an input's bytes."""
        self._reference, self._signature, self._memory = reference, signature, memory
        self._example, self._space = signature.example.sizes, signature.space
        self._open = [name for name in signature.space.dims if name not in stated]
        self._is_graph = isinstance(reference, GraphReference)
        self._answers: dict[Case, bool] = {}
        self._work_per_byte = 0.0

    def accepts(self, sizes: Sizes) -> bool:
        case = Case.at({**self._example, **sizes})
        if case not in self._answers:
            self._answers[case] = self._runs(case)
        return self._answers[case]

    def _runs(self, case: Case) -> bool:
        try:
            if self._signature.bytes_at(case.sizes) > self._memory:
                return False
            arrays = self._signature.arrays(case)
            if self._is_graph:
                self._reference.run(arrays)
            else:
                from pytest_convert.dataflow import through_module

                through_module.run_guarded(self._reference, arrays)
        except (Rejected, UsageError):
            return False
        return True

    def accepted_example(self, given: Collection[str]) -> Sizes | None:
        """Sizes to export at, where PyTorch rejects the small ones that were picked."""
        free = [name for name in self._open if name not in given]
        is_picked = bool(free) and self._signature.example.sample is None
        if self._is_graph or not is_picked or self.accepts({}):
            return None
        for size in _USUAL_SIZES:
            sizes = {**self._example, **dict.fromkeys(free, size)}
            if self._is_allowed(sizes) and self.accepts(sizes):
                break
        else:
            return None
        for name in free:
            # Dims of one size could pass for each other in the trace.
            others = {sizes[other] for other in sizes if other != name}
            for other in (self._example[name], size, size * 3 // 2, size * 2):
                moved = {**sizes, name: other}
                if other not in others and self._is_allowed(moved) and self.accepts(moved):
                    sizes = moved
                    break
        return sizes

    def ties(self, unnamed: Collection[str]) -> dict[str, str]:
        """For each unnamed dim that PyTorch takes only at another's size, that other dim."""
        found: dict[str, str] = {}
        example = self._example
        for name in self._open:
            if name not in unnamed or name in found or name in found.values():
                continue
            alike = [
                other for other in example if other != name and example[other] == example[name]
            ]
            group = next(self._groups(name, alike[:_MOST_TIED]), (name,))
            leader = min(group, key=lambda dim: (dim in unnamed, list(example).index(dim)))
            found |= {dim: leader for dim in group if dim != leader and dim in unnamed}
        return {dim: leader for dim, leader in found.items() if dim in self._open}

    def _groups(self, name: str, alike: list[str]) -> Iterator[tuple[str, ...]]:
        """The sets of dims that can change together, smallest first."""
        size = self._example[name]
        for count in range(len(alike) + 1):
            for others in itertools.combinations(alike, count):
                group = (name, *others)
                if any(
                    self.accepts(dict.fromkeys(group, n))
                    for n in (2 * size, size + 1, size - 1)
                    if n > 1
                ):
                    yield group

    def completed(self, hints: Hints) -> Signature:
        """The signature, with a range for each dim that had none."""
        space, found, notes = self._space, {}, []
        measurable = self._open
        if measurable and not self.accepts({}):  # Every range is measured from the example.
            measurable = []
        for name in measurable:
            values = self._range(name, hints)
            if values is None and name in hints.optional:
                self._require_static(name)
                values = range(self._example[name], self._example[name] + 1)
            if values is not None:
                found[name] = values
                if values != DEFAULT_DIM.values:
                    notes.append(_note(name, values))
        inferred = frozenset() if self._is_graph else frozenset(found)
        space = self._affordable(replace(space, dims={**space.dims, **found}, inferred=inferred))
        if space.assume is not self._space.assume:
            notes.append("the dims that were left out of `dims` were not all large at once")
        return replace(self._signature, space=space, notes=(*self._signature.notes, *notes))

    def _require_static(self, name: str) -> None:
        """Refuse a dim that cannot change alone, but can change along with others."""
        others = [other for other in self._example if other != name]
        for group in [*([name, other] for other in others), [name, *others]]:
            longer = {dim: self._example[dim] + 1 for dim in group}
            doubled = {dim: self._example[dim] * 2 for dim in group}
            if self.accepts(longer) or self.accepts(doubled):
                raise UsageError(
                    f"the axes {', '.join(group)} can change only together, and Dim.AUTO does not "
                    'say how: relate them with shapes in `inputs`, such as ("batch", "past+seq")'
                )

    def _range(self, name: str, hints: Hints) -> range | None:
        """The sizes that the reference accepts for one dim, with the others at the example.

        None if the dim seems fixed. It then keeps the default range, where the search reports that.
        """
        example = self._example[name]
        least = min(max(1, hints.least.get(name, 1)), example)

        def accepts(size: int) -> bool:
            # What `assume` leaves out says nothing of the model, and must not narrow the range.
            return not self._is_allowed({**self._example, name: size}) or self.accepts({name: size})

        ceiling = self._ceiling(name, hints.most.get(name))
        if self._is_graph:
            default = self._space.dims[name]
            return range(default[0], _highest(range(default[-1], ceiling + 1), accepts, 1) + 1)
        scan = range(least, min(ceiling, least + _SCANNED) + 1)
        smallest = list(itertools.islice(filter(accepts, scan), _PATTERN))
        known = {example, *smallest}
        if len(smallest) < _PATTERN:
            near = (size for size in _neighbours(example) if least <= size <= ceiling)
            known.update(itertools.islice(filter(accepts, near), 1))
        if known <= {1, example} and ceiling > example:
            return None
        if ceiling > example + 1 and len(known) > 1 and _step(known) > 1 and accepts(example + 1):
            known.add(example + 1)
        step, low = _step(known), min(known)
        if not smallest:
            below = range(low, scan[-1], -step)
            low = _highest(below, accepts, 1)
        gaps = [b - a for a, b in itertools.pairwise(smallest)]
        window = max(gaps, default=step) // step
        return range(low, _highest(range(example, ceiling + 1, step), accepts, window) + 1, step)

    def _ceiling(self, name: str, most: int | None) -> int:
        """The largest size worth trying. Cost is measured on the way, since it may be quadratic."""
        example = self._example[name]
        goal = max(DEFAULT_DIM.high, _REACH * example) if most is None else max(most, example)
        size = min(goal, max(DEFAULT_DIM.high, 2 * example))
        dear = _DEAR if most is None else _DEAR_IF_ASKED
        while size < goal and self._work(name, size) <= dear:
            size = min(goal, 2 * size)
        sizes = range(example, size + 1)
        return _highest(sizes, lambda size: self._fits({**self._example, name: size}), 1)

    def _work(self, name: str, size: int) -> float:
        """One run's multiply-adds. A rejected size costs 0, since `_range` deals with those."""
        sizes = {**self._example, name: size}
        if not self._fits(sizes):
            return math.inf
        if not self.accepts(sizes):
            return 0.0
        work = self._reference.variants().survey(self._signature.arrays(Case.at(sizes))).work
        self._work_per_byte = max(
            self._work_per_byte, work / max(1, self._signature.bytes_at(sizes))
        )
        return work

    def _affordable(self, space: Space) -> Space:
        """The space, less the corner in which all open dims are large if that costs too much."""
        if not self._open:
            return space
        bytes_at, assume = self._bytes_at, space.assume
        default = {
            name: min(self._space.highest[name], size) for name, size in space.highest.items()
        }
        alone = [{**self._example, name: space.highest[name]} for name in self._open]
        limit = max(map(bytes_at, [default, *alone]))
        if self._work_per_byte:
            limit = max(limit, int(_DEAR / self._work_per_byte))
        limit = min(limit, self._memory)
        if bytes_at(space.highest) <= limit:
            return space
        return replace(space, assume=functools.partial(_within, bytes_at, limit, assume))

    def _bytes_at(self, sizes: Sizes) -> int:
        try:
            return self._signature.bytes_at(sizes)
        except UsageError:  # A negative axis, which is reported when it is met.
            return 0

    def _fits(self, sizes: Sizes) -> bool:
        return self._bytes_at(sizes) <= self._memory

    def _is_allowed(self, sizes: Sizes) -> bool:
        return self._space.assume is None or self._space.assume(dict(sizes))


def roughly(signature: Signature) -> Signature:
    """The signature, with plausible values for the inputs whose values are not inferred yet."""
    return signature.replacing(starting_values(signature))


def tied(inputs: Mapping[str, object], ties: Mapping[str, str]) -> dict[str, object]:
    def rename(tensor: Tensor) -> Tensor:
        axes = (Expression.dim(ties[a.text]) if a.text in ties else a for a in tensor.axes)
        return replace(tensor, axes=tuple(axes))

    return dict(nest.replace(dict(inputs), Tensor, rename))


def _within(
    bytes_at: Callable[[Sizes], int],
    limit: int,
    assume: Callable[[Sizes], bool] | None,
    sizes: Sizes,
) -> bool:
    return (assume is None or assume(sizes)) and bytes_at(sizes) <= limit


def _highest(sizes: range, accepts: Callable[[int], bool], window: int) -> int:
    """The last accepted size. The first is accepted, and so is one in each `window` up to it."""

    def last_near(index: int) -> int | None:
        near = (sizes[i] for i in range(index, max(index - window, -1), -1))
        return next((size for size in near if size == sizes[0] or accepts(size)), None)

    if not sizes:
        return sizes.start
    end = len(sizes)
    if last_near(end - 1) is None:
        end = bisect.bisect_left(range(end), True, key=lambda index: last_near(index) is None)
    found = last_near(end - 1)
    return sizes[0] if found is None else found


def _neighbours(size: int) -> Iterator[int]:
    """The sizes beside `size` on each grid of multiples that holds it, finest first."""
    for step in range(1, size + 1):
        if size % step == 0:
            yield from (size + step, size - step)


def _step(sizes: Collection[int]) -> int:
    return math.gcd(*(size - min(sizes) for size in sizes)) or 1


def _note(name: str, values: range) -> str:
    steps = f", in steps of {values.step}" if values.step > 1 else ""
    return f"dim {name!r} was given {values[0]} to {values[-1]}{steps}"
