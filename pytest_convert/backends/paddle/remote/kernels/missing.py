"""Ops that Paddle has and X2Paddle does not map."""

from __future__ import annotations

from typing import Any

import paddle

from .shapes import Known, Tensor, Where, along, dims, wrapped

Acos, Asin, Atan, Tan, IsNaN = paddle.acos, paddle.asin, paddle.atan, paddle.tan, paddle.isnan


def Round(x: Tensor) -> Tensor:
    """Halves go to the even neighbour. Paddle 2 rounds them away from zero."""
    down = x.floor()
    up = (x - down > 0.5) | ((x - down == 0.5) & ((down / 2).floor() * 2 != down))
    return down + up.astype(x.dtype)


def IsInf(x: Tensor, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative and detect_positive:
        return paddle.isinf(x)
    return paddle.isinf(x) & (x * (detect_positive - detect_negative) > 0)


def Selu(x: Tensor, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Tensor:
    return paddle.nn.functional.elu(x, alpha) * gamma


def Einsum(*operands: Tensor, equation: str) -> Tensor:
    return paddle.einsum(equation, *operands)


def OneHot(indices: Tensor, depth: Known, values: Tensor, axis: int = -1) -> Tensor:
    depth = int(depth[0] if isinstance(depth, list) else depth)
    hot = wrapped(indices, depth).unsqueeze(axis) == along(depth, axis, indices.ndim + 1)
    return Where(hot, values[1], values[0])


def GridSample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Tensor:
    mode = "bilinear" if mode == "linear" else mode
    return paddle.nn.functional.grid_sample(x, grid, mode, padding_mode, bool(align_corners))


def Trilu(x: Tensor, k: Known = 0, upper: int = 1) -> Tensor:
    k = k[0] if isinstance(k, list) else k
    rows, columns = dims(x)[-2:]
    offset = along(columns, 1, 2) - along(rows, 0, 2)
    return Where(offset >= k if upper else offset <= k, x, paddle.zeros([], x.dtype))


def LayerNormalization(
    x: Tensor, scale: Tensor, bias: Tensor = None, axis: int = -1, epsilon: float = 1e-5, **_: Any
) -> Tensor:
    sizes = [*dims(x)[: axis % x.ndim], *scale.shape]
    x = x.reshape(sizes) if min(x.shape[axis:]) < 0 else x
    if scale.ndim > 1:
        scale, bias = scale.flatten(), None if bias is None else bias.flatten()
    return paddle.nn.functional.layer_norm(x, x.shape[axis:], scale, bias, epsilon)
