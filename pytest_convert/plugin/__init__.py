"""All that imports pytest. Loading it imports no framework and starts no process."""

from __future__ import annotations

import pytest

from pytest_convert.plugin import hooks, markers
from pytest_convert.plugin.fixtures import (
    convert_device,
    convert_exporter,
    convert_onnx,
    convert_opset,
    convert_roundtrip,
    pytest_runtest_protocol,
    zoo_model,
)
from pytest_convert.plugin.ledger import pytest_runtest_makereport
from pytest_convert.plugin.markers import pytest_generate_tests
from pytest_convert.plugin.options import pytest_addoption, pytest_load_initial_conftests
from pytest_convert.plugin.reporter import Reporter
from pytest_convert.plugin.run import RUN, Run, usage_errors

__all__ = [
    "convert_device",
    "convert_exporter",
    "convert_onnx",
    "convert_opset",
    "convert_roundtrip",
    "pytest_addoption",
    "pytest_configure",
    "pytest_generate_tests",
    "pytest_load_initial_conftests",
    "pytest_runtest_makereport",
    "pytest_runtest_protocol",
    "zoo_model",
]


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)


def pytest_configure(config: pytest.Config) -> None:
    markers.register(config)
    with usage_errors():
        run = config.stash[RUN] = Run(config)
    config.add_cleanup(run.close)
    config.pluginmanager.register(run, "convert-run")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Reporter(run), "convert-reporter")
