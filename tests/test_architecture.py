"""The rules of the layout that import-linter cannot hold, and that an unused plugin is free."""

import ast
import dataclasses
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

import pytest_convert
from pytest_convert.spec.arguments import FileArguments, ModuleArguments

PACKAGE = Path(pytest_convert.__file__).parent
SOURCES = {str(p.relative_to(PACKAGE)): p.read_text() for p in sorted(PACKAGE.rglob("*.py"))}


def test_no_modules_import_each_other_in_a_circle():
    """Unlike import-linter's contract, this counts a package's `__init__.py` as a module."""
    graph = grimp.build_graph("pytest_convert", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(SOURCES)


@pytest.mark.parametrize(
    ("folder", "defaults"),
    [
        ("paddle", {"core/config.py", "cli/files.py"}),
        ("openvino", {"backends/onnxruntime/target.py"}),  # A build of ONNX Runtime has its name.
        ("java", set()),
    ],
)
def test_only_its_own_folder_names_a_backend(folder, defaults):
    naming = {
        name: re.findall(rf"(?i){folder}(?!script)", source)
        for name, source in SOURCES.items()
        if not name.startswith(f"backends/{folder}/")
    }
    once = dict.fromkeys(["backends/registry.py", *defaults], 1)
    assert {name: len(found) for name, found in naming.items() if found} == once


def test_one_file_uses_the_private_attributes_of_pytest():
    def uses_private(source):
        return any(
            isinstance(node, ast.Attribute)
            and re.match("_[a-z]", node.attr)
            and ast.unparse(node.value) != "self"
            for node in ast.walk(ast.parse(source))
        )

    plugin = {name: source for name, source in SOURCES.items() if name.startswith("plugin/")}
    assert [name for name in plugin if uses_private(plugin[name])] == ["plugin/internals.py"]


@pytest.mark.parametrize(
    ("fixture", "first", "arguments"),
    [("convert_roundtrip", "model", ModuleArguments), ("convert_onnx", "path", FileArguments)],
)
def test_a_fixture_shows_each_of_its_arguments(project, fixture, first, arguments):
    project.write(
        f"""
        import inspect
        def test_it({fixture}): print("shown:", *inspect.signature({fixture}).parameters)
        """
    )
    printed = project.run("-s", "--convert-targets=onnxruntime").stdout.str()
    shown = re.search("shown: (.*)", printed)[1].split()
    assert shown[0] == first
    assert set(shown[1:]) - {"f", "options"} == {
        field.name for field in dataclasses.fields(arguments)
    }


def test_loading_the_plugin_imports_no_framework():
    program = "import sys, pytest_convert.plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"torch", "onnx", "onnx_ir", "paddle", "numpy", "hypothesis"}.isdisjoint(loaded)
    assert "pytest_convert.plugin.run" not in loaded


def test_merging_reports_needs_no_framework():
    """The gate's last job installs none."""
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['numpy', 'onnx', 'onnx_ir', 'torch']));"
        "from pytest_convert.cli import main; sys.exit(main(sys.argv[1:]))"
    )
    report = Path(__file__).with_name("stored") / "report-1.json"
    command = [sys.executable, "-c", program, "report", report, "--format=html"]
    assert b"<title>Conversions" in subprocess.check_output(command)


@pytest.mark.parametrize(
    "selection", [["test_plain.py"], ["-k", "plain"], ["test_mixed.py::test_plain"]], ids=str
)
def test_a_run_that_does_not_convert_starts_no_process(pytester, monkeypatch, selection):
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.fail("a process"))
    plain = "def test_plain(): pass"
    pytester.makepyfile(test_plain=plain, test_mixed=f"{plain}\ndef test_it(convert_onnx): pass")
    assert pytester.runpytest_inprocess(*selection).ret == pytest.ExitCode.OK
