"""All that imports pytest. The rest of the plugin loads only when an option or a test needs it."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_convert.plugin import flags, hooks
from pytest_convert.plugin.fixtures import (
    convert_device,
    convert_exporter,
    convert_exports,
    convert_onnx,
    convert_opset,
    convert_roundtrip,
    zoo_model,
)
from pytest_convert.plugin.flags import pytest_addoption, pytest_load_initial_conftests

if TYPE_CHECKING:
    from pytest_convert.plugin.run import Run

__all__ = [
    "convert_device",
    "convert_exporter",
    "convert_exports",
    "convert_onnx",
    "convert_opset",
    "convert_roundtrip",
    "pytest_addoption",
    "pytest_load_initial_conftests",
    "zoo_model",
]


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)


def pytest_configure(config: pytest.Config) -> None:
    for line in flags.MARKERS:
        config.addinivalue_line("markers", line)
    # Taken while pytest is not capturing, so that it still reaches the terminal when it is.
    terminal = config.stash[flags.TERMINAL] = os.dup(2)
    config.add_cleanup(lambda: os.close(terminal))
    # xdist's controller collects nothing, so it cannot wait to see whether a test converts.
    if (
        flags.any_given(config)
        or config.getoption("dist", "no") != "no"
        or hasattr(config, "workerinput")
    ):
        _activate(config)


def _activate(config: pytest.Config) -> Run:
    from pytest_convert.plugin.activation import activate

    return activate(config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, object, object]:
    """The workers import their libraries while the test module imports torch."""
    if not isinstance(collector, pytest.Module) or not _has_converting_test(collector.path):
        return (yield)
    from pytest_convert.core import imports

    run = _activate(collector.config)
    if not run.filtered and not any("::" in arg for arg in collector.config.args):
        run.start_workers()  # Otherwise that waits until a test that converts is selected.
    with imports.uncollected():
        return (yield)


def _has_converting_test(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return bool(
            re.search(rb"def test\w*\([^)]*\bconvert_(roundtrip|onnx|exports)\b", path.read_bytes())
        )
    return False


def pytest_itemcollected(item: pytest.Item) -> None:
    """A unittest method never comes to `pytest_generate_tests`."""
    if not set(__all__).isdisjoint(getattr(item, "fixturenames", ())):
        _activate(item.config)


@pytest.hookimpl(trylast=True)  # Last, so that each id ends with the opset and the device.
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if not set(__all__).isdisjoint(metafunc.fixturenames):
        from pytest_convert.plugin import markers

        _activate(metafunc.config)
        markers.parametrize(metafunc)
