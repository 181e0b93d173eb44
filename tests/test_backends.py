"""What a third party's backend gets, through the entry point and through the hook."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_convert.cli import main
from tests.test_onnx_files import write

EXAMPLES = Path(__file__).parents[1] / "docs/examples"
TEST = "def test_it(convert_roundtrip): convert_roundtrip(Good(), **X)"
CONFTEST = """
import json, os, shutil
from pathlib import Path
from pytest_convert.targets import Note, NoteKind, Repair, Target

def convert(path, folder, ranges, device, settings):
    with open(Path(__file__).with_name("calls"), "a") as calls:
        print(json.dumps([os.getpid(), ranges, device, settings]), file=calls)
    {converting}
    return shutil.copy(path, folder + "/made.onnx")

class Model:
    used = {{"mode": "fast"}}
    def __init__(self, path, device, settings):
        from onnx.reference import ReferenceEvaluator
        self.model = ReferenceEvaluator(path)
        self.inputs, self.path, self.level = self.model.input_names, path, settings.get("level")
        self.ops = [node.op_type for node in self.model.proto_.graph.node]
    def run(self, feeds):
        {running}
        return self.model.run(None, feeds)

def add_identity(model):
    import onnx_ir as ir
    model.graph.append(ir.node("Identity", [model.graph.inputs[0]]))

class Mine(Target):
    name, title = "mine", "My runtime"
    converter, runtime = f"{{__file__}}:convert", f"{{__file__}}:Model"
    preload = ("onnx.reference",)
    packages = {packages}
    settings = {{"level": int}}
    {members}
    repairs = {{"identity": Repair("identity", "It needs one.", lambda model: True, add_identity)}}
    def notes(self, used):
        return [Note(f"it ran in mode {{used.get('mode')}}", NoteKind.CAVEAT)]

def pytest_convert_targets():
    return [Mine]
