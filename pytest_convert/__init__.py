"""Check that a PyTorch model gives the same outputs in ONNX Runtime and Paddle, at every size."""

from pytest_convert.errors import ConversionFailure, UsageError
from pytest_convert.known import KnownFailure
from pytest_convert.results import Outcome, Result, Stage, Status, Tool
from pytest_convert.spec import Dim, Input
from pytest_convert.zoo import ZooModel

__all__ = [
    "ConversionFailure",
    "Dim",
    "Input",
    "KnownFailure",
    "Outcome",
    "Result",
    "Stage",
    "Status",
    "Tool",
    "UsageError",
    "ZooModel",
]
