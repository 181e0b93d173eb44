"""The repairs: the shim that lets X2Paddle start, its faults, their one cure, and the settings."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_convert.backends.paddle.repairs import faults, optimizer
from pytest_convert.backends.repair import Repair

ONNX_API = Repair(
    "onnx-api",
    "X2Paddle imports `onnx.mapping`, gone since onnx 1.19, and reads `onnx.version` unimported.",
    applies=lambda model: True,
    default=True,
)
DIRECT = Repair(
    faults.DIRECT,
    "Any fault of X2Paddle's, named here or not.",
    applies=lambda model: True,
    converter=faults.DIRECT,
)
REPAIRS: Mapping[str, Repair] = {
    repair.name: repair for repair in (ONNX_API, *faults.CATALOGUE, DIRECT, *optimizer.SETTINGS)
}
