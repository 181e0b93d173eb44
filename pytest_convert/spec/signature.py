"""A model's inputs and their sizes: everything needed to make one input."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pytest_convert.core import nest, phrases
from pytest_convert.core.arrays import Arrays
from pytest_convert.core.errors import UsageError, describe, require_known
from pytest_convert.core.results import Sizes
from pytest_convert.spec import global_random, values, wording
from pytest_convert.spec.space import Space
from pytest_convert.spec.tensor import Tensor, at

_LARGEST_DIVISOR = 64
"""To solve an axis such as "n//32" for its dim, sizes up to this many times an axis are tried."""


@dataclass(frozen=True)
class Case:
    """Names one input: generated from a seed, or one of the user's samples."""

    point: tuple[tuple[str, int], ...]
    seed: int = 0
    draw: int = 0
    sample: int | None = None

    @classmethod
    def at(cls, sizes: Sizes, seed: int = 0, draw: int = 0, sample: int | None = None) -> Case:
        return cls(tuple(sizes.items()), seed, draw, sample)

    @property
    def sizes(self) -> Sizes:
        return dict(self.point)

    @property
    def ordinary(self) -> bool:
        return values.is_ordinary(self.draw)


@dataclass(frozen=True)
class Sample:
    sizes: Sizes
    arrays: Arrays


@dataclass(frozen=True)
class Signature:
    inputs: Mapping[str, Any]
    """Name to a `Tensor`, or to a nest of them."""
    tensors: tuple[Tensor, ...]
    space: Space
    samples: tuple[Sample, ...]
    example: Case
    notes: tuple[str, ...] = ()
    """What was inferred about the inputs, in sentences."""

    @classmethod
    def build(
        cls,
        inputs: Mapping[str, Any],
        samples: Sequence[Mapping[str, Any]] = (),
        dims: Mapping[str, Any] | None = None,
        example: Sizes | None = None,
        assume: Callable[[Sizes], bool] | None = None,
    ) -> Signature:
        tensors = tensors_of(inputs)
        names = [tensor.name for tensor in tensors]
        if not tensors:
            raise UsageError("the model has no inputs to vary: declare them in `inputs` or `args`")
        if twice := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"two inputs are named {twice[0]!r}: rename one")
        real = tuple(_sample(i, given, inputs) for i, given in enumerate(samples))
        held = dict(example or (real[0].sizes if real else {}))
        used = dict.fromkeys(dim for tensor in tensors for dim in tensor.dims)
        space = Space.declared(used, dims or {}, held, assume)
        fixed = [axis({}) for tensor in tensors for axis in tensor.axes if not axis.dims]
        # One seed for every run, so that a trace which depends on values is always the same.
        first = Case.at(space.example(held, fixed), sample=0 if real and not example else None)
        return cls(inputs, tensors, space, real, first)

    @property
    def sample_cases(self) -> list[Case]:
        return [Case.at(sample.sizes, sample=i) for i, sample in enumerate(self.samples)]

    @property
    def scalable(self) -> list[str]:
        return [tensor.name for tensor in self.tensors if tensor.scalable]

    def special_draws(self, landmarks: Iterable[int]) -> list[int]:
        """The draws of faint and padded values, and of each landmark that an input can hold."""
        sizes = self.space.highest
        draws: list[int] = []
        if any(values.can_be_faint(tensor, sizes) for tensor in self.tensors):
            draws += values.FAINT_DRAWS
        if any(values.is_wide(tensor, sizes) for tensor in self.tensors):
            draws.append(values.MODEST_DRAW)
        for axis in range(max(len(tensor.axes) for tensor in self.tensors)):
            padded = values.padded_draw(axis)
            if any(values.can_be_padded(tensor, sizes, padded) for tensor in self.tensors):
                draws.append(padded)
        for number in sorted(set(landmarks) - {0}, key=lambda n: (-abs(n), n)):
            draw = values.landmark_draw(number)
            if draw and any(values.can_hold(tensor, sizes, number) for tensor in self.tensors):
                draws.append(draw)
        return draws

    def replacing(self, tensors: Mapping[str, Tensor]) -> Signature:
        """The signature with `tensors` in place of those of the same names and shapes."""
        inputs = nest.replace(dict(self.inputs), Tensor, lambda old: tensors.get(old.name, old))
        return replace(self, inputs=inputs, tensors=tensors_of(inputs))

    def with_sample(self, arrays: Arrays) -> Signature:
        sample = Sample(_measure(self.tensors, arrays, "that input"), arrays)
        return replace(self, samples=(*self.samples, sample))

    def bytes_at(self, sizes: Sizes) -> int:
        return sum(math.prod(t.shape(sizes)) * t.dtype.itemsize for t in self.tensors)

    def require_within(self, limit: int) -> None:
        """Refuse at once the sizes whose inputs alone would take more than `limit` bytes."""
        largest = itertools.islice(self.space.around(self.space.highest), 1)
        for sizes in [*largest, self.example.sizes]:
            need = self.bytes_at(sizes)
            if need > limit:
                raise UsageError(
                    f"the inputs{at(sizes)} would take {need >> 20:,} MiB, and the limit is "
                    f"{limit >> 20:,}: narrow ",
                    phrases.DIMS,
                    ", or raise ",
                    phrases.option("max-input-mb"),
                )

    def arrays(self, case: Case) -> Arrays:
        if case.sample is not None:
            return self.samples[case.sample].arrays
        sizes = case.sizes
        arrays: Arrays = {}
        earlier: dict[str, Any] = {}
        for name, declared in self.inputs.items():
            for tensor in tensors_of(declared):
                rng = _rng(case, len(arrays))
                if tensor.make is None:
                    array = values.generate(
                        tensor, sizes, case.draw, self._exponent(case, tensor), rng
                    )
                else:
                    array = tensor.cast(_made(tensor, rng, sizes, earlier), "`make`")
                    if array.shape != tensor.shape(sizes):
                        raise UsageError(
                            f"`make` gives input {tensor.name!r} the shape {array.shape}"
                            f"{at(sizes)}, but it is declared as {tensor.shape(sizes)}"
                        )
                arrays[tensor.name] = earlier[tensor.name] = tensor.rounded(array)
            earlier[name] = nest.replace(declared, Tensor, lambda tensor: arrays[tensor.name])
        return arrays

    def describe(self, case: Case) -> tuple[str, phrases.Message] | None:
        """What is unusual about a case's values, and a sentence on how to declare them out."""
        if case.ordinary or case.sample is not None:
            return None
        arrays, kinds = self.arrays(case), {}
        for index, tensor in enumerate(self.tensors):
            style = values.style_of(case.draw, _rng(case, index))
            exponent = self._exponent(case, tensor)
            array = arrays[tensor.name]
            if kind := wording.kind_of(tensor, case.sizes, case.draw, style, exponent, array):
                kinds[tensor.name] = kind
        return wording.summary(kinds, len(self.tensors)) if kinds else None

    def is_magnified(self, case: Case) -> bool:
        """Whether an input that has no bounds is far larger than its ordinary values."""
        if values.is_banded(case.draw):
            return bool(self.scalable)
        return any(self._exponent(case, tensor) > 0 for tensor in self.tensors)

    def _exponent(self, case: Case, tensor: Tensor) -> int:
        if not tensor.scalable:
            return 0
        return values.exponent_of(case.draw, self.scalable.index(tensor.name))


