"""Watching and varying a model's run op by op, below Python: scripted modules are seen too."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table

from pytest_convert.arithmetic import Array, Variant, formats, switches
from pytest_convert.arithmetic.noise import Noise
from pytest_convert.arithmetic.ranking import Ranker, Ranking
from pytest_convert.arithmetic.rules import Arithmetic, Quantization, Rule
from pytest_convert.core import nest
from pytest_convert.graph.surgery import MOST_LANDMARKS
from pytest_convert.reference import aten_rules
from pytest_convert.reference.modes import DispatchMode, shares_memory, tensors_in


class _ByKernel(DispatchMode):
    """Hands `call` each op that has a kernel of its own."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(op, torch._ops.OpOverload):  # Control flow, whose inside stays unseen.
            return op(*args, **kwargs)
        if aten_rules.is_composite(op):
            # PyTorch takes these apart before they get here, except under inference mode.
            with self:
                return op._op_dk(aten_rules.COMPOSITE, *args, **kwargs)
        return self.call(op, args, kwargs)

    def call(self, op: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError


class Census(_ByKernel):
    """Notes the formats that a model computes in, and what it decides, ranks and compares."""

    def __init__(self) -> None:
        super().__init__()
        self.formats: set[str] = set()
        self.landmarks: set[int] = set()
        self.decides = self.ranks = self.has_idle_switch = False

    def call(self, op: Any, args: Any, kwargs: Any) -> Any:
        result = op(*args, **kwargs)
        name, made = aten_rules.name_of(op), tensors_in(result)
        self.formats.update(_format_of(tensor) for tensor in made)
        if "quantize" in name or op.namespace == "quantized":
            self.formats.add(formats.QUANTIZED)
        if name in aten_rules.COMPARISONS:
            self.landmarks.update(_whole_numbers(args[1]))
        self.ranks |= name in aten_rules.RANKINGS
        if _is_switch(op, args):
            self.has_idle_switch |= switches.position_of(_array(made[-1])) is not None
        if _floats(args) and "pool" not in name and "rnn" not in name:
            jumps = name in aten_rules.STEPS | aten_rules.REMAINDERS or "rounding_mode" in kwargs
            self.decides |= jumps or not made or len(_floats(made)) < len(made)
        return result


class Vary(_ByKernel):
    """Runs a model as a variant says: with noise in each op, and another order of ties."""

    def __init__(self, variant: Variant) -> None:
        super().__init__()
        self.ranker = Ranker(variant)
        self.switchboard = switches.Switchboard(variant.flipped or ())
        self._watches_switches = variant.flipped is not None
        self._noise = None if variant.seed is None else Noise(variant)
        self.overflowed = False
        self._narrow = variant.narrow
        self._enclosing: str | None = None
        """The format of the op that is being taken apart. A graph may round each part to it."""

    def call(self, op: Any, args: Any, kwargs: Any) -> Any:
        if aten_rules.name_of(op) in aten_rules.RANKINGS and args[0].ndim:
            return self._rank(op, args, kwargs)
        if self._watches_switches and _is_switch(op, args):
            return self._switch(op, args, kwargs)
        if self._noise is None or aten_rules.is_exact(op, args, kwargs):
            return op(*args, **kwargs)
        if op.namespace == "quantized" or aten_rules.name_of(op) == "quantize_per_tensor":
            return _requantized(self._noise, op(*args, **kwargs))
        tensors = _inexact(args)
        if not all(tensor.numel() for tensor in tensors):
            return op(*args, **kwargs)
        operands = [_array(tensor) for tensor in tensors]
        rule = aten_rules.rule_for(op, args, operands, fused=self._enclosing is not None)
        if rule is not None:
            return self._with_noise(self._noise, rule, op, args, kwargs, operands)
        if op._schema.is_mutable:
            return self._in_parts(op, args, kwargs)
        # The op's own result has the layout in memory that the model's later views expect.
        result = op(*args, **kwargs)
        if made := [tensor for tensor in _inexact(result) if not shares_memory(tensor, tensors)]:
            parts = _inexact(self._in_parts(op, args, kwargs))
            for tensor, part in zip(made, parts, strict=False):
                if tensor.shape == part.shape:
                    tensor.copy_(part)
        return result

    def _with_noise(
        self, noise: Noise, rule: Rule, op: Any, args: Any, kwargs: Any, operands: list[Array]
    ) -> Any:
        tensors = _inexact(args)
        writes = op._schema.is_mutable
        if writes:
            operands = [operand.copy() for operand in operands]
        moved = operands
        if operands:
            format = self._format(tensors)
            if self._narrow:  # The graph's inputs and weights are rounded too.
                moved = [Arithmetic().after(noise, format, (), operand) for operand in operands]
            moved = rule.before(noise, format, moved)
        stand_ins = {
            id(tensor): _like(tensor, new)
            for tensor, old, new in zip(tensors, operands, moved, strict=True)
            if new is not old and not (writes and tensor is args[0])
        }
        result = op(*nest.replace(args, torch.Tensor, lambda t: stand_ins.get(id(t), t)), **kwargs)
        for tensor in _inexact(result):
            # Noise must never reach the model's weights, which an op may return as they are.
            if tensor.numel() and (writes or not shares_memory(tensor, tensors)):
                values = _array(tensor)
                if tensor.dtype is torch.float16 and not aten_rules.has_pole(op):
                    self.overflowed |= formats.overflows(operands, values)
                after = rule.after(noise, self._format([tensor]), operands, values)
                if after is not values:
                    _write(tensor, after)
        return result

    def _in_parts(self, op: Any, args: Any, kwargs: Any) -> Any:
        """Run an op as the primitives that it is made of, or else under the general rule."""
        if op in decomposition_table:
            enclosing, self._enclosing = self._enclosing, self._format(_floats(args)).name
            parts = NotImplemented
            # Some decompositions take only some of the arguments that their op does.
            with self, contextlib.suppress(AssertionError, RuntimeError):
                parts = decomposition_table[op](*args, **kwargs)
            self._enclosing = enclosing
            if parts is not NotImplemented:
                return parts
        assert self._noise is not None
        operands = [_array(tensor) for tensor in _floats(args)]
        rule = aten_rules.general_rule(op, args, operands)
        return self._with_noise(self._noise, rule, op, args, kwargs, operands)

    def _format(self, tensors: Sequence[torch.Tensor]) -> formats.Format:
        names = [_format_of(tensor) for tensor in tensors]
        return formats.FORMATS[formats.coarsest([*names, self._narrow, self._enclosing])]

    def _switch(self, op: Any, args: Any, kwargs: Any) -> Any:
        read = switches.checksum([_array(tensor) for tensor in _floats(args)])
        result = op(*args, **kwargs)
        decision = tensors_in(result)[-1]  # Of a maximum and its index, the index.
        own = _array(decision)
        passed = self.switchboard.pass_through(aten_rules.name_of(op), read, own)
        if passed is not own:
            decision.copy_(torch.from_numpy(passed))
        return result

    def _rank(self, op: Any, args: Any, kwargs: Any) -> Any:
        values, indices = op(*args, **kwargs)
        given = {argument.name: argument.default_value for argument in op._schema.arguments}
        given |= dict(zip(given, args, strict=False)) | kwargs
        own = Ranking(
            _array(args[0]).copy(),
            indices.cpu().numpy().copy(),
            axis=given["dim"] % args[0].ndim,
            descending=bool(given.get("descending") or given.get("largest")),
            ordered=given.get("sorted", True),
            stable=bool(given.get("stable")),
        )
        indices.copy_(torch.tensor(self.ranker.rank(own)))
        values.copy_(args[0].gather(own.axis, indices))
        return values, indices


def _is_switch(op: Any, args: Any) -> bool:
    return aten_rules.name_of(op) in aten_rules.SWITCHES and bool(_floats(args[:1]))


def _requantized(noise: Noise, result: Any) -> Any:
    """A quantized tensor, with some of its values a step away."""
    if not torch.is_tensor(result) or not result.is_quantized or not result.numel():
        return result
    scale, zero = result.q_scale(), result.q_zero_point()
    values, format = _array(result.dequantize()), formats.FORMATS["float32"]
    (moved,) = Quantization(scale).before(noise, format, [values])
    return torch.quantize_per_tensor(torch.from_numpy(moved), scale, zero, result.dtype)


def _whole_numbers(operand: Any) -> list[int]:
    """The whole numbers in a Python number, or in a short vector of integers."""
    numbers = [operand]
    if isinstance(operand, torch.Tensor):
        is_list = operand.ndim <= 1 and operand.numel() <= MOST_LANDMARKS
        numbers = operand.flatten().tolist() if is_list and not operand.is_floating_point() else []
    return [int(n) for n in numbers if isinstance(n, (int, float)) and n % 1 == 0]


def _inexact(value: Any) -> list[torch.Tensor]:
    dense = (t for t in tensors_in(value) if t.layout is torch.strided)
    return [t for t in dense if t.is_complex() or t.is_floating_point()]


def _floats(value: Any) -> list[torch.Tensor]:
    return [t for t in tensors_in(value) if t.is_floating_point() and t.layout is torch.strided]


def _format_of(tensor: torch.Tensor) -> str:
    dtype = tensor.dtype.to_real() if tensor.is_complex() else tensor.dtype
    return str(dtype).removeprefix("torch.")


def _array(tensor: torch.Tensor) -> Array:
    """The tensor's values, with floats in at least float32. It may share the tensor's memory.

    A complex number's two parts are a last axis.
    """
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    return tensor.numpy(force=True)


def _like(tensor: torch.Tensor, values: Array) -> torch.Tensor:
    return _write(torch.empty_like(tensor), values)


def _write(tensor: torch.Tensor, values: Array) -> torch.Tensor:
    """Fill a tensor with values in the form that `_array` gives."""
    source = torch.from_numpy(np.asarray(values))
    return tensor.copy_(torch.complex(*source.unbind(-1)) if tensor.is_complex() else source)
