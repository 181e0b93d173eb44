"""A report or a baseline replaces only an earlier one of its kind."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_convert.cli import main
from tests.conftest import ORT

pytestmark = pytest.mark.usefixtures("warm_workers")
STORED = Path(__file__).with_name("stored")
COMMAND = [sys.executable, "-c", "import sys, pytest_convert.cli as c; sys.exit(c.main())"]
USAGE_ERROR = pytest.ExitCode.USAGE_ERROR


@pytest.fixture
def files(project):
    """A project with one file of each kind. Its test shows whether the run was started."""
    project.pytester.makepyfile(test_it="def test_it(): open('started', 'w').close()")
    shutil.copy(STORED / "baseline-1.json", "baseline.json")
    shutil.copy(STORED / "report-1.json", "run.json")
    Path("empty-run.json").write_text(
        json.dumps({"format": 1, "seed": 0, "versions": {}, "exit_status": 5, "cells": []})
    )
    Path("package.json").write_text('{"name": "my app", "format": 1, "cells": []}')
    Path("index.html").write_text("<!doctype html><title>Conversions</title>")
    Path("notes.md").write_text("| test | owner |\n| --- | --- |\n| a | me |\n\n- ask\n")
    assert main(["report", "run.json", "-o", "page.html"]) == 0
    assert main(["report", "run.json", "-o", "table.md"]) == 0
    Path("guide.md").write_text(Path("table.md").read_text() + "\nMy own words.\n")
    Path("link.json").symlink_to("baseline.json")
    os.link("baseline.json", "hard.json")
    return project.pytester


def spared(option, *names):
    return [(option, name) for name in names]


@pytest.mark.parametrize(
    ("option", "name"),
    [
        *spared("json", "baseline.json", "link.json", "hard.json", "package.json", "page.html"),
        *spared("json", "test_it.py", "missing/../baseline.json"),
        *spared("html", "baseline.json", "run.json", "index.html"),
    ],
)
def test_a_report_option_refuses_another_file_before_the_run(files, option, name):
    before = Path(name).resolve().read_bytes()
    assert files.runpytest_inprocess(f"--convert-{option}={name}").ret == USAGE_ERROR
    assert Path(name).resolve().read_bytes() == before
    assert not Path("started").exists()


@pytest.mark.parametrize(
    "name", ["run.json", "empty-run.json", "package.json", "page.html", "missing/../notes.md"]
)
def test_an_update_refuses_what_is_no_baseline(files, name):
    before = Path(name).resolve().read_bytes()
    run = files.runpytest_inprocess(f"--convert-baseline={name}", "--convert-update-baseline")
    assert run.ret == USAGE_ERROR
    assert Path(name).resolve().read_bytes() == before


@pytest.mark.parametrize("pair", [("baseline", "json"), ("baseline", "html"), ("json", "html")])
@pytest.mark.parametrize("spelling", ["new", "./sub/../new", "alias"])
def test_two_options_cannot_share_a_new_file(files, pair, spelling):
    Path("alias").symlink_to("new")
    options = [f"--convert-{pair[0]}=new", f"--convert-{pair[1]}={spelling}"]
    run = files.runpytest_inprocess(*options, "--convert-update-baseline")
    run.stderr.fnmatch_lines(["*both name*"])
    assert not Path("new").exists()


def test_a_report_does_not_overwrite_the_runs_baseline(project):
    project.write("def test_it(convert_roundtrip): convert_roundtrip(Good(), **X)")
    project.run(ORT, "--convert-baseline=b.json", "--convert-update-baseline")
    before = Path("b.json").read_text()
    assert project.run(ORT, "--convert-baseline=b.json", "--convert-json=b.json").ret == USAGE_ERROR
    assert project.run(ORT, "--convert-json=b.json").ret == USAGE_ERROR
    assert Path("b.json").read_text() == before


@pytest.mark.parametrize("option", ["json", "html"])
def test_a_file_saved_during_the_run_stays(files, option):
    files.makepyfile(test_it="import pathlib\ndef test_it(): pathlib.Path('out').write_text('me')")
    assert files.runpytest_inprocess(f"--convert-{option}=out").ret == USAGE_ERROR
    assert Path("out").read_text() == "me"


@pytest.mark.parametrize(
    "name", ["run.json", "baseline.json", "link.json", "index.html", "notes.md", "guide.md"]
)
def test_the_report_command_replaces_no_other_file(files, name, capsys):
    before = Path(name).read_bytes()
    assert main(["report", "run.json", "-o", name]) == 2
    assert "is left as it is" in capsys.readouterr().err
    assert Path(name).read_bytes() == before


def test_an_empty_file_and_an_earlier_report_are_replaced(files):
    for name in ("made-by-mktemp", "also-empty"):
        Path(name).touch()
    Path("latest.json").symlink_to("run.json")
    for report, page in (("made-by-mktemp", "also-empty"), ("latest.json", "page.html")):
        assert (
            files.runpytest_inprocess(f"--convert-json={report}", f"--convert-html={page}").ret == 0
        )
        assert json.loads(Path(report).read_text())["cells"] == []
        assert "test_good" not in Path(page).read_text()
        assert "Conversions" in Path(page).read_text()
    assert Path("latest.json").is_symlink()
    for _ in range(2):
        assert main(["report", "empty-run.json", "run.json", "-o", "table.md"]) == 0
    assert "test_good" not in Path("table.md").read_text()


@pytest.mark.parametrize(
    "redirect", ["/dev/stdout | cat >> log", "/dev/stdout >> log", "/dev/fd/3 3>> log"]
)
def test_an_open_stream_is_added_to(files, redirect):
    Path("log").write_text("before\n")
    subprocess.run(["sh", "-c", f'"$@" report run.json -o {redirect}', "sh", *COMMAND], check=True)
    assert Path("log").read_text() == "before\n" + Path("table.md").read_text()


def test_a_run_writes_its_report_to_standard_output(files):
    run = files.runpytest_subprocess("--convert-json=/dev/stdout", "--convert-html=/dev/null")
    run.stdout.fnmatch_lines(["*test session starts*", '*"exit_status": 0*', "*1 passed*"])
