"""A runtime that takes every sum in float32, one term after another.

That is the legal order with the most rounding error: on equal terms the errors add up and do not
cancel. Each kernel's parameters are named as the op's inputs and attributes are.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.verdicts.simulated.interpreter import Array, Interpreter

MOST_PRODUCTS = 4_000_000
"""A larger matrix product or convolution is left to ONNX Runtime, as numpy would take too long."""


def total(x: Array, axes: Sequence[int], keepdims: bool = True) -> Array:
    """The sum over `axes`. Unlike `sum`, numpy's `cumsum` cannot add in pairs."""
    axes = sorted(axis % x.ndim for axis in axes)
    kept = x.ndim - len(axes)
    terms = np.moveaxis(x, axes, range(kept, x.ndim))
    sums = np.cumsum(terms.reshape(*terms.shape[:kept], -1), axis=-1)[..., -1]
    return np.expand_dims(sums, tuple(axes)) if keepdims else sums


def mean(x: Array, axes: Sequence[int], keepdims: bool = True) -> Array:
    return total(x, axes, keepdims) / np.float32(math.prod(x.shape[axis] for axis in axes))


def _axes(x: Array, axes: Any) -> list[int]:
    return list(range(x.ndim) if axes is None else axes)


def reduce_sum(
    x: Array, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Array:
    if axes is None and noop_with_empty_axes:
        return x
    return total(x, _axes(x, axes), bool(keepdims))


def reduce_mean(x: Array, axes: Any = None, keepdims: int = 1) -> Array:
    return mean(x, _axes(x, axes), bool(keepdims))


def reduce_l1(x: Array, axes: Any = None, keepdims: int = 1) -> Array:
    return reduce_sum(np.abs(x), axes, keepdims)


def reduce_l2(x: Array, axes: Any = None, keepdims: int = 1) -> Array:
    return np.sqrt(reduce_sum(x * x, axes, keepdims))


def global_average_pool(x: Array) -> Array:
    return mean(x, range(2, x.ndim))


def _standardize(x: Array, axes: Sequence[int], epsilon: float) -> Array:
    centred = x - mean(x, axes)
    return centred / np.sqrt(mean(centred * centred, axes) + np.float32(epsilon))


def _per_channel(values: Array, rank: int) -> Array:
    return values.reshape(-1, *[1] * (rank - 2))


def instance_norm(x: Array, scale: Array, bias: Array, epsilon: float = 1e-5) -> Array:
    standard = _standardize(x, range(2, x.ndim), epsilon)
    return standard * _per_channel(scale, x.ndim) + _per_channel(bias, x.ndim)


def layer_norm(
    x: Array, scale: Array, bias: Array | None = None, axis: int = -1, epsilon: float = 1e-5
) -> Array:
    scaled = _standardize(x, range(axis % x.ndim, x.ndim), epsilon) * scale
    return scaled if bias is None else scaled + bias


def softmax(x: Array, axis: int = -1) -> Array:
    """As of opset 13. The exporter writes older ones on the last axis, where they agree."""
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / total(powers, [axis])


def log_softmax(x: Array, axis: int = -1) -> Array:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(total(np.exp(shifted), [axis]))


def matmul(a: Array, b: Array) -> Array | None:
    if min(a.ndim, b.ndim) < 2:
        return None
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    if not 0 < math.prod(shape) * a.shape[-1] <= MOST_PRODUCTS:
        return None
    return _sum_of_products(a, b)


def _sum_of_products(a: Array, b: Array) -> Array:
    """`a @ b`, by whichever of two ways has the shorter loop in Python."""
    terms = a.shape[-1]
    if terms > a.shape[-2] * b.shape[-1]:
        return total(a[..., None, :] * np.swapaxes(b, -1, -2)[..., None, :, :], [-1], False)
    result = a[..., :1] * b[..., :1, :]
    for k in range(1, terms):
        result += a[..., k : k + 1] * b[..., k : k + 1, :]
    return result


def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array | None:
    product = matmul(a.T if transA else a, b.T if transB else b)
    if product is None:
        return None
    return alpha * product if c is None else alpha * product + beta * c


def _taps(
    x: Array,
    kernel: Sequence[int],
    pads: Sequence[int] | None,
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
) -> Iterator[Array]:
    """For each place in a sliding window, what it sees of `x` at every position of the window."""
    rank = len(kernel)
    pads, strides, dilations = (
        pads or [0] * 2 * rank,
        strides or [1] * rank,
        dilations or [1] * rank,
    )
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    for place in np.ndindex(*kernel):
        slices = [
            slice(at * gap, size - (width - 1 - at) * gap, stride)
            for at, width, gap, stride, size in zip(
                place, kernel, dilations, strides, padded.shape[2:], strict=True
            )
        ]
        yield padded[(..., *slices)]


def average_pool(
    x: Array,
    kernel_shape: Sequence[int],
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Array | None:
    if ceil_mode or (any(pads or ()) and not count_include_pad):
        return None
    return sum(_taps(x, kernel_shape, pads, strides, None)) / np.float32(math.prod(kernel_shape))


def conv(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    group: int = 1,
    auto_pad: bytes = b"NOTSET",
) -> Array | None:
    positions = x.size // x.shape[1] // math.prod(strides or ())
    if auto_pad != b"NOTSET" or positions * weight.size > MOST_PRODUCTS:
        return None
    taps = np.stack(list(_taps(x, weight.shape[2:], pads, strides, dilations)), axis=2)
    terms = weight[0].size
    columns = taps.reshape(len(x), group, terms, -1)
    result = _sum_of_products(weight.reshape(group, -1, terms), columns)
    result = result.reshape(len(x), len(weight), *taps.shape[3:])
    return result if bias is None else result + _per_channel(bias, x.ndim)


class Sequential(Interpreter):
    kernels = {
        "ReduceSum": reduce_sum,
        "ReduceMean": reduce_mean,
        "ReduceL1": reduce_l1,
        "ReduceL2": reduce_l2,
        "GlobalAveragePool": global_average_pool,
        "AveragePool": average_pool,
        "InstanceNormalization": instance_norm,
        "LayerNormalization": layer_norm,
        "Softmax": softmax,
        "LogSoftmax": log_softmax,
        "MatMul": matmul,
        "Gemm": gemm,
        "Conv": conv,
    }
