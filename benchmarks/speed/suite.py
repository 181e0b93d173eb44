"""The cells as a user of the plugin writes them."""

import os

import pytest

from benchmarks.speed.models import WORKLOADS
from pytest_convert import Input

CELLS = [
    pytest.param(name, copy, marks=pytest.mark.convert_opsets(*workload.opsets))
    for name, workload in WORKLOADS.items()
    for copy in range(int(os.environ.get("SPEED_COPIES", "1")))
]


@pytest.mark.parametrize(("name", "copy"), CELLS)
def test_cell(convert_roundtrip, name, copy):
    workload = WORKLOADS[name]
    ids = Input(workload.shape, "int64", 0, workload.vocabulary - 1)
    inputs = {"x": ids if workload.vocabulary else workload.shape}
    convert_roundtrip(workload.build(), inputs=inputs, dims=workload.dims, name=name)
