"""What a release wrote for the tests in `stored/` opens whole. It is never written again."""

import json
import shutil
from pathlib import Path

from pytest_convert.cli import main
from tests.conftest import ORT

STORED = Path(__file__).with_name("stored")


def test_a_baseline_of_format_1(project):
    shutil.copy(STORED / "suite.py", project.path / "test_it.py")
    project.run(
        ORT, f"--convert-baseline={STORED / 'baseline-1.json'}", "--rootdir=."
    ).assert_outcomes(passed=1, xfailed=1)
    assert (project.report["gate"]["compared"], project.report["gate"]["changes"]) == (2, [])


def test_an_update_keeps_all_of_format_1_and_completes_it(project):
    shutil.copy(STORED / "suite.py", project.path / "test_it.py")
    path = Path(shutil.copy(STORED / "baseline-1.json", project.path))
    gate = ORT, f"--convert-baseline={path}", "--rootdir=."
    old = json.loads(path.read_text())
    project.run(*gate).stdout.fnmatch_lines(["To also gate each failure's extent*"])
    assert project.run(*gate, "--convert-update-baseline").ret == 0
    new = json.loads(path.read_text())
    assert new["format"] == 2
    for before, after in zip(old["cells"], new["cells"], strict=True):
        assert (
            before.pop("targets")["onnxruntime"].items() <= after["targets"]["onnxruntime"].items()
        )
        assert before.items() <= after.items()
    assert project.run(*gate).ret == 0
    assert project.report["gate"]["incomplete"] == 0


def test_a_partial_update_keeps_the_other_cells_of_format_1(project):
    shutil.copy(STORED / "suite.py", project.path / "test_it.py")
    path = Path(shutil.copy(STORED / "baseline-1.json", project.path))
    gate = ORT, f"--convert-baseline={path}", "--rootdir=."
    assert project.run(*gate, "-k", "good", "--convert-update-baseline").ret == 0
    project.run(*gate).assert_outcomes(passed=1, xfailed=1)
    assert project.report["gate"]["changes"] == []
    assert project.report["gate"]["incomplete"] == 1


def test_a_report_of_format_1(capsys):
    assert main(["report", str(STORED / "report-1.json"), "--format=html", "--check"]) == 0
    page = capsys.readouterr().out
    assert "1 passed" in page
    assert "1 xfailed" in page
    assert page.count("<svg") == 4


def test_a_test_with_named_repairs_and_its_baseline_pass_unchanged(project):
    shutil.copy(STORED / "repaired.py", project.path / "test_it.py")
    gate = f"--convert-baseline={STORED / 'baseline-1-repaired.json'}"
    project.run(gate, "--rootdir=.").assert_outcomes(passed=3)
    assert project.report["gate"]["compared"] == 3
    assert project.report["gate"]["changes"] == []