"""


@pytest.fixture(scope="session")
def built_example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    source = EXAMPLES / "ort-format"
    subprocess.run([*pip, "--no-build-isolation", "--target", folder, source], check=True)
    return folder


@pytest.fixture
def example(built_example, project, tmp_path, monkeypatch):
    """The documented package, installed where this test alone sees it."""
    site = shutil.copytree(built_example, tmp_path / "site")
    monkeypatch.syspath_prepend(site)
    return site / "ort_format_target"


@pytest.fixture
def hooked(project):
    def hooked(converting="", running="", packages=(), members="", test=TEST):
        source = CONFTEST.format(
            converting=converting, running=running, packages=packages, members=members
        )
        project.pytester.makeconftest(source)
        project.write(test)

    return hooked


def outcome(project, target="mine"):
    return project.report["cells"][0]["targets"][target]


def calls(project):
    return [json.loads(line) for line in (project.path / "calls").read_text().splitlines()]


def test_the_documented_package_is_found_and_its_version_recorded(project, example):
    project.write(TEST)
    gate = ["--convert-baseline=baseline.json", "--convert-update-baseline"]
    project.run("--convert-targets=ort-format", *gate).assert_outcomes(passed=1)
    assert project.report["versions"]["ort-format-target"] == "1.0"

    # A run without that target leaves its packages in the baseline.
    project.run("--convert-targets=onnxruntime", *gate).assert_outcomes(passed=1)
    assert project.report["gate"]["versions"] == {}
    assert "ort-format-target" in (project.path / "baseline.json").read_text()


def test_the_command_hands_over_what_the_documented_package_converts(project, example):
    model = str(write(project.path / "m.onnx"))
    assert main(["convert", model, "--targets=ort-format", "--examples=4", "-o", "out"]) == 0
    manifest = json.loads((project.path / "out/manifest.json").read_text())
    assert manifest["model"] == "model.ort"
    assert (project.path / "out/model.ort").exists()


def test_a_fault_in_the_documented_package_gets_a_reproducer(project, example):
    right = (example / "worker.py").read_text()
    wrong = right.replace("run(None, feeds)", "run(None, {k: 2 * v for k, v in feeds.items()})")
    (example / "worker.py").write_text(wrong)
    project.write(TEST)
    project.run("--convert-targets=ort-format", "--convert-keep=kept").assert_outcomes(failed=1)
    found = outcome(project, "ort-format")
    assert found["tool"] == "ort-format"
    assert found["node"]["op"] == "Tanh"

    script = Path(found["reproducer"], "reproduce.py")
    shown = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert shown.stderr.startswith("FAULT")
    script.with_name("runner.py").write_text(right)
    assert subprocess.run([sys.executable, script]).returncode == 0


def test_a_package_that_cannot_be_imported_stops_only_a_run_that_wants_it(project, example):
    (example / "__init__.py").write_text("import absent")
    project.write(TEST)
    project.run("--convert-targets=onnxruntime").assert_outcomes(passed=1)
    result = project.run("--convert-targets=ort-format")
    result.stderr.fnmatch_lines(["*cannot load target ort-format*No module named 'absent'"])


def test_a_converter_gets_the_ranges_in_a_worker_and_is_cached(project, hooked):
    hooked(
        test="""
        class Two(torch.nn.Module):
            def forward(self, x, mask): return x.tanh(), mask + 1
        def test_it(convert_roundtrip):
            inputs = {"x": ("n", 4), "mask": ("n+past", "past%3+1")}
            dims = {"n": (2, 6), "past": (3, 9)}
            convert_roundtrip(Two(), inputs, dims=dims, examples=4, settings={"mine": {"level": 2}})
        """
    )
    for _ in range(2):
        result = project.run("--convert-targets=mine")
        result.assert_outcomes(passed=1)
    ((pid, ranges, device, settings),) = calls(project)
    assert pid != os.getpid()
    assert ranges == {"x": [[2, 6], [4, 4]], "mask": [[5, 15], [1, 3]]}
    assert device == "cpu"
    assert settings == {"level": 2}
    assert outcome(project)["settings"] == {"level": 2, "mode": "fast"}
    result.stdout.fnmatch_lines(["*mine: it ran in mode fast"])

    with (project.path / "conftest.py").open("a") as conftest:
        conftest.write("\n# The converter's code has changed.")
    project.run("--convert-targets=mine")
    assert len(calls(project)) == 2


@pytest.mark.parametrize(
    ("converting", "kind", "cause"),
    [
        ("raise ValueError('no Tanh')", "raised", "ValueError: no Tanh"),
        ("os.abort()", "crashed", "SIGABRT"),
        ("return None", "gave up", "did not write"),
        ("return path", "gave up", "did not write"),
    ],
)
def test_a_converter_that_fails_is_a_result(project, hooked, converting, kind, cause):
    hooked(converting)
    project.run("--convert-targets=mine").assert_outcomes(failed=1)
    found = outcome(project)
    assert found["stage"] == "convert"
    assert found["tool"] == "mine"
    assert found["kind"] == kind
    assert cause in found["cause"]


def test_its_own_repairs_are_named_and_applied(project, hooked):
    hooked(running="assert 'Identity' in self.ops")
    project.run("--convert-targets=mine").assert_outcomes(failed=1)
    assert outcome(project)["fixed_by"] == ["identity"]
    project.run("--convert-targets=mine", "--convert-repairs=identity").assert_outcomes(passed=1)
    assert outcome(project)["repairs"] == ["identity"]


@pytest.mark.parametrize(
    ("converting", "file"),
    [
        ("import runpy; runpy.run_path(str(Path(__file__).with_name('helper.py')))", "helper.py"),
        ("import sys; sys.path.append(str(Path(__file__).parent)); import helper", "helper.py"),
        ("Path(__file__).with_name('table.txt').read_text()", "table.txt"),
    ],
    ids=["script", "module", "data"],
)
def test_a_file_that_the_converter_reads_is_part_of_its_key(project, hooked, converting, file):
    hooked(converting)
    counts = []
    for text in ("1", "1", "22", "22"):
        (project.path / file).write_text(text)
        project.run("--convert-targets=mine").assert_outcomes(passed=1)
        counts.append(len(calls(project)))
    assert counts == [1, 1, 2, 2]


def test_a_converter_that_starts_a_program_is_not_cached(project, hooked):
    hooked("os.system('true')")
    for _ in range(2):
        project.run("--convert-targets=mine").assert_outcomes(passed=1)
    assert len(calls(project)) == 2


def test_the_settings_of_a_cure_reach_the_converter(project, hooked):
    hooked(
        converting="Path(folder, 'level').write_text(str(settings.get('level')))",
        running="assert Path(self.path).with_name('level').read_text() == '0'",
        members="relaxations, optimizer = [{'level': 0}], 'my-optimizer'",
    )
    with (project.path / "conftest.py").open("a") as conftest:
        conftest.write("\nMine.repairs = {'low': Repair('low', '', bool, settings={'level': 0})}")
    project.run("--convert-targets=mine").assert_outcomes(failed=1)
    assert outcome(project)["tool"] == "my-optimizer"
    assert outcome(project)["fixed_by"] == ["low"]


def test_a_reproducer_shows_a_fault_that_only_a_stated_tolerance_does(project, hooked):
    hooked(
        running="feeds = {name: x * (1 + 2e-6) for name, x in feeds.items()}",
        test="def test_it(convert_roundtrip): convert_roundtrip(Good(), atol=3e-7, **X)",
    )
    project.run("--convert-targets=mine", "--convert-keep=kept").assert_outcomes(failed=1)
    folder = Path(outcome(project)["reproducer"])
    shown = subprocess.run([sys.executable, folder / "reproduce.py"], capture_output=True)
    assert shown.stderr.startswith(b"FAULT")
    assert json.loads((folder / "case.json").read_text())["settings"] == {}


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ("Mine.runtime += 'Typo'", "cannot load the target's*KeyError"),
        ("Mine.converter = 'absent.py:convert'", "cannot load the target's*absent.py"),
        ("Model.used = {'error': float('nan')}", "must be plain data"),
        ("Model.used = ['fast']", "its runtime's answer to `load`: used"),
        ("Mine.notes = lambda *_: ['text']", "`notes` must return a list of Notes"),
        ("Mine.prepare = lambda *_: 'model'", "`prepare` must return an Artifact"),
        ("Mine.command = lambda _: 'node worker.js'", "must return a list of words"),
    ],
)
def test_a_mistake_in_a_backend_is_a_usage_error(project, hooked, edit, said):
    hooked()
    with (project.path / "conftest.py").open("a") as conftest:
        conftest.write(f"\n{edit}")
    result = project.run("--convert-targets=mine")
    result.stdout.fnmatch_lines([f"*UsageError: *{said}*"])
    assert outcome(project)["stage"] is None


def test_the_command_takes_the_settings_that_it_advises(project, hooked, capsys):
    hooked(running="assert self.level == 0", members="relaxations = [{'level': 0}]")
    command = ["check", str(write(project.path / "m.onnx")), "--targets=mine", "--examples=4"]
    assert main(command) == 1
    (advised,) = re.findall(r"--settings='(.*)' passes", capsys.readouterr().out)
    assert main([*command, f"--settings={advised}"]) == 0


def test_a_missing_package_is_named(project, hooked):
    hooked(packages=("no-such-runtime",))
    project.run("--convert-targets=mine").stdout.fnmatch_lines(["*mine needs no-such-runtime in*"])


def test_the_command_knows_the_hook(project, hooked, capsys):
    hooked()
    model = str(write(project.path / "m.onnx"))
    assert main(["check", model, "--targets=mine", "--examples=4"]) == 0
    assert "mine passes" in capsys.readouterr().out


def test_the_command_runs_no_conftest_for_targets_that_it_knows(project):
    project.pytester.makeconftest("raise SystemExit('pytest_convert_targets')")
    model = str(write(project.path / "m.onnx"))
    assert main(["check", model, "--targets=onnxruntime", "--examples=2"]) == 0
