"""The other ways in: `convert_onnx`, each command, and each report."""

from __future__ import annotations

import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from benchmarks.speed.timing import PYTEST, in_turns, seconds

CLI = str(Path(sys.executable).with_name("pytest-convert"))
TEXT = ["--dim=batch=1:4", "--dim=seq=1:48", "--range=input_ids=0:98", "--mask=attention_mask"]
CELLS = 2000
SMALL_SUITE = """
import torch

def test_small(convert_roundtrip):
    convert_roundtrip(torch.nn.Conv1d(4, 4, 3), inputs={"x": ("batch", 4, 16)}, examples=25)
"""
# Each test hands in a real cell's entry as its own, so that only the reporting is timed.
MANY_CELLS = """
import json, pytest

REAL = json.load(open(__file__.replace("conftest.py", "real.json")))["cells"]

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call" and item.config.getini("convert_examples"):
        cell = REAL[item.callspec.params["number"] % len(REAL)]
        report.convert = {"cells": [{**cell, "id": item.nodeid}], "dims": []}
    return report
"""


def show(commands: dict[str, list[str]], rounds: int = 1) -> None:
    for name, taken in in_turns(commands, rounds).items():
        print(f"{name:46}{taken:6.2f} s", flush=True)


def export(name: str, pretrained: bool, path: Path) -> None:
    import torch

    from tests.architectures import NAMED
    from tests.engine import Lambda

    inner = NAMED[name].pretrained() if pretrained else NAMED[name].small()
    model = Lambda(lambda m, ids, mask: m.inner(input_ids=ids, attention_mask=mask)[0], inner=inner)
    names, ones = ["input_ids", "attention_mask"], torch.ones(2, 9, dtype=torch.long)
    axes = {name: {0: "batch", 1: "seq"} for name in names}
    torch.onnx.export(
        model.eval(),
        (ones, ones.tril(5)),
        path,
        input_names=names,
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


def files(folder: Path) -> None:
    for title, name, pretrained in (
        ("one BERT layer", "minilm", False),
        ("BERT-base", "bert-ner", True),
    ):
        export(name, pretrained, path := folder / "model.onnx")
        given = [str(path), *TEXT, "--repairs=auto", "--seed=0"]
        printing = [CLI, "check", *given, "--print-test"]
        (test := folder / "test_file.py").write_bytes(subprocess.check_output(printing))
        fixture = [*PYTEST, str(test), f"--convert-cache={folder / name}"]
        show(
            {
                f"{title}: check --print-test": printing,
                f"{title}: check": [CLI, "check", *given],
                f"{title}: convert": [CLI, "convert", *given, "-o", str(folder / "out")],
                f"{title}: convert_onnx, empty cache": fixture,
                f"{title}: convert_onnx, cached": fixture,
            }
        )


def reports(folder: Path) -> None:
    real = folder / "real.json"
    seconds([*PYTEST, "models_zoo", "-k", "dense or bigru", f"--convert-json={real}"])
    (folder / "conftest.py").write_text(MANY_CELLS)
    (folder / "test_many.py").write_text(
        f"import pytest\n@pytest.mark.parametrize('number', range({CELLS}))\ndef test(number): pass"
    )
    bare = [sys.executable, "-m", "pytest", str(folder / "test_many.py")]
    many, report = [*bare, "-o", "convert_examples=1"], str(folder / "many.json")
    github = ["env", "GITHUB_ACTIONS=true", f"GITHUB_STEP_SUMMARY={folder / 'summary.md'}"]
    show(
        {
            f"{CELLS} empty tests, with no cells": bare,
            "with a cell each, and the table": many,
            "and --convert-json": [*many, f"--convert-json={report}"],
            "and --convert-html": [*many, f"--convert-html={folder / 'many.html'}"],
            "and GitHub's summary": [*github, *many],
            f"report, {CELLS} cells, Markdown": [CLI, "report", report],
            f"report, {CELLS} cells, HTML": [CLI, "report", report, "--format=html"],
            "report, 8 cells": [CLI, "report", str(real)],
            "repairs": [CLI, "repairs"],
        },
        rounds=3,
    )
    assert len(json.loads(Path(report).read_bytes())["cells"]) == CELLS


def versions(folder: Path) -> None:
    (test := folder / "test_small.py").write_text(SMALL_SUITE)
    installed = f"onnxruntime=={metadata.version('onnxruntime')}"
    attempt = [CLI, "try", installed, f"--environments={folder / 'made'}", "--", str(test)]
    seconds(attempt)
    show({"one small cell": [*PYTEST, str(test)], "try, with its environment ready": attempt}, 3)
