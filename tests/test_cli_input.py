"""No input to a command ends in a traceback: each ends with a status, and an error says why."""

import copy
import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from pytest_convert.cli import files as file_commands
from pytest_convert.cli import main
from pytest_convert.engine.toolchain import Toolchain
from pytest_convert.upgrades import suite as upgrade
from tests.test_own_files import COMMAND, STORED
from tests.verdicts.kit import graph

pytestmark = pytest.mark.usefixtures("warm_workers")
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))
"""More rounds search further."""
REPORT = json.loads((STORED / "report-1.json").read_text())
# The keys that reports have gained since that one was written.
REPORT["gate"]["targets_not_run"] = ["paddle"]
REPORT["cells"][1]["targets"]["onnxruntime"]["placement"] = {
    "on_gpu": ["Tanh"],
    "fell_back": ["Det"],
}
JUNK = [None, True, -1, 1.5, 10**400, float("nan"), "", "<b>|é\ud800", [], [[]], {}, {"a": None}]
MODEL = """g (float[n,4] x, int64[n] ids, int64[n,4] mask) => (float[n,4] y)
<float[3,4] table = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3}>
{ rows = Gather(table, ids) m = Cast<to=1>(mask) s = Add(x, rows) y = Mul(s, m) }"""
PATHS = ["", ".", "m.onnx", "junk", "empty", "absent/x", "junk/x", "loop", "dangling", "é\udcff"]
PATHS += ["x" * 300, "/dev/null", "folder"]
NUMBERS = ["", "0", "1", "2", "-1", "1.5", "nan", "inf", "1e400", "9" * 30, "9" * 5000, "٣", "²"]


def status_of(words, capsys):
    try:
        status = main(words)
    except SystemExit as stop:  # argparse's own refusal.
        status = stop.code
    except Exception as error:
        raise AssertionError(f"pytest-convert {words!a:.400} raised") from error
    assert status in (0, 1, 2), words
    if status == 2:
        assert "pytest-convert" in capsys.readouterr().err, words
    capsys.readouterr()
    return status


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph(tmp_path / "m.onnx", MODEL)
    shutil.copy(STORED / "report-1.json", "run.json")
    Path("junk").write_bytes(b"\xff\xfe\x00junk")
    Path("empty").touch()
    Path("folder").mkdir()
    Path("loop").symlink_to("loop")
    Path("dangling").symlink_to("nowhere/x")
    return tmp_path


def places(value, path=()):
    """The path to each part of a JSON value."""
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("form", ["markdown", "html"])
@pytest.mark.slow
def test_a_report_with_any_part_missing_or_wrong(capsys, folder, form):
    rng, seen = random.Random(0), set()
    for *path, key in places(REPORT):
        for junk in ["missing", *rng.sample(JUNK, min(2 * ROUNDS, len(JUNK)))]:
            parent = damaged = copy.deepcopy(REPORT)
            for step in path:
                parent = parent[step]
            if junk == "missing":
                del parent[key]
            else:
                parent[key] = junk
            Path("run.json").write_text(json.dumps(damaged))
            seen.add(status_of(["report", "run.json", "--check", f"--format={form}"], capsys))
    assert seen >= {0, 2}


def test_a_missing_key_is_named(folder, capsys):
    damaged = copy.deepcopy(REPORT)
    del damaged["cells"][1]["targets"]["onnxruntime"]["covered"]
    Path("run.json").write_text(json.dumps(damaged))
    assert main(["report", "run.json"]) == 2
    assert "cells[1].targets.onnxruntime.covered: it is missing" in capsys.readouterr().err


def test_runs_whose_files_differ_only_in_suffix_are_both_checked(folder):
    Path("run.failed").write_text(json.dumps({**REPORT, "exit_status": 1}))
    assert main(["report", "--check", "run.failed", "run.json"]) == 1


@pytest.mark.parametrize("words", [["report", "run.json"], ["check", "m.onnx", "--print-test"]])
def test_an_ascii_locale(folder, words):
    Path("run.json").write_text(json.dumps(REPORT).replace("test_good", "模型"), encoding="utf-8")
    graph(folder / "m.onnx", MODEL)
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    options = ["--format=html"] if words[0] == "report" else ["--dim=模型=1:2"]
    done = subprocess.run(
        [*COMMAND, *words, *options], env=os.environ | locale, capture_output=True
    )
    assert done.stderr == b""
    assert done.returncode == 0
    if words[0] == "report":
        assert "模型".encode() in done.stdout


def test_any_path(capsys, folder):
    for path in PATHS:
        status_of(["report", path], capsys)
        status_of(["report", "run.json", "-o", path], capsys)
        status_of(["repairs", path], capsys)


