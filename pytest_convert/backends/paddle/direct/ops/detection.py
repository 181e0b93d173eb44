"""The ops of object detectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import paddle

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    BOOL,
    INT32,
    INT64,
)
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sizes import SOME, Size
from pytest_convert.backends.paddle.direct.tensors import Tensor


@op("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    least_score: Tensor | None = None,
    *,
    center_point_box: Literal[0, 1],
) -> Tensor:
    """A loop over each image's classes. It never holds an empty tensor, which Paddle mishandles."""
    limit = 0 if most is None else t.as_size(most)
    images, classes, count = scores.dims
    if limit == 0 or count == 0:
        return t.full([0, 3], 0, INT64)
    first, second = t.split(boxes, 2, [2, 2])
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    corners = t.concat([t.minimum(first, second), t.maximum(first, second)], 2)
    threshold = boxes.like(0) if overlap is None else t.reshape(overlap, [])
    floor = boxes.like(-np.inf) if least_score is None else t.reshape(least_score, [])
    if sizes.often_empty([count]):
        corners, scores = t.pad(corners, 1, 0, 1), t.pad(scores, 2, 0, 1, -np.inf)

    def one_class(step: Size, state: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        image, label = sizes.floor_div(step, classes), sizes.remainder(step, classes)
        own = t.select(t.select(scores, 0, image), 0, label)
        passing = t.as_size(t.total(t.cast(own > floor, INT64), [0]))
        order = t.top_places(own, sizes.most(passing, 1))
        kept = t.take(order, _unsuppressed(t.take(t.select(corners, 0, image), order), threshold))
        heads = t.expand(t.from_sizes([image, label]), [kept.size, 2])
        rows = t.concat([state[0], t.concat([heads, t.along(kept, 0, 2)], 1)])
        taken = sizes.most(sizes.least(sizes.least(limit, passing), kept.size), 0)
        return [t.narrow(rows, 0, 0, state[0].dims[0] + taken)], []

    (rows,), _ = t.repeat(images * classes, [t.full([1, 3], 0, INT64)], one_class)
    return t.counted(t.narrow(rows, 0, 1, rows.dims[0] - 1), 0)


def _unsuppressed(boxes: Tensor, threshold: Tensor) -> Tensor:
    """The places of those boxes, which are in order, that no earlier kept one overlaps too much."""
    known, count = threshold.known, boxes.dims[0]
    if known is not None:
        return t.emit(INT64, [SOME], paddle.vision.ops.nms, boxes, float(known))
    # Paddle's kernel takes only a threshold that is known now.
    low, high = t.split(boxes, 1, [2, 2])
    areas, places = t.product(high - low, [1]), t.along(t.arange(count), 0, 2)

    def suppress(step: Size, state: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        own_low, own_high, area, is_kept = (
            t.narrow(it, 0, step, 1) for it in (low, high, areas, *state)
        )
        shared = t.product(t.maximum(t.minimum(high, own_high) - t.maximum(low, own_low), 0), [1])
        overlaps = shared / (areas + area - shared) > threshold
        return [state[0] & ~(is_kept & overlaps & (places > step))], []

    (is_kept,), _ = t.repeat(count, [t.full([count, 1], True, BOOL)], suppress)
    return t.true_places(is_kept)


def _by_image(
    kernel: Callable[..., Any],
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    area: Sequence[int],
    **settings: Any,
) -> Tensor:
    """Paddle's kernels take the boxes in the order of their images, and at least one."""
    count = boxes.dims[0]
    boxes, images = t.pad(boxes, 0, 0, 1), t.pad(images, 0, 0, 1)
    order = t.top_places(images, count + 1, largest=False)
    counts = t.total(t.cast(t.along(t.arange(x.dims[0]), 0, 2).equals(images), INT32), [1])
    dims = [count + 1, x.dims[1], *area]
    pooled = t.emit(
        x.dtype, dims, _pooled, kernel, x, t.take(boxes, order), t.flatten(counts), area, **settings
    )
    return t.take(pooled, t.narrow(t.inverse_order(order), 0, 0, count))


def _pooled(kernel: Any, x: Any, boxes: Any, counts: Any, area: list[int], **settings: Any) -> Any:
    return kernel(x, boxes, counts, tuple(area), **settings)


@op("MaxRoiPool")
def max_roi_pool(
    x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float
) -> Tensor:
    images, boxes = t.split(rois, 1, [1, 4])
    images = t.cast(t.flatten(images), INT64)
    return _by_image(
        paddle.vision.ops.roi_pool, x, boxes, images, pooled_shape, spatial_scale=spatial_scale
    )


@op("RoiAlign")
def roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    *,
    mode: Literal["avg", "max"],
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: Literal[
        "half_pixel", "output_half_pixel"
    ] = "output_half_pixel",
) -> Tensor:
    area, aligned = [output_height, output_width], coordinate_transformation_mode == "half_pixel"
    if mode == "avg":
        settings = {
            "spatial_scale": spatial_scale,
            "sampling_ratio": sampling_ratio,
            "aligned": aligned,
        }
        return _by_image(paddle.vision.ops.roi_align, x, boxes, images, area, **settings)

    def one_box(step: Size, _: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        box = t.select(boxes, 0, step) * spatial_scale - (0.5 if aligned else 0)
        left, top, right, bottom = t.unstack(box, 0, 4)
        terms = t.select(x, 0, t.as_size(t.select(images, 0, step)))
        for axis, start, end in ((2, left, right), (1, top, bottom)):
            span = end - start if aligned else t.maximum(end - start, 1)
            places, weights = _bin_taps(
                start, span, area[axis - 1], sampling_ratio, x.dims[axis + 1]
            )
            weighted = t.take(terms, places, axis) * t.along(weights, axis, 4)
            terms = t.squeeze(t.greatest(weighted, [axis + 1]), axis + 1)
        return [], [terms]

    return t.repeat(boxes.dims[0], [], one_box)[1][0]


def _bin_taps(start: Tensor, span: Tensor, bins: int, samples: Size, length: Size) -> list[Tensor]:
    """For each bin, the pixels on either side of each of its samples, and their weights."""
    width = span / bins
    samples = samples or sizes.most(t.as_size(t.cast(t.ceil(width), INT64)), 1)
    within = (t.as_type_of(t.arange(samples), span) + 0.5) * width / samples
    points = start + t.along(t.as_type_of(t.arange(bins), span), 0, 2) * width + within
    counts = t.as_type_of((points >= -1) & (points <= length), span)
    points = t.clamp(points, 0, length - 1)
    low, share = t.cast(t.floor(points), INT64), points - t.floor(points)
    pixels, weights = [low, t.minimum(low + 1, length - 1)], [(1 - share) * counts, share * counts]
    return [t.concat(pixels, 1), t.concat(weights, 1)]
