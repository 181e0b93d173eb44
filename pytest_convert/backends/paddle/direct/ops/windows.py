"""Where the windows of a convolution or a pool lie."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.refusal import Invalid
from pytest_convert.backends.paddle.direct.sizes import SOME, Size
from pytest_convert.backends.paddle.direct.tensors import Tensor

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


@dataclass(frozen=True)
class Window:
    """Along one axis."""

    kernel: Size
    stride: int
    dilation: int
    before: Size
    after: Size

    @property
    def extent(self) -> Size:
        return (self.kernel - 1) * self.dilation + 1

    def count(self, length: Size) -> Size:
        return sizes.floor_div(length + self.before + self.after - self.extent, self.stride) + 1

    def count_or_symbol(self, length: Size) -> Size:
        """For a kernel's result, from which a size is cheaper to read than to work out."""
        count = self.count(length)
        if sizes.fixed(count) and count < 1:
            raise Invalid(f"a window of {self.extent} does not fit a size of {length}")
        return count if sizes.fixed(count) or count == length else SOME

    def places(self, count: Size) -> Tensor:
        """A row for each window, with its places in the padded axis."""
        return t.along(t.arange(count) * self.stride, 0, 2) + t.arange(self.kernel) * self.dilation

    def padded_by(self, total: Size, auto_pad: AutoPad) -> Window:
        half = sizes.floor_div(total, 2)
        before = half if auto_pad == "SAME_UPPER" else total - half
        return replace(self, before=sizes.plain(before), after=sizes.plain(total - before))


def declared(
    kernel: Sequence[Size],
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
    pads: Sequence[int] | None,
) -> list[Window]:
    rank = len(kernel)
    pads = pads or [0] * 2 * rank
    return list(
        map(Window, kernel, strides or [1] * rank, dilations or [1] * rank, pads, pads[rank:])
    )


def over(x: Tensor, windows: Sequence[Window], auto_pad: AutoPad) -> list[Window]:
    """The windows with the padding that `auto_pad` asks for on this tensor."""
    if x.rank != len(windows) + 2:
        raise Invalid(f"it needs a tensor of rank {len(windows) + 2}, and has one of {x.rank}")
    if not auto_pad.startswith("SAME"):
        return list(windows)
    padded = []
    for window, length in zip(windows, x.dims[2:], strict=True):
        reach = (sizes.ceil_div(length, window.stride) - 1) * window.stride + window.extent
        padded.append(window.padded_by(sizes.most(reach - length, 0), auto_pad))
    return padded


def pad(x: Tensor, windows: Sequence[Window], value: Any = 0) -> tuple[Tensor, list[Window]]:
    """The tensor with the windows' padding, and the windows without it."""
    for axis, window in enumerate(windows, 2):
        x = t.pad(x, axis, window.before, window.after, value)
    return x, [replace(window, before=0, after=0) for window in windows]


UNIT = Window(1, 1, 1, 0, 0)
"""Paddle's kernels for one axis are those for two, on an image that is one pixel high."""


def paddings(windows: Sequence[Window]) -> list[int]:
    """As Paddle's API takes them."""
    if all(window.before == window.after for window in windows):
        return [window.before for window in windows]
    return [amount for window in windows for amount in (window.before, window.after)]
