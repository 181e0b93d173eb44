"""Check that a PyTorch model gives the same outputs in ONNX Runtime and Paddle, at every size."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_convert.core.errors import ConversionFailure, UsageError
    from pytest_convert.core.known import KnownFailure
    from pytest_convert.core.results import Outcome, Result, Stage, Status, Tool
    from pytest_convert.spec import Dim, Input
    from pytest_convert.spec.zoo import ZooModel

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
    for module in (
        ("core.results", "core.errors", "core.known", "spec", "spec.zoo") if name in __all__ else ()
    ):
        if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
