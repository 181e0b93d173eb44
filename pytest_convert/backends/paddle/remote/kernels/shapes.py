"""Ops on shapes. Each reads sizes when the model runs, and keeps static those that are."""

from __future__ import annotations

import functools
import operator
from typing import Any

import paddle

Tensor = Any
Known = Any
Hint = list[int] | None
_FAR = 2**30


def dims(x: Tensor) -> list[Any]:
    """Each size: a number where it is static, else a scalar tensor."""
    if all(size >= 0 for size in x.shape):
        return list(x.shape)
    shape = paddle.shape(x).astype("int64")
    return [size if size >= 0 else shape[axis] for axis, size in enumerate(x.shape)]


def is_bool(x: Tensor) -> bool:
    """Paddle has no bool kernel for several ops."""
    return "bool" in str(x.dtype).lower()


def product(sizes: list[Any]) -> Any:
    return functools.reduce(operator.mul, sizes) if sizes else 1


def along(size: Any, axis: int, rank: int) -> Tensor:
    """0, 1, 2... along one axis of `rank`."""
    return paddle.arange(size, dtype="int64").reshape([-1] + [1] * (rank - 1 - axis % rank))


def listed(values: Known, result: Hint = None) -> list[Any]:
    if isinstance(values, list):
        return values
    count = values.shape[0] if values.shape[0] >= 0 else len(result or ())
    known = result if result and len(result) == count else [-1] * count
    return [size if size > 0 else values[axis] for axis, size in enumerate(known)]


def Shape(x: Tensor, start: int = 0, end: int | None = None) -> Tensor:
    shape, axes = paddle.shape(x).astype("int64"), range(x.ndim)[start:end]
    return shape if len(axes) == x.ndim else paddle.slice(shape, [0], [axes.start], [axes.stop])


def Size(x: Tensor) -> Tensor:
    return paddle.prod(Shape(x))


def Reshape(x: Tensor, shape: Known, allowzero: int = 0, result: Hint = None) -> Tensor:
    sizes = listed(shape, result)
    if isinstance(shape, list) and result and len(result) == len(shape):
        sizes = [known if known > 0 else size for known, size in zip(result, shape, strict=True)]
    return paddle.reshape(x, sizes)


def Flatten(x: Tensor, axis: int = 1) -> Tensor:
    sizes = dims(x)
    return paddle.reshape(x, [product(sizes[:axis]), product(sizes[axis:])])


def Unsqueeze(x: Tensor, axes: Known) -> Tensor:
    axes = axes if isinstance(axes, list) else [axes]
    rank = x.ndim + len(axes)
    return paddle.unsqueeze(x, sorted(axis % rank for axis in axes))


def Squeeze(x: Tensor, axes: Known = None) -> Tensor:
    return paddle.squeeze(x, axes)


def Slice(x: Tensor, starts: Known, ends: Known, axes: Known = None, steps: Known = None) -> Tensor:
    starts, ends = listed(starts), listed(ends)
    axes, steps = axes or range(len(starts)), steps or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        axis, start, end = axis % x.ndim, _near(start), _near(end)
        if step < 0:
            x, start, end = paddle.flip(x, [axis]), -start - 1, -end - 1
        x = paddle.slice(x, [axis], [start], [end])
        if abs(step) > 1:
            x = paddle.strided_slice(x, [axis], [0], [_FAR], [abs(step)])
    return x


def _near(index: Any) -> Any:
    """Paddle takes indices as int32, which turns ONNX's "to the end" into -1."""
    if isinstance(index, int):
        return min(max(index, -_FAR), _FAR)
    far = paddle.full([], _FAR, index.dtype)
    return paddle.minimum(paddle.maximum(index, -far), far)


def Split(x: Tensor, split: Known = None, axis: int = 0, outputs: int = 1, **_: Any) -> Any:
    sizes = (
        listed(split) if split is not None else [(dims(x)[axis] + outputs - 1) // outputs] * outputs
    )
    parts, start = [], 0
    for size in sizes:
        parts.append(Slice(x, [start], [start + size], [axis]))
        start = start + size
    return parts if outputs > 1 else parts[0]


def broadcast(x: Tensor, shape: list[Any]) -> Tensor:
    """ONNX broadcasts both ways, and Paddle's expand only one."""
    if is_bool(x):
        return broadcast(x.astype("int32"), shape).astype("bool")
    rank = max(x.ndim, len(shape))
    x = paddle.unsqueeze(x, list(range(rank - x.ndim))) if x.ndim < rank else x
    sizes = map(_wider, dims(x), [1] * (rank - len(shape)) + shape)
    return paddle.expand(x, list(sizes)) if rank else x


def _wider(a: Any, b: Any) -> Any:
    for fixed, other in ((a, b), (b, a)):
        if isinstance(fixed, int):
            return other if fixed == 1 else fixed
    return paddle.where(a == 1, b, a)


def Expand(x: Tensor, shape: Known, result: Hint = None) -> Tensor:
    return broadcast(x, listed(shape, result))


def Where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if is_bool(x):
        return (condition & x) | (~condition & y)
    # Paddle's own broadcast takes two dynamic sizes for equal ones.
    condition = broadcast(broadcast(condition, dims(x)), dims(y))
    shape = dims(condition)
    return paddle.where(condition, broadcast(x, shape), broadcast(y, shape))


def Tile(x: Tensor, repeats: Known) -> Tensor:
    return paddle.tile(x, listed(repeats))


def ConstantOfShape(shape: Known, value: Any = (0.0, "float32"), result: Hint = None) -> Tensor:
    return paddle.full(listed(shape, result), *value)


def Range(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    return paddle.arange(start, limit, delta, dtype=start.dtype)


def MatMul(a: Tensor, b: Tensor) -> Tensor:
    return paddle.matmul(a, b)


def Gather(x: Tensor, indices: Known, axis: int = 0) -> Tensor:
    axis %= x.ndim
    if isinstance(indices, int):
        return paddle.squeeze(Slice(x, [indices], [indices + 1 or _FAR], [axis]), [axis])
    if isinstance(indices, list):
        indices = paddle.to_tensor(indices, "int64")
    sizes = dims(x)
    taken = paddle.gather(x, wrapped(indices, sizes[axis]).reshape([-1]), axis)
    return taken.reshape([*sizes[:axis], *dims(indices), *sizes[axis + 1 :]])


def wrapped(indices: Tensor, size: Any) -> Tensor:
    indices = indices.astype("int64")
    return indices + (indices < 0).astype("int64") * size
