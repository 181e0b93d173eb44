"""Where each input goes when the model is on a GPU.

Most go where the weights are. Lengths may have to be in either place: `pack_padded_sequence` takes
them only on the CPU, and a comparison with an `arange` on the GPU takes them only there. No
declaration says which, so the model is asked.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch

from pytest_convert.reference import Rejected
from pytest_convert.spec.tensor import Tensor

T = TypeVar("T")
_MOST_ARRANGEMENTS = 64
"""Every way to place six vectors."""


class InputDevices:
    def __init__(self, tensors: Sequence[Tensor], device: torch.device) -> None:
        self._device = device
        self._given = {tensor.name for tensor in tensors if tensor.on_cpu}
        self._movable = [
            tensor.name
            for tensor in tensors
            if len(tensor.axes) <= 1 and tensor.dtype.kind != "b" and not tensor.on_cpu
        ]
        self._on_cpu = self._given

    def of(self, name: str) -> torch.device:
        return torch.device("cpu") if name in self._on_cpu else self._device

    def find(self, run: Callable[[], T]) -> T:
        """Run, with more inputs left on the CPU for as long as torch objects to where they are."""
        before, objections = self._on_cpu, []
        for on_cpu in self._arrangements():
            self._on_cpu = on_cpu
            try:
                return run()
            except Rejected as rejected:
                if not self._is_about_the_device(rejected):
                    raise
                objections.append(rejected)
        self._on_cpu = before
        raise objections[0]

    def _arrangements(self) -> Iterator[set[str]]:
        """The one that last worked, and then the others, with the fewest on the CPU first."""
        yield (last := self._on_cpu)
        counts = range(len(self._movable) + 1)
        subsets = (moved for n in counts for moved in itertools.combinations(self._movable, n))
        for moved in itertools.islice(subsets, _MOST_ARRANGEMENTS):
            if self._given.union(moved) != last:
                yield self._given.union(moved)

    def _is_about_the_device(self, rejected: Rejected) -> bool:
        """torch raises a plain RuntimeError or TypeError then, but always names the device."""
        return self._device.type != "cpu" and str(self._device) in str(rejected.__cause__)
