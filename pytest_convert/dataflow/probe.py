"""Runs of the reference that tell what its undeclared inputs may hold."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pytest_convert import dataflow
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.results import Sizes
from pytest_convert.dataflow.flow import Flow
from pytest_convert.graph import Graph
from pytest_convert.reference import Reference, Rejected
from pytest_convert.reference.onnx_graph import GraphReference
from pytest_convert.spec.signature import Case, Signature
from pytest_convert.spec.tensor import Tensor


class Probe:
    """Starts from the first sample, or from ones where there is none, and changes a few inputs."""

    def __init__(self, reference: Reference, file: Graph | None, signature: Signature) -> None:
        self._reference, self._file, self.signature = reference, file, signature
        self.has_module = not isinstance(reference, GraphReference)
        self.sizes = signature.example.sizes
        self._start = starting_values(signature)
        self.flow = self.follow({})
        self.runs = self._reaches_the_end()
        """Whether the reference takes the starting values."""
        # A table of one row refuses a 1, and the run then ends before the tables that follow.
        for _ in signature.tensors:
            if self.runs or signature.samples or not self._lower_to_limits():
                break
            self.flow = self.follow({})
            self.runs = self._reaches_the_end()

    def dummy(self, tensor: Tensor) -> Array | None:
        """An input's values in all the samples, in one row. None if there are none."""
        parts = [sample.arrays[tensor.name].ravel() for sample in self.signature.samples]
        return np.concatenate(parts) if any(part.size for part in parts) else None

    def arrays(
        self, changed: Mapping[str, Tensor], sizes: Sizes | None = None, seed: int = 0
    ) -> Arrays:
        signature = self.signature.replacing({**self._start, **changed})
        return signature.arrays(Case.at(sizes or self.sizes, seed))

    def follow(self, changed: Mapping[str, Tensor], sizes: Sizes | None = None) -> Flow:
        return dataflow.follow(self._reference, self._file, self.arrays(changed, sizes))

    def outputs(self, arrays: Arrays) -> list[Array] | None:
        try:
            return self._reference.run(arrays)
        except Rejected:
            return None

    def accepts(self, changed: Mapping[str, Tensor], seed: int = 0) -> bool:
        arrays = self.arrays(changed, seed=seed)
        if not self.has_module:
            return self.outputs(arrays) is not None
        # A module runs under watch, which stops an index before it can harm a GPU.
        return dataflow.follow(self._reference, self._file, arrays).outputs is not None

    def _reaches_the_end(self) -> bool:
        if not self.has_module:
            return self.accepts({})
        return self.flow.outputs is not None

    def start_from(self, tensors: Mapping[str, Tensor]) -> None:
        self._start |= tensors

    def _lower_to_limits(self) -> bool:
        """Returns whether any starting value changed."""
        arrays, changed = self.arrays({}), False
        for name, tensor in self._start.items():
            for limit in self.flow.limits[name]:
                if (
                    not limit.folded
                    and ((arrays[name] < limit.low) | (arrays[name] > limit.high)).any()
                ):
                    self._start[name], changed = filled(tensor, limit.low), True
        return changed


def starting_values(signature: Signature) -> dict[str, Tensor]:
    start = {}
    for tensor in signature.tensors:
        if tensor.open and signature.samples:
            start[tensor.name] = filled(tensor, signature.samples[0].arrays[tensor.name])
        elif tensor.open and tensor.dtype.kind != "f":
            start[tensor.name] = filled(tensor, 1)
    return start


def filled(tensor: Tensor, values: Any) -> Tensor:
    """The input with `values`, repeated as often as its shape needs."""
    flat = np.ravel(values)

    def make(rng: object, sizes: Sizes, earlier: object) -> Any:
        shape = tensor.shape(sizes)
        # `resize` copies piece by piece, which takes seconds where the pieces are tiny.
        return np.resize(np.tile(flat, math.prod(shape) // max(flat.size, 1) + 1), shape)

    return replace(tensor, make=make)
