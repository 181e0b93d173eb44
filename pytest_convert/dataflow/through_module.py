"""Following the inputs through one run of a module, at the level of ATen's ops.

TorchScript runs the same ops, so it is followed too. An origin belongs to a tensor's storage,
which its views share and which a write in place changes.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.dataflow.flow import Flow, Operand, Origin, reads_of
from pytest_convert.reference import Reference, Rejected
from pytest_convert.reference.modes import DispatchMode, Mode, tensors_in
from pytest_convert.reference.module import ModuleReference

_OF_SHAPE_ALONE = {
    *("empty_like", "zeros_like", "ones_like", "full_like", "rand_like", "randn_like", "zero"),
    *("new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full"),
}
_MOVES = {
    *("clone", "to_copy", "unsafe_view", "repeat", "flip", "roll", "constant_pad_nd", "tril"),
    *("triu", "floor", "ceil", "round", "trunc", "upsample_nearest1d", "upsample_nearest2d"),
    *("sort", "max", "min", "amax", "amin", "gather", "index_select", "take"),
}
_FOLDS = {"clamp", "clamp_min", "clamp_max", "minimum", "maximum", "remainder", "fmod", "abs"}
_LOGIC = {"all", "any", "logical_not", "logical_and", "logical_or", "logical_xor"}
_BITWISE = {"bitwise_not", "bitwise_and", "bitwise_or", "bitwise_xor"}
_ALONG_AN_AXIS = {
    *("gather", "index_select", "scatter", "scatter_add", "scatter_reduce"),
    *("index_add", "index_copy", "index_fill", "index_reduce"),
}
_LOOK_UPS = {"embedding", "embedding_bag", "embedding_bag_forward_only"}
_SUBSCRIPTS = {"index", "unsafe_index", "index_put", "index_put_impl"}
_TO_PYTHON = {"local_scalar_dense", "is_nonzero", "equal", "allclose"}
_SIZED_BY_VALUES = {
    "nonzero",
    "masked_select",
    "unique2",
    "unique_dim",
    "unique_consecutive",
    "nms",
}
"""Python sees the sizes of their results, as in `if len(kept) == 0`."""


def follow(reference: ModuleReference, arrays: Arrays) -> Flow:
    watch, outputs = _Watch(), {}

    def forward(tensors: Mapping[str, torch.Tensor]) -> Any:
        for name, tensor in tensors.items():
            watch.assign(tensor, Origin.of_input(name))
        # TorchScript's optimizer would fuse ops out of sight.
        unfused = torch.jit.optimized_execution(False)  # type: ignore[attr-defined]
        with unfused, _Escapes(watch), watch:
            outputs.update(reference.forward(tensors))
        return outputs

    watched = copy.copy(reference)
    vars(watched)["forward"] = forward
    with contextlib.suppress(Rejected):
        watched.run(arrays)
        compared = [outputs[path] for path in watched.compared if path in outputs]
        watch.flow.outputs = [watch.operand(output).origin.reads for output in compared]
    return watch.flow


def run_guarded(reference: Reference, arrays: Arrays) -> None:
    """Run the model at sizes that may overrun one of its tables. Raises `Rejected`."""
    assert isinstance(reference, ModuleReference)
    on_gpu = any(weight.is_cuda for weight in reference.model.parameters())
    reference.run(arrays, _Guard() if on_gpu else contextlib.nullcontext())


class _Watch(DispatchMode):
    """Gives each op's results an origin, and tells `flow` how the op uses the inputs."""

    def __init__(self) -> None:
        super().__init__()
        self.flow = Flow()
        self._origins: dict[StorageWeakRef | None, Origin] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operands = [self.operand(tensor) for tensor in tensors_in((args, kwargs))]
        if not reads_of(operands):
            return func(*args, **kwargs)
        name = func.overloadpacket.__name__.strip("_")
        self._note_indices(name, args)
        origin = Origin() if func.is_view else self._origin(name, args, kwargs, operands)
        result = func(*args, **kwargs)
        if func.is_view:
            return result
        for place, tensor in enumerate(tensors_in(result)):
            if place:  # Further results are such things as the indices of a sort.
                self.assign(tensor, Origin(origin.reads))
            elif tensor.dtype is torch.bool:
                self.assign(tensor, self.flow.truth(Operand(origin, lambda: None)))
            else:
                self.assign(tensor, origin)
        return result

    def assign(self, tensor: torch.Tensor, origin: Origin) -> None:
        storage = _storage(tensor)
        before = self._origins.get(storage, Origin())
        # A write may leave a part of the storage as it was.
        self._origins[storage] = Origin(before.reads | origin.reads, origin.links)

    def operand(self, value: Any) -> Operand:
        if isinstance(value, torch.Tensor):
            return Operand(self._origins.get(_storage(value), Origin()), lambda: _values(value))
        return Operand(Origin(), lambda: np.asarray(value), is_zero=value == 0)

    def _origin(self, name: str, args: Any, kwargs: Any, operands: list[Operand]) -> Origin:
        flow = self.flow
        first, second, third = (self.operand(value) for value in [*args, None, None][:3])
        if name in _TO_PYTHON or name in _SIZED_BY_VALUES:
            flow.steer(operands)
        if name in _OF_SHAPE_ALONE:
            return Origin()
        if name in _MOVES:
            return flow.carry([first], operands[1:])
        if name in ("cat", "stack", "copy"):
            return flow.carry(operands)
        if name in _FOLDS:
            return flow.fold(first, operands)
        if name in ("add", "sub"):
            alpha = kwargs.get("alpha", 1)
            return flow.add(first, second, -alpha if name == "sub" else alpha)
        if name == "rsub":
            return flow.add(second, first, -1)
        if name == "neg":
            return flow.multiply(first, self.operand(-1))
        if name == "mul":
            return flow.multiply(first, second)
        if name in ("div", "floor_divide"):
            return flow.divide(first, second)
        if name in ("mm", "bmm"):
            return flow.matmul(first, second)
        if name in ("eq", "ne", "lt", "le", "gt", "ge"):
            return flow.compare(first, second, ordering=name not in ("eq", "ne"))
        if name in _LOGIC or (name in _BITWISE and args[0].dtype is torch.bool):
            return flow.truth(*operands)
        if name in _BITWISE:
            return flow.carry(operands, operands)
        if name in ("sum", "cumsum", "argmax", "argmin"):
            return flow.count(first)
        if name == "where":
            return flow.select(first, [second, third])
        if name == "masked_fill":
            return flow.select(second, [first, third])
        if name == "masked_select":
            return flow.select(second, [first])
        if name in _SUBSCRIPTS:
            return self._subscript(args)
        if name == "baddbmm" or "scaled_dot_product" in name:  # A mask is added to the scores.
            scores = Operand(Origin(reads_of(operands)), lambda: None)
            for operand in operands:
                flow.add(operand, scores)
            return scores.origin
        return flow.compute(operands)

    def _subscript(self, args: Any) -> Origin:
        data = [self.operand(tensor) for tensor in tensors_in([args[0], *args[2:3]])]
        for index in tensors_in(args[1]):
            if index.dtype is torch.bool:
                self.flow.select(self.operand(index), data)
                self.flow.steer([self.operand(index)])
        return self.flow.carry(data, [self.operand(index) for index in tensors_in(args[1])])

    def _note_indices(self, name: str, args: Any) -> None:
        if name in _LOOK_UPS:
            self._index(args[1], len(args[0]))
        elif name in _ALONG_AN_AXIS and args[0].ndim:
            self._index(args[2], args[0].shape[args[1]])
        elif name in ("nll_loss_forward", "nll_loss2d_forward"):
            self.flow.index(self.operand(args[1]), args[0].shape[min(1, args[0].ndim - 1)])
        elif name == "take":
            self._index(args[1], args[0].numel(), wraps=True)
        elif name == "pack_padded_sequence":
            self.flow.length(self.operand(args[1]), args[0].shape[1 if args[2] else 0])
        elif name in _SUBSCRIPTS:
            axis = 0
            for index in args[1]:
                if index is not None and index.dtype in (torch.bool, torch.uint8):
                    axis += index.ndim
                    continue
                if index is not None:
                    self._index(index, args[0].shape[axis], wraps=True)
                axis += 1

    def _index(self, indices: torch.Tensor, size: int, wraps: bool = False) -> None:
        self.flow.index(self.operand(indices), size)
        # On a GPU the op itself would leave CUDA unusable for the rest of the process.
        lowest = -size if wraps else 0
        if indices.numel() and (indices.max() >= size or indices.min() < lowest):
            raise IndexError("index out of range")


