"""The fixtures. Each imports what does its work only when a test asks for it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_convert.plugin.caller import Caller
    from pytest_convert.spec.fixture_types import ConvertExports, ConvertOnnx, ConvertRoundtrip
    from pytest_convert.spec.zoo import ZooModel


def _value(request: pytest.FixtureRequest, fixture: str) -> Any:
    __tracebackhide__ = True
    if hasattr(request, "param"):
        return request.param
    from pytest_convert.plugin import cells

    return cells.value_of(request, fixture)


@pytest.fixture
def convert_opset(request: pytest.FixtureRequest) -> int:
    """The opset that this cell exports at."""
    return int(_value(request, "convert_opset"))


@pytest.fixture
def convert_device(request: pytest.FixtureRequest) -> str:
    """The device that this cell's targets run on: cpu or cuda."""
    return str(_value(request, "convert_device"))


@pytest.fixture
def convert_exporter(request: pytest.FixtureRequest) -> str:
    """The exporter that this cell asks for: legacy or dynamo."""
    return str(_value(request, "convert_exporter"))


@pytest.fixture
def zoo_model(request: pytest.FixtureRequest) -> ZooModel:
    """Each model that the convert_zoo marker names; on the GPU in a CUDA cell, if torch can."""
    import torch

    from pytest_convert.plugin.ledger import parameters
    from pytest_convert.plugin.run import RUN

    cuda = parameters(request.node).get("convert_device") == "cuda" and torch.cuda.is_available()
    model: ZooModel = _value(request, "zoo_model")
    return replace(model, device=request.config.stash[RUN].torch_gpu if cuda else "cpu")


@pytest.fixture
def convert_roundtrip(
    request: pytest.FixtureRequest, convert_exporter: str, convert_opset: int, convert_device: str
) -> ConvertRoundtrip:
    """Export a module, and check each target against it at generated sizes."""
    values = {
        "convert_exporter": convert_exporter,
        "convert_opset": convert_opset,
        "convert_device": convert_device,
    }
    return _caller(request, values).convert_roundtrip


@pytest.fixture
def convert_onnx(request: pytest.FixtureRequest, convert_device: str) -> ConvertOnnx:
    """Check each target on an existing .onnx file, at generated sizes."""
    return _caller(request, {"convert_device": convert_device}).convert_onnx


@pytest.fixture
def convert_exports(request: pytest.FixtureRequest, convert_device: str) -> ConvertExports:
    """Run an export script, and check each file that it writes against its module."""
    return _caller(request, {"convert_device": convert_device}).convert_exports


def _caller(request: pytest.FixtureRequest, values: Mapping[str, Any]) -> Caller:
    """`values` are those of the fixtures that say where the check runs."""
    from pytest_convert.plugin import cells
    from pytest_convert.plugin.caller import Caller

    cells.enrol(request, request.fixturename or "")
    caller = Caller(request.node, list(cells.places(request.node, values)))
    request.addfinalizer(caller.close)
    return caller