def declaration(rng):
    name = rng.choice(["n", "n", "x", "x", "ids", "ids", "mask", "", "é", "n=n"])
    numbers = ":".join(rng.choices(NUMBERS + ["1", "2", "4"] * 4, k=rng.choice([1, 2, 2, 2, 3])))
    return rng.choice(
        [
            *[f"--dim={rng.choice(['n', name])}={numbers}", f"--range={name}={numbers}"] * 3,
            f"--mask={name}",
            f"--seed={rng.choice(NUMBERS)}",
            f"--examples={rng.choice([n for n in NUMBERS if n != '9' * 30])}",
            f"--repairs={rng.choice(['', ',', 'auto', 'none', 'auto,none', 'gru', 'é'])}",
            f"--paddle-python={rng.choice(PATHS)}",
        ]
    )


@pytest.fixture
def warm(shared_toolchain, monkeypatch):
    """Each command would start its own workers, which takes seconds."""

    def toolchain(config, added):
        Toolchain(config, added)  # It checks the names, and starts nothing.
        shared_toolchain.config = config
        return shared_toolchain

    monkeypatch.setattr(file_commands, "Toolchain", toolchain)
    monkeypatch.setattr(shared_toolchain, "close", lambda: None)


def test_any_options_to_check_and_convert(capsys, folder, warm):
    rng, seen = random.Random(0), set()
    for _ in range(120 * ROUNDS):
        command = rng.choice(
            [
                *[["check", "--targets=onnxruntime"]] * 4,
                ["check", "--print-test"],
                ["check", f"--targets={rng.choice(['', 'é', 'paddle-lite', 'pytorch2paddle'])}"],
                ["check", "--targets=onnxruntime", f"--keep={rng.choice(PATHS)}"],
                ["convert", f"--output={rng.choice(PATHS)}"],
            ]
        )
        model = rng.choice(PATHS) if rng.random() < 0.1 else "m.onnx"
        options = [declaration(rng) for _ in range(rng.choice([0, 1, 1, 2]))]
        seen.add(status_of([*command, model, "--examples=2", "--seed=0", *options], capsys))
    assert seen >= {0, 2}


def test_any_damage_to_a_model(capsys, folder, warm):
    rng, whole, seen = random.Random(0), Path("m.onnx").read_bytes(), set()
    for _ in range(60 * ROUNDS):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.choice([0, 1, 8, 16, 120, 255, rng.randrange(256)])
        Path("m.onnx").write_bytes(damaged)
        words = ["check", "m.onnx", "--targets=onnxruntime", "--examples=2", "--seed=0"]
        seen.add(status_of(words, capsys))
    assert seen >= {0, 2}


@pytest.mark.parametrize(
    ("whole", "damaged", "message"),
    [
        (b"\x12\x01g", b"\x12\x01\xff", "not UTF-8"),
        (b"\x01x\x12\x0f\n\r\x08\x01", b"\x01x\x12\x0f\n\r\x08\x00", "is not a tensor"),
    ],
    ids=["the graph's name", "an input's type"],
)
def test_damage_that_onnx_reads_is_named(capsys, folder, warm, whole, damaged, message):
    Path("m.onnx").write_bytes(Path("m.onnx").read_bytes().replace(whole, damaged))
    assert main(["check", "m.onnx", "--targets=onnxruntime", "--examples=2", "--seed=0"]) == 2
    assert message in capsys.readouterr().err


def test_any_arguments_to_try_and_bisect(capsys, folder, monkeypatch):
    """The suite is taken as recorded, so that each of these gets as far as the installer."""
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setattr(upgrade.Suite, "record", lambda *_: None)
    wanted = ["", "é", "a==", "a>>1", "-r", "absent===é", f"a @ {folder.as_uri()}/junk"]
    wanted += ["absent; python_version < '3'", "absent; python_version ~= 'x'"]
    for text in wanted:
        assert status_of(["try", text], capsys) == 2
    for words in (["é", "1", "2"], ["a", "x", "2"], ["a", "1"], ["absent", "1", "1"]):
        assert status_of(["bisect", *words], capsys) == 2
    for path in ("junk", "junk/x", "loop", "x" * 300):
        assert status_of(["try", "a==1", f"--environments={path}"], capsys) == 2


@pytest.mark.parametrize("words", [[], ["--help"], ["--nonsense"]], ids=str)
def test_try_on_a_suite_that_checks_nothing(capsys, folder, words):
    assert main(["try", "a==1", "--", *words]) == 2
    assert "the suite checked no conversion" in capsys.readouterr().err
