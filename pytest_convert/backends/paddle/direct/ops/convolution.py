"""Convolutions, and their reverses."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import paddle
from paddle.nn import functional

from pytest_convert.backends.paddle.direct import onednn, sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.ops import windows
from pytest_convert.backends.paddle.direct.ops.windows import AutoPad, Window
from pytest_convert.backends.paddle.direct.refusal import Unsupported
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor

_FORWARD = {2: functional.conv2d, 3: functional.conv3d}
_TRANSPOSED = {2: functional.conv2d_transpose, 3: functional.conv3d_transpose}


def _convolved(
    kernels: dict[int, Any],
    x: Tensor,
    weight: Tensor,
    along: Sequence[Window],
    group: int,
    dims: Sequence[Size],
) -> Tensor:
    if len(along) == 1:
        image, flat = t.unsqueeze(x, 2), t.unsqueeze(weight, 2)
        return t.squeeze(
            _convolved(
                kernels, image, flat, [windows.UNIT, *along], group, [*dims[:2], 1, dims[2]]
            ),
            2,
        )
    if len(along) not in kernels:
        raise Unsupported(f"Paddle has no convolution over {len(along)} axes")
    # oneDNN goes on using the weights of its first run.
    return t.emit(
        x.dtype,
        dims,
        t.outside_onednn(_with_channels, x) if weight.varies else _with_channels,
        kernels[len(along)],
        x,
        weight,
        weight.dims[1] * group if kernels is _FORWARD else weight.dims[0],
        stride=[window.stride for window in along],
        padding=windows.paddings(along),
        dilation=[window.dilation for window in along],
        groups=group,
    )


@onednn.never_in_place
@onednn.fused_with_most
@onednn.reorders
def _with_channels(kernel: Any, x: Any, weight: Any, channels: int, **settings: Any) -> Any:
    """Paddle's API asks for the number of channels, which the weight tells where `x` does not."""
    if x.shape[1] != channels:
        x = paddle.reshape(x, [0, channels, *[0] * (len(x.shape) - 2)])
    return kernel(x, weight, **settings)


def _kernel_of(weight: Tensor, kernel_shape: Sequence[int] | None) -> Sequence[Size]:
    if not sizes.fixed(*weight.dims):
        raise Unsupported("Paddle needs the shape of a convolution's weight before the model runs")
    return kernel_shape or weight.dims[2:]


def _with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + t.reshape(bias, [1, bias.size, *[1] * (y.rank - 2)])


@op("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad,
    group: int,
    kernel_shape: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
) -> Tensor:
    declared = windows.declared(_kernel_of(weight, kernel_shape), strides, dilations, pads)
    along = windows.over(x, declared, auto_pad)
    if not sizes.fixed(*windows.paddings(along)):
        x, along = windows.pad(x, along)
    dims = [x.dims[0], weight.dims[0], *map(Window.count_or_symbol, along, x.dims[2:])]
    return _with_bias(_convolved(_FORWARD, x, weight, along, group, dims), bias)


@op("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad,
    group: int,
    kernel_shape: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
) -> Tensor:
    declared = windows.declared(_kernel_of(weight, kernel_shape), strides, dilations, pads)
    cuts = []
    for axis, window in enumerate(windows.over(x, declared, "NOTSET")):
        extra = output_padding[axis] if output_padding else 0
        whole = (x.dims[axis + 2] - 1) * window.stride + window.extent
        length = whole + extra - window.before - window.after
        if output_shape:
            length = output_shape[axis - len(declared)]
        elif auto_pad.startswith("SAME"):
            length = whole + extra - max(window.extent + extra - window.stride, 0)
        if output_shape or auto_pad.startswith("SAME"):
            window = window.padded_by(sizes.most(whole + extra - length, 0), auto_pad)
        cuts.append((window.before, length))
    y = _uncut(x, weight, [replace(window, before=0, after=0) for window in declared], group)
    for axis, (start, length) in enumerate(cuts, 2):
        y = t.pad(y, axis, -start, start + length - y.dims[axis])
    return _with_bias(y, bias)


