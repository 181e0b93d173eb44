"""Imports run one way, and the plugin costs nothing until it is used."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import pytest_convert

PACKAGE = Path(pytest_convert.__file__).parent
FILES = sorted(str(path.relative_to(PACKAGE)) for path in PACKAGE.rglob("*.py"))
ONLY_IN = {
    "pytest": ("plugin/",),
    "hypothesis": ("search/draws.py",),
    "paddle": ("remote/", "repairs/mapper.py", "diagnose/reproduce.py"),
    "onnxruntime": ("remote/", "diagnose/reproduce.py"),
    "x2paddle": ("remote/", "repairs/", "diagnose/reproduce.py"),
    "pytest_convert.plugin": ("plugin/",),
    "pytest_convert.remote": ("remote/", "targets/paddle_dygraph.py"),
    "pytest_convert.roundtrip": ("plugin/", "cli/"),
    "pytest_convert.reports": ("reports/", "roundtrip.py", "gate/", "plugin/", "cli/"),
    "pytest_convert.diagnose": ("diagnose/", "gate/", "outcome.py", "roundtrip.py"),
    "pytest_convert.search": (
        "search/",
        "diagnose/",
        "gate/",
        "outcome.py",
        "keep.py",
        "ladder.py",
        "roundtrip.py",
    ),
    "models_zoo": (),
}


def test_imports_run_one_way():
    wrong = []
    for file in FILES:
        for node in ast.walk(ast.parse((PACKAGE / file).read_text())):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                wrong += [
                    (file, module)
                    for alias in node.names
                    for module, places in ONLY_IN.items()
                    if f"{prefix}{alias.name}.".startswith(f"{module}.")
                    and not file.startswith(places)
                ]
    assert wrong == []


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
