"""Which kind of arithmetic each of PyTorch's primitive ops does.

Only primitives are named here. Any other op, such as a norm, an activation or attention, is taken
apart into them by PyTorch's own decomposition, and one that has none gets the general rule. So an
op that is missing from these sets still gets its noise.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pytest_convert.arithmetic import Array, products, rules, sums
from pytest_convert.reference.modes import tensors_in

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
EXACT = {
    *("clone", "copy", "cat", "stack", "repeat", "flip", "roll", "tril", "triu", "_unsafe_view"),
    *("unsafe_split", "pixel_shuffle", "pixel_unshuffle", "im2col", "constant_pad_nd"),
    *("index", "_unsafe_index", "index_select", "gather", "embedding", "masked_select", "take"),
    *("where", "masked_fill", "masked_scatter", "slice_scatter", "select_scatter", "index_copy"),
    *("max", "min", "amax", "amin", "maximum", "minimum", "median", "kthvalue", "cummax", "cummin"),
    *("abs", "neg", "relu", "clamp", "clamp_min", "clamp_max", "hardtanh", "nan_to_num"),
    *("fill", "zero", "full", "full_like", "new_full", "scalar_tensor", "_local_scalar_dense"),
    *("zeros", "zeros_like", "new_zeros", "ones", "ones_like", "new_ones", "resize", "set"),
    *("_pack_padded_sequence", "_unique2", "unique_dim", "unique_consecutive"),
    *("complex", "conj_physical", "_conj_physical"),
}
_EXACT_PARTS = ("empty", "max_pool", "unpool", "nearest", "reflection_pad", "replication_pad")
STEPS = {"round", "floor", "ceil", "trunc", "sign", "floor_divide"}
"""They round no further, but jump where their operand crosses an edge."""
REMAINDERS = {"remainder", "fmod"}
COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge", "isin"}
SWITCHES = {
    *("lt", "le", "gt", "ge", "argmax", "argmin", "max", "min", "maximum", "minimum", "heaviside"),
    *("relu", "threshold", "hardtanh", "hardsigmoid", "clamp", "clamp_min", "clamp_max", *STEPS),
}
RANKINGS = {"sort", "topk"}
_CASTS = {"_to_copy", "convert_element_type"}
_ARITHMETIC = {"add", "sub", "rsub", "mul", "div", "reciprocal", "sqrt"}
_RELATIVE_FUNCTIONS = {"exp", "exp2", "pow", "rsqrt"}
_FUNCTIONS = {"tanh", "sigmoid", "erf", "log", "sin", "cos"}
_MATRIX_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "mv", "dot"}
_FOURIER = {"_fft_r2c", "_fft_c2c", "_fft_c2r"}
_COMPLEX_PRODUCTS = {"mul", "div", "reciprocal", "abs"}


@functools.cache
def name_of(op: Any) -> str:
    """`add` for `aten.add_.Tensor` and `prims.add.default` alike."""
    return str(op.overloadpacket.__name__.removesuffix("_"))


@functools.cache
def is_composite(op: Any) -> bool:
    """Whether an op has no kernel of its own, and only calls others."""
    if not torch._C._dispatch_has_kernel(op.name()):
        return False
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    return bool(has_kernel(COMPOSITE) and not has_kernel(torch._C.DispatchKey.CPU))


def is_exact(op: Any, args: Any, kwargs: Any) -> bool:
    """Whether an op only moves or picks values."""
    name = name_of(op)
    if name == "index_put":
        return not (len(args) > 3 and args[3])  # It adds where `accumulate` is set.
    if name == "scatter":
        return "reduce" not in kwargs
    if name in _CASTS:
        wanted = kwargs.get("dtype", args[1] if len(args) > 1 else args[0].dtype)
        needed = args[0].dtype if args[0].is_floating_point() else torch.float32
        return not wanted.is_floating_point or wanted.itemsize >= needed.itemsize
    if name == "div":
        return kwargs.get("rounding_mode") is not None
    if name == "abs":
        return not args[0].is_complex()
    return _is_always_exact(op)


@functools.cache
def _is_always_exact(op: Any) -> bool:
    name = name_of(op)
    return op.is_view or name in EXACT or name in STEPS or any(p in name for p in _EXACT_PARTS)


def has_pole(op: Any) -> bool:
    """Whether an op gives an infinity at zero."""
    return name_of(op) in ("div", "reciprocal", "rsqrt", "log")


def rule_for(op: Any, args: Any, operands: Sequence[Array], fused: bool) -> rules.Rule | None:
    """The rule for a primitive, or None for another op. `operands` are the floats in `args`."""
    name = name_of(op)
    if name in _FOURIER:
        return _fourier(name, args)
    if any(tensor.is_complex() for tensor in tensors_in(args)):
        return _complex_rule(op, args, operands)
    if name in _ARITHMETIC or name in _CASTS:
        return rules.Arithmetic(constant=any(map(_needs_float64, args)))
    if name == "pow" and isinstance(args[1], (int, float)) and args[1] in (0.5, 1, 2, 3):
        return rules.Arithmetic()
    if name in _RELATIVE_FUNCTIONS or name in _FUNCTIONS:
        return rules.Function(relative=name in _RELATIVE_FUNCTIONS)
    if name in ("arange", "linspace"):
        return rules.Steps()
    if name in REMAINDERS:
        return rules.Cancelling()
    if name == "softplus":
        return rules.Ramp()
    if not operands:
        return rules.Arithmetic()
    if name in _MATRIX_PRODUCTS:
        return products.matrix_product(operands[-2], operands[-1], factor=len(operands) - 2)
    if name in ("convolution", "_convolution"):
        return products.convolution(operands[1], args[3], transposed=args[6], groups=args[8])
    if "batch_norm" in name and not any(value is True for value in args):  # Not in training.
        return products.Product(terms=1)  # It may be folded into x * scale + bias.
    if name in ("sum", "mean"):
        return sums.Sum(_axes(args), mean=name == "mean", fused=fused)
    if name == "var":
        return sums.Variance(_axes(args))
    if name == "cumsum" and args[0].ndim:
        return sums.RunningSum(args[1])
    if name in ("_softmax", "_log_softmax") and args[0].ndim:
        return sums.Softmax((args[1],), logarithm=name == "_log_softmax")
    if "avg_pool" in name:
        return products.Product(_window(name, args), repeats=1.0)
    if "upsample" in name or "grid_sampler" in name:
        return rules.Interpolation()
    if "fake_quantize" in name:
        return rules.Quantization(step=0.0)  # The noise that it is handed flips its roundings.
    return None


def general_rule(op: Any, args: Any, operands: Sequence[Array]) -> rules.Rule:
    """For an op that is no primitive and cannot be taken apart."""
    if torch.Tag.pointwise in op.tags or (op.namespace == "prims" and len(args) == len(operands)):
        return rules.Function()
    return products.Opaque.of(operands)


def _fourier(name: str, args: Any) -> rules.Rule:
    axes = tuple(args[1])
    sizes = [args[0].shape[axis] for axis in axes]
    if name == "_fft_c2r":  # It is given half of a spectrum, and then the length of the signal.
        return products.Fourier(math.prod(sizes[:-1]) * args[3], axes=axes)
    return products.Fourier(math.prod(sizes), axes=(*axes, -1))


def _complex_rule(op: Any, args: Any, operands: Sequence[Array]) -> rules.Rule:
    """The rule for a complex op. Its operands have an extra last axis, so it reads no shapes."""
    if name_of(op) in ("add", "sub", "rsub"):
        return rules.Arithmetic()
    if name_of(op) in _COMPLEX_PRODUCTS:
        return rules.Cancelling()
    return general_rule(op, args, operands)


def _needs_float64(value: Any) -> bool:
    return isinstance(value, float) and float(np.float32(value)) != value


def _axes(args: Any) -> tuple[int, ...]:
    if len(args) > 1 and isinstance(args[1], (list, tuple)) and args[1] and args[0].ndim:
        return tuple(args[1])
    return tuple(range(args[0].ndim))


def _window(name: str, args: Any) -> int:
    """How many values each result of a pool averages."""
    rank = 3 if "3d" in name else 2
    sizes = list(args[1]) * (rank // len(args[1]))
    if "adaptive" in name:
        image = args[0].shape[-rank:]
        sizes = [math.ceil(old / max(new, 1)) for old, new in zip(image, sizes, strict=True)]
    return int(math.prod(sizes))
