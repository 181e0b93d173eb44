"""The cache only ever saves time."""

import concurrent.futures
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from pytest_convert import Stage, Status
from pytest_convert.backends import conversion as shared
from pytest_convert.backends.paddle import direct
from pytest_convert.backends.paddle import x2paddle_conversion as conversion
from pytest_convert.core.cache import Cache
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import ErrorKind
from pytest_convert.workers import installed
from tests import faults
from tests.engine import Lambda
from tests.test_onnx_files import WEIGHT, write


@pytest.fixture
def converts(paddle, tmp_path, monkeypatch):
    """Checks a model, and says whether X2Paddle had to run."""
    calls, convert = [], conversion.convert
    monkeypatch.setattr(conversion, "convert", lambda *args: calls.append(1) or convert(*args))
    linear = torch.nn.Linear(2, 2)

    def converts(model=linear, **options):
        calls.clear()
        given = {"inputs": {"x": ("n", 2)}} if model is linear else {}
        outcome = paddle(model, {"cache": tmp_path / "cache", **options}, examples=2, **given)
        assert outcome.status is Status.PASSED
        return bool(calls)

    converts.linear = linear
    return converts


def test_the_key_misses_nothing(converts, shared_toolchain, monkeypatch, tmp_path):
    other = tmp_path / "python"
    other.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"')
    other.chmod(0o755)

    def answers():
        return shared_toolchain.pool._answers[sys.executable]

    changes = [
        lambda: None,
        lambda: converts.linear.weight.data[0, 0].add_(1),
        lambda: monkeypatch.setattr(shared, "_own_code", lambda: "another repair"),
        lambda: monkeypatch.setitem(answers(), "x2paddle", "1.6.1"),
        lambda: monkeypatch.setitem(answers(), installed.code_of("x2paddle"), "patched"),
        lambda: monkeypatch.setenv("FLAGS_call_stack_level", "2"),
    ]
    for change in changes:
        change()
        assert (converts(), converts()) == (True, False)
    assert converts(backend_options={"paddle-python": str(other)})


@pytest.fixture
def refused(project, monkeypatch):
    """Checks a model that X2Paddle refuses. Gives the outcome, and how often X2Paddle ran."""
    calls, convert = [], conversion.convert

    def refused(
        *options, instead=None, marker="@pytest.mark.convert_xfail('no Tan', target='paddle')"
    ):
        def counted(*args):
            calls.append(1)
            if instead:
                raise instead
            return convert(*args)

        calls.clear()
        monkeypatch.setattr(conversion, "convert", counted)
        project.write(
            f"{marker}\ndef test(convert_roundtrip): convert_roundtrip(Unsupported(), **X)"
        )
        project.run("--convert-targets=paddle", "--convert-cache=cache", *options)
        return project.report["cells"][0]["targets"]["paddle"], len(calls)

    return refused


def test_a_refusal_is_remembered_only_where_it_fails_no_test(refused, monkeypatch):
    first, runs = refused("--convert-diagnosis=on")
    assert runs > 0
    again, runs = refused("--convert-diagnosis=on")
    assert runs == 0
    assert again["node"]["op"] == "Tan"
    for field in ("status", "stage", "cause", "kind", "repairs", "node", "tool", "fixed_by"):
        assert again[field] == first[field]
    assert refused("--convert-diagnosis=off", marker="")[1] == 1
    monkeypatch.setenv("PYTHONWARNINGS", "ignore")
    assert refused()[1] == 1


@pytest.mark.parametrize(
    ("cause", "kind", "runs"),
    [
        ("ValueError: no such op", ErrorKind.RAISED, 0),
        ("the process crashed with SIGKILL", ErrorKind.CRASHED, 1),
        ("timed out", ErrorKind.TIMED_OUT, 1),
        ("X2Paddle returned and wrote no model", ErrorKind.GAVE_UP, 1),
        ("MemoryError: std::bad_alloc", ErrorKind.RAISED, 1),
        ("PermissionError: [Errno 13] Permission denied", ErrorKind.RAISED, 1),
    ],
)
def test_a_failure_that_may_be_the_machine_s_is_not_remembered(refused, cause, kind, runs):
    error = StageError(Stage.CONVERT, cause, kind)
    assert refused(instead=error)[0]["cause"] == cause
    assert refused(instead=error)[1] == runs


