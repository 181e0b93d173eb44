"""The loop that `carry` describes: each named input is fed an output of the step before."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.core.results import Sizes
from pytest_convert.reference import Reference, Rejected, rejection
from pytest_convert.reference.steps import STEPS, Loop, Step
from pytest_convert.spec.signature import Case, Signature, tensors_of
from pytest_convert.spec.tensor import Tensor


class Carry(Loop):
    def __init__(
        self, reference: Reference, signature: Signature, carry: Mapping[str, str], steps: int
    ) -> None:
        arrays = signature.arrays(signature.example)
        try:
            outputs = reference.run(arrays)
        except Rejected as error:
            raise rejection.explain(reference, signature, signature.example, str(error)) from None
        super().__init__(signature, steps, len(outputs))
        self._pairs = list(_pairs(carry, signature, reference.output_names))
        for tensor, index in self._pairs:
            _require_fit(tensor, reference.output_names[index], outputs[index])
        self.carry = {tensor.name: reference.output_names[i] for tensor, i in self._pairs}
        self._growing = {i for t, i in self._pairs if outputs[i].shape != arrays[t.name].shape}
        self.reach = self._reach(reference, signature, steps)
        """The signature of one call, with each dim as large as the steps can make it."""

    def judged(self, number: int, steps: int) -> Sequence[int]:
        """A cache that grows holds its own history, so it is passed over between the ends."""
        is_between = 1 < number < steps
        return [i for i in range(self._count) if not (is_between and i in self._growing)]

    def after(self, case: Case, step: Step, expected: Sequence[Array] | None) -> Arrays:
        """The other inputs are drawn anew, at the sizes to which the state has grown."""
        sizes = {**case.sizes, **self._grown(step.outputs), STEPS: step.number + 1}
        repeats_its_sample = case.sample is not None and not self._growing
        sample = case.sample if repeats_its_sample else None
        fresh = self.signature.arrays(Case.at(sizes, case.seed, case.draw, sample))
        return {**fresh, **{t.name: step.outputs[i].astype(t.dtype) for t, i in self._pairs}}

    def _grown(self, outputs: Sequence[Array]) -> Sizes:
        return {
            axis.text: size
            for tensor, index in self._pairs
            for axis, size in zip(tensor.axes, outputs[index].shape, strict=False)
            if axis.is_dim
        }

    def _reach(self, reference: Reference, signature: Signature, steps: int) -> Signature:
        space, dims = signature.space, dict(signature.space.dims)
        if self._growing and (top := space.nearest(space.highest)):
            with contextlib.suppress(Rejected, UsageError):  # The search says what is wrong.
                for dim, size in self._grown(reference.run(signature.arrays(Case.at(top)))).items():
                    most = dims[dim][-1] + max(0, size - top[dim]) * (steps - 1)
                    dims[dim] = range(dims[dim][0], most + 1)
        return replace(signature, space=replace(space, dims=dims))


def _pairs(
    carry: Mapping[str, str], signature: Signature, outputs: Sequence[str]
) -> Iterator[tuple[Tensor, int]]:
    """Each carried tensor, with the output that feeds it. A name may stand for a whole nest."""
    inputs = {**signature.inputs, **{tensor.name: tensor for tensor in signature.tensors}}
    require_known("input in `carry`", carry, inputs)
    for name, given in carry.items():
        source, tensors = str(given), tensors_of(inputs[name])
        indices = [i for i, output in enumerate(outputs) if output == source]
        indices = indices or [i for i, it in enumerate(outputs) if it.startswith(f"{source}.")]
        if not indices:
            require_known("output in `carry`", [source], outputs)
        if len(indices) != len(tensors):
            raise UsageError(
                f"`carry` feeds {name!r}, which is {len(tensors)} tensors, from {source!r}, which "
                f"is {len(indices)}"
            )
        yield from zip(tensors, indices, strict=True)


def _require_fit(tensor: Tensor, name: str, output: Array) -> None:
    sizes = zip(tensor.axes, output.shape, strict=False)
    has_its_shape = output.ndim == len(tensor.axes) and all(a.dims or a({}) == n for a, n in sizes)
    if not has_its_shape or output.dtype.kind != tensor.dtype.kind:
        shape = ", ".join(axis.text for axis in tensor.axes)
        raise UsageError(
            f"`carry` feeds input {tensor.name!r}, {tensor.dtype} of shape ({shape}), from output "
            f"{name}, {output.dtype} of shape {output.shape}. Name the output that holds that "
            "state, and give an axis that grows a dim"
        )
