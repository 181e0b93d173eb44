"""Check that a PyTorch model gives the same outputs in the runtimes it ships on, at every size."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_convert.core.errors import ConversionFailure, UsageError
    from pytest_convert.core.known import KnownFailure
    from pytest_convert.core.results import Outcome, Result, Stage, Status, Tool
    from pytest_convert.spec import Dim, Input
    from pytest_convert.spec.criteria import SNR, Cosine, TopK, Unordered
    from pytest_convert.spec.fixture_types import ConvertExports, ConvertOnnx, ConvertRoundtrip
    from pytest_convert.spec.zoo import ZooModel

__all__ = [
    "SNR",
    "ConversionFailure",
    "ConvertExports",
    "ConvertOnnx",
    "ConvertRoundtrip",
    "Cosine",
    "Dim",
    "Input",
    "KnownFailure",
    "Outcome",
    "Result",
    "Stage",
    "Status",
    "Tool",
    "TopK",
    "Unordered",
    "UsageError",
    "ZooModel",
]


_HOMES = (
    *("core.results", "core.errors", "core.known"),
    *("spec", "spec.criteria", "spec.zoo", "spec.fixture_types"),
)


def __getattr__(name: str) -> object:
    """Every pytest run imports this package, so its names are loaded on first use."""
    if name in __all__:
        for home in _HOMES:
            if found := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
