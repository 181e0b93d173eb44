"""The inputs that a cell is checked on: what the test declared, completed from the model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pytest_convert.core.config import Config
from pytest_convert.core.errors import UsageError
from pytest_convert.dataflow import columns, masks, ranges, sizes
from pytest_convert.dataflow.probe import Probe
from pytest_convert.graph import Graph
from pytest_convert.reference import Reference
from pytest_convert.spec.arguments import Arguments
from pytest_convert.spec.expression import Expression
from pytest_convert.spec.hints import Hints
from pytest_convert.spec.signature import Signature
from pytest_convert.spec.tensor import Tensor


def signature_of(
    given: Arguments,
    config: Config,
    inputs: Mapping[str, Any],
    samples: Sequence[Mapping[str, Any]],
    reference: Reference,
    file: Graph | None = None,
    hints: Hints | None = None,
) -> Signature:
    if given.examples == 0 and not samples:
        raise UsageError("examples=0 with no `samples` would check nothing: give either")
    memory, hints = config.memory, hints or Hints()

    def extents(signature: Signature) -> sizes.Extents:
        return sizes.Extents(reference, signature, given.dims, memory)

    signature = Signature.build(inputs, samples, given.dims, given.example, given.assume)
    left_out = {name: size for name, size in signature.example.point if name not in given.dims}
    space = signature.space.pinned(left_out).pinned(config.sizes)
    replace(signature, space=space).require_within(memory)
    if given.examples == 0:
        return signature
    if ties := extents(sizes.roughly(signature)).ties(hints.unnamed):
        inputs = sizes.tied(inputs, ties)
        signature = Signature.build(inputs, samples, given.dims, given.example, given.assume)
    if example := extents(sizes.roughly(signature)).accepted_example(given.example or {}):
        signature = Signature.build(inputs, samples, given.dims, example, given.assume)
    if any(_is_unsettled(signature, tensor) for tensor in signature.tensors):
        signature = _completed(Probe(reference, file, signature))
    return extents(signature).completed(hints)


def _is_unsettled(signature: Signature, tensor: Tensor) -> bool:
    """Whether the model's use of an input could change the values that it gets."""
    if not tensor.open:
        return False
    arrays = [sample.arrays[tensor.name] for sample in signature.samples]
    return all(np.array_equal(array, array.round()) for array in arrays if array.dtype.kind == "f")


def _completed(probe: Probe) -> Signature:
    signature = probe.signature
    unsettled = [tensor for tensor in signature.tensors if _is_unsettled(signature, tensor)]
    found = {t.name: mask for t in unsettled if (mask := masks.find(probe, t)) is not None}
    indices = [t for t in unsettled if t.name not in found and _needs_a_range(probe, t)]
    tensors = ranges.infer(probe, indices)
    notes = {name: _range_note(tensor, "from what it indexes") for name, tensor in tensors.items()}
    for tensor in indices:
        follows_sizes = isinstance(tensors.get(tensor.name, tensor).high, Expression)
        if not follows_sizes and (apart := columns.find(probe, tensor)) is not None:
            tensors[tensor.name] = apart.declared()
            notes[tensor.name] = _columns_note(apart)

    # Which value of a mask keeps a place shows only while the other inputs vary.
    probe.start_from({t.name: t for t in signature.tensors if t.scalable and t.name not in found})
    probe.start_from({**tensors, **{name: mask.unpadded() for name, mask in found.items()}})
    for name, guess in found.items():
        if (mask := masks.settle(probe, guess)) is not None:
            probe.start_from({name: mask.unpadded()})
            tensors[name] = mask.declared()
            notes[name] = _mask_note(mask)

    for tensor in unsettled:
        if tensor.name not in tensors and tensor.dtype.kind in "iu":
            tensors[tensor.name] = _like_its_samples(probe, tensor)
            if probe.dummy(tensor) is not None and tensor.name in probe.flow.read:
                notes[tensor.name] = _range_note(tensors[tensor.name], "as in its examples")
    return replace(signature.replacing(tensors), notes=tuple(notes.values()))


def _needs_a_range(probe: Probe, tensor: Tensor) -> bool:
    """A float that is cast to an index stays unbounded as long as the model takes any value."""
    if tensor.dtype.kind != "f":
        return tensor.dtype.kind != "b"
    limits = probe.flow.limits[tensor.name]
    return any(not (limit.folded or limit.mixed or limit.is_length) for limit in limits)


def _like_its_samples(probe: Probe, tensor: Tensor) -> Tensor:
    """An integer input of which the model tells nothing."""
    dummy, flow = probe.dummy(tensor), probe.flow
    is_unread = probe.runs and tensor.name not in flow.read
    if dummy is None:
        return replace(tensor, low=0, high=1) if is_unread else tensor
    low, high = int(dummy.min()), int(dummy.max())
    # Where the reference rejects the example, that is the mistake to report.
    if low == high and not is_unread and probe.outputs(probe.arrays({})) is not None:
        shape = tuple(axis.text if axis.dims else axis({}) for axis in tensor.axes)
        raise UsageError(
            f"input {tensor.name!r} would be {low} everywhere: its example holds no other value, "
            "and the model does not show which values it takes. Declare them in `inputs`, as "
            f'Input({shape}, dtype="{tensor.dtype}", low=..., high=...), Input.mask(...) or '
            f"Input.lengths(...). If it is meant to be constant, give low={low}, high={low}"
        )
    return replace(tensor, low=low, high=high)


def _range_note(tensor: Tensor, source: str) -> str:
    high = tensor.high.text if isinstance(tensor.high, Expression) else tensor.high
    return f"input {tensor.name!r} was given {tensor.low} to {high}, {source}"


def _columns_note(found: columns.Columns) -> str:
    spans = ", ".join(f"{found.low} to {high}" for high in found.highs)
    return f"the columns of input {found.tensor.name!r} were given {spans}, from what they index"


def _mask_note(mask: masks.Mask) -> str:
    sides = "either side" if mask.side == "both" else f"the {mask.side}"
    padding = "ones" if mask.marks_padding else "zeros"
    return f"input {mask.tensor.name!r} was varied as a mask, padded with {padding} on {sides}"