def _uncut(x: Tensor, weight: Tensor, along: Sequence[Window], group: int) -> Tensor:
    """A transposed convolution without padding. It may end in further zeros.

    oneDNN's kernel keeps its weights in the order that suited the first size that it met, and is
    then wrong at others. So a plain convolution makes each place within a stride as a channel of
    its own, and those are interleaved.
    """
    batch, filters, rank = x.dims[0], weight.dims[1] * group, len(along)
    if sizes.fixed(*x.dims) or rank > 2:
        area = [(n - 1) * w.stride + w.extent for n, w in zip(x.dims[2:], along, strict=True)]
        return _convolved(_TRANSPOSED, x, weight, along, group, [batch, filters, *area])
    taps = [sizes.ceil_div(window.extent, window.stride) for window in along]
    strides = [window.stride for window in along]
    for axis, window in reversed(list(enumerate(along, 2))):
        weight = t.take(t.pad(weight, axis, 0, 1), _taps_by_phase(window), axis)
    # From [inputs, filters, stride, taps, ...] to [filters and strides, inputs, taps, ...].
    weight = t.transpose(weight, [0, 1, *range(2, weight.rank, 2), *range(3, weight.rank, 2)])
    inputs, phases = weight.dims[0] // group, sizes.product(strides)
    weight = t.transpose(
        t.reshape(weight, [group, inputs, filters // group * phases, math.prod(taps)]), [0, 2, 1, 3]
    )
    weight = t.reshape(weight, [filters * phases, inputs, *taps])

    area = [length + count - 1 for length, count in zip(x.dims[2:], taps, strict=True)]
    plain = [Window(count, 1, 1, count - 1, count - 1) for count in taps]
    y = _convolved(_FORWARD, x, weight, plain, group, [batch, filters * phases, *area])
    order = [place for axis in range(rank) for place in (2 + rank + axis, 2 + axis)]
    y = t.transpose(t.reshape(y, [batch, filters, *strides, *area]), [0, 1, *order])
    return t.reshape(y, [batch, filters, *map(operator.mul, area, strides)])


def _taps_by_phase(window: Window) -> Tensor:
    """For each place within a stride, the taps that reach it. One past the last is a zero."""
    count = sizes.ceil_div(window.extent, window.stride)
    offsets = np.arange(count * window.stride).reshape(count, window.stride).T[:, ::-1]
    is_tap = (offsets % window.dilation == 0) & (offsets < window.extent)
    return t.constant(np.where(is_tap, offsets // window.dilation, window.kernel))


@op("Col2Im")
def col2im(
    columns: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
) -> Tensor:
    area, block = t.as_sizes(image_shape), t.as_sizes(block_shape)
    along, rank = windows.declared(block, strides, dilations, pads), len(block)
    padded = [size + window.before + window.after for size, window in zip(area, along, strict=True)]
    coordinates = []
    for axis, (size, window) in enumerate(zip(area, along, strict=True)):
        dims = [1] * 2 * rank
        dims[axis], dims[rank + axis] = window.kernel, window.count(size)
        coordinates.append(t.reshape(t.transpose(window.places(window.count(size)), [1, 0]), dims))
    places = t.flatten(t.flat_places(padded, coordinates))
    batch, channels = columns.dims[0], sizes.floor_div(columns.dims[1], sizes.product(block))
    rows = t.transpose(t.reshape(columns, [batch * channels, places.size]), [1, 0])
    blank = t.full([sizes.product(padded), batch * channels], 0, columns.dtype)
    image = t.reshape(
        t.transpose(t.put_sum(blank, places, rows), [1, 0]), [batch, channels, *padded]
    )
    for axis, (size, window) in enumerate(zip(area, along, strict=True), 2):
        image = t.narrow(image, axis, window.before, size)
    return image
