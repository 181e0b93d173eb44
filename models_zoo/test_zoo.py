"""Each zoo model twice: with the repairs that it names, and on the toolchain as it comes."""

from __future__ import annotations

from collections.abc import Callable

import pytest
import torch

from pytest_convert import Result, ZooModel

Roundtrip = Callable[..., Result]


@pytest.mark.convert_zoo
def test_repaired(convert_roundtrip: Roundtrip, zoo_model: ZooModel) -> None:
    convert_roundtrip(zoo_model)


@pytest.mark.convert_zoo
def test_stock(
    convert_roundtrip: Roundtrip, zoo_model: ZooModel, request: pytest.FixtureRequest
) -> None:
    """Strict, so that the day upstream fixes a fault, this says that its repair can go."""
    for failure in zoo_model.stock_failures:
        request.applymarker(pytest.mark.convert_xfail(**vars(failure)))
    convert_roundtrip(zoo_model, repairs=[])


@pytest.mark.convert_zoo("carn")
@pytest.mark.convert_opsets(10)
def test_carn_as_its_user_exported_it(convert_roundtrip: Roundtrip, zoo_model: ZooModel) -> None:
    convert_roundtrip(
        zoo_model.model,
        args=(torch.rand(1, 3, 256, 256, device=zoo_model.device), 2),
        input_names=["input"],
        output_names=["output"],
        export={"keep_initializers_as_inputs": True},
        examples=2,
    )