def _made(
    tensor: Tensor, rng: np.random.Generator, sizes: Sizes, earlier: Mapping[str, Any]
) -> Any:
    assert tensor.make is not None
    [child] = rng.spawn(1)  # This draws nothing from `rng` itself.
    try:
        with global_random.seeded(int(child.integers(2**32))):
            return tensor.make(rng, dict(sizes), dict(earlier))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"`make` of input {tensor.name!r} raised{at(sizes)}: {describe(error)}"
        ) from None


def _rng(case: Case, index: int) -> np.random.Generator:
    sizes = (size for _, size in sorted(case.point))
    return np.random.default_rng([case.seed, case.draw, *sizes, index])


def tensors_of(declared: Any) -> tuple[Tensor, ...]:
    return tuple(nest.find(declared, Tensor))


def _sample(index: int, given: Mapping[str, Any], inputs: Mapping[str, Any]) -> Sample:
    origin = f"sample {index}"
    require_known(f"input in {origin}", given, inputs)
    arrays: Arrays = {}
    for name, declared in inputs.items():
        if name not in given:
            raise UsageError(f"{origin} lacks input {name!r}")
        tensors = tensors_of(declared)
        alone = isinstance(declared, Tensor)
        parts = [given[name]] if alone else [part for _, part in nest.leaves(given[name])]
        if len(parts) != len(tensors):
            raise UsageError(f"{origin} must give input {name!r} {len(tensors)} arrays")
        arrays |= {t.name: t.cast(part, origin) for t, part in zip(tensors, parts, strict=True)}
    return Sample(_measure(tensors_of(inputs), arrays, origin), arrays)


def _measure(tensors: Sequence[Tensor], arrays: Arrays, origin: str) -> Sizes:
    """The sizes at which the declared shapes are those of `arrays`."""
    axes = []
    for tensor in tensors:
        shape = arrays[tensor.name].shape
        if len(shape) != len(tensor.axes):
            raise UsageError(
                f"{origin} gives input {tensor.name!r} the shape {shape}, "
                f"but it is declared with {len(tensor.axes)} axes"
            )
        axes += [(tensor.name, i, axis, shape[i]) for i, axis in enumerate(tensor.axes)]
    sizes: dict[str, int] = {}
    largest = max((size for *_, size in axes), default=0)
    for name, index, axis, size in sorted(axes, key=lambda a: (not a[2].is_dim, len(a[2].dims))):
        unknown = [dim for dim in axis.dims if dim not in sizes]
        if axis.is_dim and unknown:
            sizes[axis.text] = size
        elif len(unknown) == 1:
            candidates = range(1, _LARGEST_DIVISOR * largest + 2)
            fits = (n for n in candidates if axis({**sizes, unknown[0]: n}) == size)
            sizes[unknown[0]] = next(fits, 0)
        if len(unknown) <= 1 and axis(sizes) != size:
            meaning = f"{axis.text!r}, which is {axis(sizes)} there" if axis.dims else axis.text
            raise UsageError(
                f"{origin} has {size} on axis {index} of input {name!r}, but that axis is declared "
                f"as {meaning}: give axes that vary apart names of their own"
            )
    return sizes
