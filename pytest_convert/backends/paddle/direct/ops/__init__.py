"""One function for each of ONNX's ops, by family. `registry` says how they are called.

An op that has none here, and that ONNX defines by simpler ones, is converted by that definition.
"""

from pytest_convert.backends.paddle.direct.ops import (  # noqa: F401
    activations,
    arithmetic,
    control_flow,
    convolution,
    detection,
    gather,
    linear_algebra,
    ngrams,
    normalization,
    padding,
    pooling,
    quantization,
    random,
    ranking,
    recurrent,
    reductions,
    resize,
    sampling,
    scatter,
    sequence_ops,
    shapes,
    signal,
    slicing,
)
from pytest_convert.backends.paddle.direct.registry import LOWERINGS

__all__ = ["LOWERINGS"]
