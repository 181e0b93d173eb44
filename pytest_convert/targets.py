"""The runtimes that are checked against the reference."""

from pytest_convert.backends.onnxruntime.target import OnnxRuntime
from pytest_convert.backends.paddle.dygraph import PaddleDygraph
from pytest_convert.backends.paddle.inference import Paddle
from pytest_convert.backends.paddle.lite import PaddleLite
from pytest_convert.backends.paddle.pytorch2paddle import PyTorch2Paddle
from pytest_convert.backends.target import Artifact, Target

__all__ = ["BUILT_IN", "Artifact", "Target"]

BUILT_IN: dict[str, type[Target]] = {
    target.name: target
    for target in (OnnxRuntime, Paddle, PaddleDygraph, PaddleLite, PyTorch2Paddle)
}