class _Guard(_Watch):
    """Checks every index, also those that follow from sizes alone, and follows nothing."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._note_indices(func.overloadpacket.__name__.strip("_"), args)
        return func(*args, **(kwargs or {}))


class _Escapes(Mode):
    """Sees what no ATen op shows: values that leave for Python, and a lone number as an index."""

    def __init__(self, watch: _Watch) -> None:
        super().__init__()
        self._watch = watch

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        flow, operand = self._watch.flow, self._watch.operand
        if name in ("numpy", "tolist", "array"):
            flow.steer([operand(args[0])])
        elif name == "getitem":
            for axis, index in _lone_numbers(args[1]):
                flow.index(operand(index), args[0].shape[axis])
        return func(*args, **kwargs)


def _lone_numbers(subscript: Any) -> Sequence[tuple[int, torch.Tensor]]:
    """The integer tensors of no axes in a subscript, each with the axis that it indexes."""
    parts = subscript if isinstance(subscript, tuple) else (subscript,)
    parts = tuple(part for part in parts if part is not None)
    found: list[tuple[int, torch.Tensor]] = []
    axis = 0
    for place, part in enumerate(parts):
        if part is Ellipsis:
            axis = place - len(parts)
        elif isinstance(part, torch.Tensor) and part.dtype is torch.bool:
            return found
        elif isinstance(part, torch.Tensor) and not part.ndim:
            found.append((axis, part))
        axis += 1
    return found


def _storage(tensor: torch.Tensor) -> StorageWeakRef | None:
    """All sparse and opaque tensors count as one, which overstates what depends on the inputs."""
    if tensor.layout is not torch.strided:
        return None
    return StorageWeakRef(tensor.untyped_storage())


def _values(tensor: torch.Tensor) -> Array | None:
    if tensor.layout is not torch.strided or tensor.is_complex() or tensor.is_quantized:
        return None
    return tensor.detach().cpu().double().numpy()
