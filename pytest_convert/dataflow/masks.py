"""Telling a padding mask from other inputs, and how the model wants it padded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_convert.core.arrays import Array
from pytest_convert.core.results import Sizes
from pytest_convert.dataflow import ranges
from pytest_convert.dataflow.flow import Role
from pytest_convert.dataflow.probe import Probe, filled
from pytest_convert.spec import Side, padding_mask
from pytest_convert.spec.signature import Sample
from pytest_convert.spec.tensor import Tensor

_REJECTED, _GIVES_NAN, _SOUND = range(3)


@dataclass(frozen=True)
class Mask:
    tensor: Tensor
    axis: int
    """The padded one."""
    side: Side = "both"
    marks_padding: bool = False
    """Whether a 1 means padding, as in PyTorch's `key_padding_mask`."""

    def declared(self) -> Tensor:
        def make(rng: Generator, sizes: Sizes, earlier: Mapping[str, Any]) -> Array:
            shape = self.tensor.shape(sizes)
            return self._written(padding_mask(rng, shape[: self.axis + 1], 1, self.side), shape)

        return replace(self.tensor, low=0, high=1, make=make)

    def half_padded(self, side: Side) -> Tensor:
        def make(rng: Generator, sizes: Sizes, earlier: Mapping[str, Any]) -> Array:
            shape = self.tensor.shape(sizes)
            kept = np.arange(shape[self.axis]) < (shape[self.axis] + 1) // 2
            row = kept if side == "right" else kept[::-1]
            return self._written(np.broadcast_to(row, shape[: self.axis + 1]), shape)

        return replace(self.tensor, make=make)

    def unpadded(self) -> Tensor:
        return filled(self.tensor, not self.marks_padding)

    def _written(self, kept: Array, shape: tuple[int, ...]) -> Array:
        return np.reshape(kept != self.marks_padding, shape)


def find(probe: Probe, tensor: Tensor) -> Mask | None:
    """The input as a mask, if it looks like one and is used as one."""
    axes = [i for i, axis in enumerate(tensor.axes) if axis.dims or axis({}) > 1]
    if not axes or not _could_be(probe.signature.samples, tensor):
        return None
    dummy = probe.dummy(tensor)
    marks_padding = "padding" in tensor.name.lower() if dummy is None else not dummy.any()
    mask, roles = Mask(tensor, axes[-1], marks_padding=marks_padding), probe.flow.roles[tensor.name]
    if tensor.name in probe.flow.steering:  # The model may skip a mask that pads nothing.
        roles = roles | probe.follow({tensor.name: mask.half_padded("right")}).roles[tensor.name]
    return mask if _is_used_so(probe, tensor, roles) else None


def _could_be(samples: Sequence[Sample], tensor: Tensor) -> bool:
    """Whether each row of each sample holds only a run of ones and a run of zeros."""
    for sample in samples:
        array = np.atleast_1d(sample.arrays[tensor.name].squeeze())
        if not ((array == 0) | (array == 1)).all():
            return False
        if (np.diff(array.astype(bool)).sum(-1) > 1).any():
            return False
    return True


def settle(probe: Probe, mask: Mask) -> Mask | None:
    """Run the reference to find which value means "keep", and which sides may be padded."""
    if not probe.runs:
        return mask
    opposite = replace(mask, marks_padding=not mask.marks_padding)
    mask = next((choice for choice in (mask, opposite) if _lets_through(probe, choice)), mask)
    right, left = (_soundness(probe, mask, side) for side in ("right", "left"))
    if right == left:
        return None if right == _REJECTED else mask
    return replace(mask, side="right" if right > left else "left")


def _is_used_so(probe: Probe, tensor: Tensor, roles: set[Role]) -> bool:
    """Whether the model's uses of an input are those of a mask."""
    is_named = "mask" in tensor.name.lower()
    limit = ranges.combined(probe.flow.limits[tensor.name])
    if limit is not None and not limit.mixed and limit.high > 1:
        return False
    multiplies = Role.WEIGHS in roles or (Role.PAIRED in roles and limit is None)
    if tensor.dtype.kind != "f":
        if is_named:
            return tensor.name in probe.flow.read
        if tensor.dtype.kind == "b" and len(tensor.axes) < 2:  # A flag for each row.
            return False
        return Role.GATES in roles or (multiplies and Role.DATA not in roles)
    # Ones and zeros are also the usual dummies of images and of states, so a float needs more.
    dummy = probe.dummy(tensor)
    if dummy is not None and not dummy.any() and not is_named:
        multiplies = False
    if is_named:
        return Role.GATES in roles or multiplies or Role.COUNTED in roles
    if Role.DATA in roles or len(tensor.axes) < 2:
        return False
    if Role.GATES in roles:
        return True
    return multiplies and _covers_positions(probe, tensor, Role.COUNTED in roles)


def _covers_positions(probe: Probe, tensor: Tensor, is_counted: bool) -> bool:
    """Whether it has a value for each token or each vector of another input's sequence."""
    own = [axis for axis in tensor.axes if axis.text != "1"]
    if not own or not (own[-1].dims or is_counted):
        return False
    for other in probe.signature.tensors:
        theirs = [axis for axis in other.axes if axis.text != "1"]
        is_wider = len(theirs) > len(own) or other.dtype.kind in "iu"
        if is_wider and all(axis in theirs for axis in own):
            return True
    return False


def _lets_through(probe: Probe, mask: Mask) -> bool:
    """Whether the model, with nothing padded, gives numbers that follow its other inputs."""
    unpadded = {mask.tensor.name: mask.unpadded()}
    first, second = (probe.outputs(probe.arrays(unpadded, seed=seed)) for seed in (1, 2))
    if first is None or second is None or any(np.isnan(output).any() for output in first):
        return False
    return not all(map(np.array_equal, first, second))


def _soundness(probe: Probe, mask: Mask, side: Side) -> int:
    outputs = probe.outputs(probe.arrays({mask.tensor.name: mask.half_padded(side)}))
    if outputs is None:
        return _REJECTED
    return _GIVES_NAN if any(np.isnan(output).any() for output in outputs) else _SOUND
