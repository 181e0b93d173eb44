"""The inputs that several models share."""

from __future__ import annotations

from benchmarks.verdicts.domain import Domain, Floats, Ids, Mask, Shape, between

FEW = 16
"""Inputs for a heavy model with one dim: its bounds, and then each kind of unusual values."""
SOME = 24
"""The same for a heavy model with several dims, which has more bounds."""
WIDTH = 16
"""Of the vectors in a sequence."""
FEATURES = 64
VOCABULARY = 200
TEN_SECONDS = 160_000
LONG_TEXT = 2048
SHORT_TEXT = 256

_PAIR = between(1, 2)


def batched(*shape: int, bounds: tuple[float, float] | None = None) -> Domain:
    """One or two large items of a fixed shape, so that every input is of the real size."""
    return Domain({"x": Floats(("batch", *shape), bounds)}, {"batch": _PAIR}, FEW)


def rows(**inputs: Floats | Ids) -> Domain:
    """Small items, cheap enough for the plugin's own budget."""
    return Domain(inputs, {"batch": between(1, 32)})


def photos(low: int, high: int, step: int = 1) -> Domain:
    dims = {"height": between(low, high, step), "width": between(low, high, step)}
    return Domain({"x": Floats((1, 3, "height", "width"))}, dims, SOME)


def sequences(longest: int) -> Domain:
    dims = {"batch": _PAIR, "seq": between(1, longest)}
    return Domain({"x": Floats(("batch", "seq", WIDTH))}, dims, SOME)


def padded_text(longest: int) -> Domain:
    shape: Shape = ("batch", "seq")
    inputs = {"ids": Ids(shape, VOCABULARY), "mask": Mask(shape)}
    return Domain(inputs, {"batch": _PAIR, "seq": between(1, longest)}, SOME)


def prompt(longest: int) -> Domain:
    return Domain({"ids": Ids((1, "seq"), VOCABULARY)}, {"seq": between(1, longest)}, FEW)


VECTOR = Floats(("batch", FEATURES))
ROWS = rows(x=VECTOR)
ROW_PAIRS = rows(a=VECTOR, b=VECTOR)
PHOTO = batched(3, 224, 224)
UNIT_PHOTO = batched(3, 224, 224, bounds=(0, 1))
BYTE_PHOTO = batched(3, 224, 224, bounds=(0, 255))
LARGE_PHOTO = Domain({"x": Floats((1, 3, 480, 640))}, examples=FEW)
ANY_PHOTO = photos(32, 256)
ALIGNED_PHOTO = photos(32, 256, step=32)
FEATURE_MAP = batched(8, 56, 56)
CLIP = batched(2, 8, 56, 56)
AUDIO = batched(1, TEN_SECONDS)
ANY_AUDIO = Domain(
    {"x": Floats((1, 1, "samples"), (-1, 1))}, {"samples": between(1600, TEN_SECONDS)}, SOME
)
MEL_FRAMES = Domain({"x": Floats((1, 80, "frames"))}, {"frames": between(16, 1000)}, SOME)
SEQUENCE = sequences(LONG_TEXT)
