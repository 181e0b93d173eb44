"""Baselines and reports are read into dataclasses whole, or refused with the key that is wrong."""

import copy
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Placement
from pytest_convert.engine.gate.baseline import Baseline
from pytest_convert.reports import document, passes
from tests.test_cli_input import JUNK, REPORT, STORED, places

pytestmark = pytest.mark.usefixtures("warm_workers")
BASELINES = Path(__file__).parents[1] / ".github" / "baselines"


@pytest.fixture
def saved(tmp_path):
    """Writes JSON to a file, and returns its path."""

    def saved(content):
        path = tmp_path / "saved.json"
        path.write_text(json.dumps(content))
        return path

    return saved


@pytest.fixture
def baseline():
    """A real baseline, cut down to one cell that has a failure's profiles."""
    content = json.loads((BASELINES / "pinned.json").read_text())
    profiled = [
        {**cell, "targets": {target: outcome}}
        for cell in content["cells"]
        for target, outcome in cell["targets"].items()
        if outcome["extent"] and outcome["extent"]["profiles"]
    ]
    return {**content, "cells": [min(profiled, key=lambda cell: len(str(cell)))]}


def copy_and_part(content, path):
    """A copy of `content`, and the part of that copy at `path`."""
    part = whole = copy.deepcopy(content)
    for step in path:
        part = part[step]
    return whole, part


@pytest.mark.parametrize("name", ["pinned.json", "oldest.json"])
def test_a_baseline_is_written_back_byte_for_byte(name, tmp_path):
    Baseline.read(BASELINES / name).write(tmp_path / name)
    assert (tmp_path / name).read_bytes() == (BASELINES / name).read_bytes()


def test_a_baseline_with_any_part_wrong_is_refused_or_can_be_written_back(baseline, saved):
    refusals = 0
    for *path, key in places(baseline):
        for junk in JUNK:
            damaged, part = copy_and_part(baseline, path)
            part[key] = junk
            file = saved(damaged)
            try:
                read = Baseline.read(file)
            except UsageError:
                refusals += 1
            else:
                read.write(file)
                assert Baseline.read(file).cells.keys() == read.cells.keys()
    assert refusals > 0


def test_no_field_of_a_baseline_is_filled_in_by_a_default(baseline, saved):
    (target,) = baseline["cells"][0]["targets"]
    outcome = ("cells", 0, "targets", target)
    for path in [(), ("cells", 0), outcome, (*outcome, "failing"), (*outcome, "extent")]:
        for key in copy_and_part(baseline, path)[1]:
            damaged, part = copy_and_part(baseline, path)
            del part[key]
            with pytest.raises(UsageError, match=f"saved.json.*{key}"):
                Baseline.read(saved(damaged))


def test_a_tolerance_that_is_no_number_is_refused(baseline, saved):
    for tolerance in baseline["cells"][0]["strength"]["tolerances"].values():
        tolerance["atol"] = float("nan")
    with pytest.raises(UsageError, match=r"cells\[0\]\.strength\.tolerances\..*\.atol"):
        Baseline.read(saved(baseline))


def test_a_report_without_a_status_is_refused(saved):
    damaged, outcome = copy_and_part(REPORT, ("cells", 0, "targets", "onnxruntime"))
    del outcome["status"]
    with pytest.raises(UsageError, match=r"cells\[0\]\.targets\.onnxruntime\.status: it is miss"):
        document.read(saved(damaged))


def test_an_old_report_is_read_whole(tmp_path):
    report = document.read(STORED / "report-1.json")
    document.write(tmp_path / "again.json", report)
    assert document.read(tmp_path / "again.json") == report
    before = json.loads((STORED / "report-1.json").read_text())["cells"]
    after = json.loads((tmp_path / "again.json").read_text())["cells"]
    for old, new in zip(before, after, strict=True):
        for key, value in old.pop("targets")["onnxruntime"].items():
            # As text, so that 1 and 1.0 differ.
            assert json.dumps(new["targets"]["onnxruntime"][key]) == json.dumps(value)
        assert old.items() <= new.items()


def test_a_fallback_is_told_in_the_placements_own_words():
    cell = document.read(STORED / "report-1.json").cells[1]
    placement = Placement(("Conv",), ("Det",), accelerator="TensorRT", fallback="CUDA")
    outcome = replace(cell.targets["onnxruntime"], placement=placement)
    assert passes.coverage(outcome).endswith("; on TensorRT, but Det fell back to CUDA")
    footer = passes.footer([replace(cell, targets={"onnxruntime": outcome})], verbose=False)
    assert f"{cell.id} onnxruntime: Det fell back to CUDA" in footer


@pytest.mark.parametrize(
    ("module", "library"),
    [("core.results", "msgspec"), ("plugin", "msgspec"), ("plugin.reporter", "jinja2")],
)
def test_the_libraries_are_not_imported_before_they_are_needed(module, library):
    program = f"import sys, pytest_convert.{module}; print(*sys.modules)"
    assert (
        library not in subprocess.check_output([sys.executable, "-c", program], text=True).split()
    )
