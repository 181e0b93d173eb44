"""Imports run one way, and the plugin costs nothing until it is used."""

import subprocess
import sys

import pytest


def test_loading_the_plugin_imports_no_framework():
    program = "import sys, pytest_convert.plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"torch", "onnx", "onnx_ir", "paddle", "numpy", "hypothesis"}.isdisjoint(loaded)
    assert "pytest_convert.plugin.run" not in loaded


@pytest.mark.parametrize(
    "selection", [["test_plain.py"], ["-k", "plain"], ["test_mixed.py::test_plain"]], ids=str
)
def test_a_run_that_does_not_convert_starts_no_process(pytester, monkeypatch, selection):
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.fail("a process"))
    plain = "def test_plain(): pass"
    pytester.makepyfile(test_plain=plain, test_mixed=f"{plain}\ndef test_it(convert_onnx): pass")
    assert pytester.runpytest_inprocess(*selection).ret == pytest.ExitCode.OK