def test_an_edit_to_our_converter_or_to_x2paddle_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(shared.files, "digest", set)
    assert {*Path(direct.__file__).parent.rglob("*.py")} <= shared._own_code.__wrapped__()

    (mapper := tmp_path / "x2paddle" / "op_mapper" / "opset.py").parent.mkdir(parents=True)
    (tmp_path / "x2paddle" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    seen = []
    for code in ("before", "after", "before"):
        mapper.write_text(code)
        seen.append(installed.ask(sys.executable, [installed.code_of("x2paddle")]))
    assert seen[0] == seen[2] != seen[1]


def test_the_key_holds_which_axes_can_be_empty(paddle, tmp_path):
    model, options = Lambda(lambda x: x.t().softmax(0)), {"cache": tmp_path / "cache"}
    given = {"inputs": {"x": ("n", 3)}, "example": {"n": 2}, "repairs": ["direct"]}
    for least in (1, 0):
        assert paddle(model, options, dims={"n": (least, 3)}, **given).status is Status.PASSED
    assert len(list(tmp_path.glob("cache/conversions/*/model.json"))) == 2


def test_the_key_holds_external_data(converts, tmp_path):
    for folder, weight, expected in (
        ("a", WEIGHT, True),
        ("b", WEIGHT, False),
        ("c", -WEIGHT, True),
    ):
        path = write(
            tmp_path / folder / "m.onnx", weight=weight, save_as_external_data=True, location="w"
        )
        assert converts(path) is expected


@pytest.mark.parametrize("name", ["model.pdiparams", "model.json", "entry.json"])
def test_a_truncated_entry_is_made_again(converts, tmp_path, name):
    converts()
    (path,) = tmp_path.glob(f"cache/conversions/*/{name}")
    path.write_bytes(path.read_bytes()[:-9])
    assert (converts(), converts()) == (True, False)


def test_verdicts_are_not_cached(paddle, tmp_path, monkeypatch):
    model, given = torch.nn.Linear(2, 2), {"inputs": {"x": ("n", 2)}, "examples": 2}
    faults.in_export(monkeypatch, faults.wrong_weight)
    options = {"cache": tmp_path / "cache", "diagnosis": False}
    assert [paddle(model, options, atol=atol, **given).stage for atol in (1, 0)] == [
        None,
        Stage.VALUES,
    ]


def churn(root, worker):
    made = root / f"made{worker}"
    made.mkdir()
    for name in "ab":
        (made / name).write_text(str(worker) * 9999)
    for turn in range(40):
        Cache(root).store("key", made, worker)
        found = Cache(root).fetch("key", got := root / f"got{worker}-{turn}")
        assert found is None or {p.read_text() for p in got.iterdir()} == {str(found) * 9999}


def test_runs_that_share_a_cache_get_whole_entries_or_none(tmp_path):
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(churn, [tmp_path] * 3, range(3)))
    assert Cache(tmp_path).fetch("key", tmp_path / "last") in range(3)


@pytest.mark.slow
def test_two_runs_and_xdist_workers_fill_one_cache_at_once(project):
    project.write("""
        @pytest.mark.parametrize("copy", range(4))
        def test_it(convert_roundtrip, copy): convert_roundtrip(torch.nn.Linear(4, 2), **X)
    """)
    command = [sys.executable, "-m", "pytest", "--convert-cache=shared"]
    runs = [subprocess.Popen([*command, *extra]) for extra in ([], ["-n2"])]
    assert [run.wait() for run in runs] == [0, 0]
    (entry,) = project.path.glob("shared/conversions/*")
    note = json.loads((entry / "entry.json").read_text())["note"]
    assert Cache(project.path / "shared").fetch(entry.name, project.path / "got") == note


def test_the_entry_used_longest_ago_is_evicted(tmp_path):
    cache, made = Cache(tmp_path, limit=2500), tmp_path / "made"
    made.mkdir()
    (made / "weights").write_bytes(bytes(1000))
    for name in "abc":
        cache.store(name, made, name)
        assert cache.fetch("a", tmp_path / f"got-{name}") == "a"
    assert sorted(path.name for path in (tmp_path / "conversions").iterdir()) == ["a", "c"]
