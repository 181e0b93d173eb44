"""Check that a PyTorch model gives the same outputs in ONNX Runtime and Paddle, at every size."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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


def __getattr__(name: str) -> object:
    """Every pytest run imports this package, so its names are loaded on first use."""
    for module in ("results", "errors", "known", "spec", "zoo") if name in __all__ else ():
        if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
