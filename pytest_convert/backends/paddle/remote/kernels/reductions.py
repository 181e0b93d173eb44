"""Reductions, with ONNX's defaults, and with `axes` as an attribute or as an input."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle

from .shapes import Known, Tensor, dims, listed


def _reduction(reduce: Callable[[Tensor, Any, bool], Tensor]) -> Callable[..., Tensor]:
    def kernel(
        x: Tensor, axes: Known = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        if not x.ndim or (noop_with_empty_axes and not axes):
            return paddle.assign(x)
        return reduce(x, axes or list(range(x.ndim)), bool(keepdims)).astype(x.dtype)

    return kernel


ReduceSum = _reduction(lambda x, axes, keep: paddle.sum(x, axes, keepdim=keep))
ReduceMean = _reduction(lambda x, axes, keep: paddle.mean(x, axes, keepdim=keep))
ReduceMax = _reduction(lambda x, axes, keep: paddle.max(x, axes, keepdim=keep))
ReduceMin = _reduction(lambda x, axes, keep: paddle.min(x, axes, keepdim=keep))
ReduceProd = _reduction(lambda x, axes, keep: paddle.prod(x, axes, keepdim=keep))
ReduceL1 = _reduction(lambda x, axes, keep: paddle.sum(x.abs(), axes, keepdim=keep))
ReduceL2 = _reduction(lambda x, axes, keep: paddle.sum(x * x, axes, keepdim=keep).sqrt())
ReduceLogSumExp = _reduction(lambda x, axes, keep: paddle.logsumexp(x, axes, keepdim=keep))


def _position(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def kernel(x: Tensor, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            return -find(paddle.flip(x, [axis]), axis, bool(keepdims)) + (dims(x)[axis] - 1)
        return find(x, axis, bool(keepdims))

    return kernel


ArgMax, ArgMin = _position(paddle.argmax), _position(paddle.argmin)


def CumSum(x: Tensor, axis: Known, exclusive: int = 0, reverse: int = 0) -> Tensor:
    axis = axis[0] if isinstance(axis, list) else axis
    total = paddle.cumsum(paddle.flip(x, [axis]) if reverse else x, axis).astype(x.dtype)
    total = paddle.flip(total, [axis]) if reverse else total
    return total - x if exclusive else total


def TopK(x: Tensor, k: Known, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    count = k if isinstance(k, int) else listed(k, [-1])[0]
    count = count if isinstance(count, int) else count.astype("int32")
    return paddle.topk(x, count, axis, bool(largest), bool(sorted))
