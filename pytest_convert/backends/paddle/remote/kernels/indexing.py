"""Gathers and scatters, as one gather or scatter on the flattened tensor."""

from __future__ import annotations

import paddle

from .shapes import Tensor, along, dims, is_bool, product, wrapped


def _flat(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    sizes, counts = dims(x), dims(indices)
    flat = wrapped(indices, sizes[axis]) * product(sizes[axis % x.ndim + 1 :])
    for other in set(range(x.ndim)) - {axis % x.ndim}:
        flat = flat + along(counts[other], other, x.ndim) * product(sizes[other + 1 :])
    return flat.reshape([-1])


def _put(rows: Tensor, places: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if reduction == "add":
        return paddle.scatter_nd_add(rows, places.unsqueeze(1), updates)
    if reduction != "none":
        raise NotImplementedError(f"a scatter that reduces by {reduction}")
    if is_bool(rows):
        return paddle.scatter(rows.astype("int32"), places, updates.astype("int32")).astype("bool")
    return paddle.scatter(rows, places, updates)


def GatherElements(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return paddle.gather(x.reshape([-1]), _flat(x, indices, axis)).reshape(dims(indices))


def ScatterElements(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "none"
) -> Tensor:
    places = _flat(x, indices, axis)
    return _put(x.reshape([-1]), places, updates.reshape([-1]), reduction).reshape(dims(x))


Scatter = ScatterElements


def ScatterND(x: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    sizes, depth = dims(x), indices.shape[-1]
    if depth < 0:
        depth = x.ndim + indices.ndim - 1 - updates.ndim
    columns = indices.reshape([-1, depth])
    places = sum(
        wrapped(columns[:, i], sizes[i]) * product(sizes[i + 1 : depth]) for i in range(depth)
    )
    row = [-1, product(sizes[depth:])]
    return _put(x.reshape(row), places, updates.reshape(row), reduction).reshape(sizes)
