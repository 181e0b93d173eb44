"""Fourier transforms, and the mel filters. A complex number is a last axis of size 2."""

from __future__ import annotations

from typing import Any

import paddle

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    DOUBLE,
    DType,
)
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.tensors import Tensor


def _transformed(x: Tensor, inverse: bool = False, onesided: bool = False) -> Tensor:
    """Along the last axis but one."""
    length = x.dims[-2]
    kept = sizes.floor_div(length, 2) + 1 if onesided else length
    if x.dims[-1] == 1 and onesided:
        return t.emit(x.dtype, [*x.dims[:-2], kept, 2], _real_fft, t.squeeze(x, -1))
    pairs = t.reshape(t.pad(x, -1, 0, 2 - x.dims[-1]), [*x.dims[:-1], 2])
    return t.narrow(t.emit(x.dtype, pairs.dims, _complex_fft, pairs, inverse), -2, 0, kept)


def _real_fft(x: Any) -> Any:
    return paddle.as_real(paddle.fft.rfft(x))


def _complex_fft(x: Any, inverse: bool) -> Any:
    transform = paddle.fft.ifft if inverse else paddle.fft.fft
    return paddle.as_real(transform(paddle.as_complex(x)))


@op("DFT")
def dft(
    x: Tensor,
    dft_length: Tensor | None = None,
    axis: Tensor | int | None = None,
    *,
    inverse: int,
    onesided: int,
) -> Tensor:
    place = sizes.wrapped(-2 if axis is None else t.as_size(axis), x.rank)
    signal_axes = x.dims[:-1]
    before, given, _ = t.around(x, place).dims
    after = sizes.pick(place, [sizes.product(signal_axes[at + 1 :]) for at in range(x.rank - 1)])
    rows = t.transpose(t.reshape(x, [before, given, after, x.dims[-1]]), [0, 2, 1, 3])
    is_to_real = inverse and onesided
    length = 2 * (given - 1) if is_to_real else given
    if dft_length is not None:
        length = t.as_size(dft_length)
    rows = t.pad(rows, 2, 0, length - given)
    if is_to_real:  # The upper half of the spectrum is the conjugate of the lower.
        places = t.arange(length)
        mirrored = t.minimum(places, places.like(length) - places)
        conjugate = t.where(t.along(mirrored < places, 0, 2), t.constant([1, -1], x.dtype), 1)
        rows = t.narrow(_transformed(t.take(rows, mirrored, 2) * conjugate, inverse=True), 3, 0, 1)
    else:
        rows = _transformed(rows, bool(inverse), bool(onesided))
    dims = [
        sizes.select(sizes.equal(place, at), rows.dims[2], size)
        for at, size in enumerate(signal_axes)
    ]
    return t.reshape(t.transpose(rows, [0, 2, 1, 3]), [*dims, rows.dims[3]])


@op("STFT")
def stft(
    signal: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int,
) -> Tensor:
    if signal.rank == 2:  # PyTorch leaves out the last axis of a real signal.
        signal = t.unsqueeze(signal, 2)
    length, step = signal.dims[1], t.as_size(frame_step)
    if window is not None:
        length = window.size
    elif frame_length is not None:
        length = t.as_size(frame_length)
    count = sizes.floor_div(signal.dims[1] - length, step) + 1
    frames = t.take(signal, t.along(t.arange(count) * step, 0, 2) + t.arange(length), 1)
    if window is not None:
        frames = frames * t.along(window, 0, 2)
    return _transformed(frames, onesided=bool(onesided))


_MEL_CORNER = 700
"""In hertz. The mel scale is the logarithm of one plus the frequency over this."""


@op("MelWeightMatrix")
def mel_weights(
    bins: Tensor,
    dft_length: Tensor,
    sample_rate: Tensor,
    lowest: Tensor,
    highest: Tensor,
    *,
    output_datatype: int,
) -> Tensor:
    count, length = t.as_size(bins), t.as_size(dft_length)
    low, high = (t.log1p(t.cast(hertz, DOUBLE) / _MEL_CORNER) for hertz in (lowest, highest))
    mels = t.cast(t.arange(count + 2), DOUBLE) * ((high - low) / (count + 2)) + low
    edges = t.floor((t.exp(mels) - 1) * _MEL_CORNER * (length + 1) / t.cast(sample_rate, DOUBLE))
    left, centre, right = (t.narrow(edges, 0, start, count) for start in range(3))
    rows = t.along(t.cast(t.arange(sizes.floor_div(length, 2) + 1), DOUBLE), 0, 2)
    slope = t.where(
        rows < centre, (rows - left) / (centre - left), (right - rows) / (right - centre)
    )
    return t.cast(t.where(rows.equals(centre), 1, t.maximum(slope, 0)), DType(output_datatype))
