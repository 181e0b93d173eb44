"""The cache, `convert -o` and --convert-keep delete and replace only what they wrote."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest
import torch

from pytest_convert import UsageError
from pytest_convert.cli import main
from pytest_convert.core.cache import Cache
from pytest_convert.engine import roundtrip
from pytest_convert.search.memory import Memory
from pytest_convert.spec.signature import Case
from tests.conftest import ORT
from tests.verdicts.kit import graph

pytestmark = pytest.mark.usefixtures("warm_workers")
RELU = "g (float[batch,4] x) => (float[batch,4] y) { y = Relu(x) }"
SCALE = "g (float[batch,2] x) => (float[batch,2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }"


def snapshot(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def released(project):
    """The project holds a suite, and the folders and pages that release 0.2.0 wrote for it."""
    with tarfile.open(Path(__file__).with_name("stored") / "written-by-0.2.0.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            put(project.path / member.name).write_bytes(archive.extractfile(member).read())
    return project


@pytest.fixture
def convert(tmp_path):
    def convert(output, text=RELU):
        model = graph(tmp_path / "m.onnx", text)
        return main(["convert", str(model), "--examples=2", "-o", str(output)])

    return convert


@pytest.fixture
def keeps(check, tmp_path):
    """Checks a model under --convert-keep, and returns its folder."""

    def keeps(targets="onnxruntime"):
        options, given = {"keep": tmp_path / "kept"}, {"inputs": {"x": ("n", 2)}, "examples": 2}
        result = check(torch.nn.Linear(2, 2), options, targets=targets, **given)
        return result.artifacts["onnx"].parent

    return keeps


def forbid_checks(monkeypatch):
    monkeypatch.setattr(
        roundtrip.searching, "course", lambda *_, **__: pytest.fail("the check was started")
    )


def during_the_check(monkeypatch, action):
    check = roundtrip.check

    def interrupted(*arguments):
        action()
        return check(*arguments)

    monkeypatch.setattr(roundtrip, "check", interrupted)


def fill(cache, tmp_path, name):
    cache.store(name, put(tmp_path / "made" / "weights", "w" * 1000).parent, name)


def test_the_cache_evicts_only_its_own(project):
    graph(project.path / "model.onnx", RELU)
    project.write('def test_it(convert_onnx): convert_onnx("model.onnx", examples=2)')
    mine = put(project.path / "conversions/llama/weights.bin")
    os.truncate(mine, 5 << 30)
    os.utime(mine.parent, (1, 1))
    project.run("--convert-cache=.").assert_outcomes(passed=1)
    assert mine.exists()
    assert len(list(project.path.glob("conversions/*/entry.json"))) == 1


@pytest.mark.parametrize("record", [None, "", '{"digest": "mine", "note": 1}'])
def test_a_folder_that_is_only_named_like_an_entry_stays(tmp_path, record):
    mine = put(tmp_path / "conversions" / ("a" * 32) / "model.json").parent
    if record is not None:
        put(mine / "entry.json", record)
    before = snapshot(mine)
    fill(Cache(tmp_path, limit=0), tmp_path, "other")
    assert snapshot(mine) == before


def test_a_users_folder_at_an_entrys_place_stays(tmp_path):
    mine = put(tmp_path / "conversions/key/weights")
    fill(Cache(tmp_path), tmp_path, "key")
    assert snapshot(tmp_path / "conversions") == {"key/weights": b"mine"}
    assert Cache(tmp_path).fetch("key", tmp_path / "got") is None
    assert mine.exists()


def test_a_file_put_into_an_entry_outlives_it(tmp_path):
    fill(Cache(tmp_path), tmp_path, "first")
    put(tmp_path / "conversions/first/notes.txt")
    assert Cache(tmp_path).fetch("first", tmp_path / "got") == "first"
    assert list(snapshot(tmp_path / "got")) == ["weights"]
    fill(Cache(tmp_path, limit=0), tmp_path, "second")
    assert snapshot(tmp_path / "conversions") == {"first/notes.txt": b"mine"}


def test_entries_of_the_last_release_are_evicted_unless_added_to(released, tmp_path):
    added_to, *_ = sorted(released.path.glob("cache/conversions/*"))
    put(added_to / "notes.txt")
    fill(Cache(released.path / "cache", limit=0), tmp_path, "new")
    assert list(released.path.glob("cache/conversions/*")) == [added_to]
    assert (added_to / "notes.txt").exists()


@pytest.mark.parametrize("cases", [[], [Case.at({"n": 1}, 0, 0)]])
def test_remembered_failures_replace_only_remembered_failures(tmp_path, cases):
    memory = Memory.of(tmp_path, "cell")
    memory.keep([Case.at({"n": 2}, 0, 0)])
    memory.keep(cases)
    assert memory.recall() == cases
    put(memory.path, '{"mine": 1}')
    memory.keep(cases)
    assert memory.path.read_text() == '{"mine": 1}'


@pytest.mark.parametrize(
    "mine",
    [
        {"manifest.json": '{"name": "my app"}', "model.json": '{"format": "layers-model"}'},
        {"manifest.json": '{"format": 1, "model": "model.json"}', "model.json": "{}"},
        {"model.pdiparams": "weights"},
        {".pytest-convert.json": "{}"},
        {"deep/notes.txt": "mine"},
    ],
    ids=lambda mine: " ".join(mine),
)
def test_convert_refuses_a_users_folder_before_the_check(convert, tmp_path, monkeypatch, mine):
    for name, text in mine.items():
        put(tmp_path / "web" / name, text)
    (tmp_path / "link").symlink_to("web")
    before = snapshot(tmp_path / "web")
    forbid_checks(monkeypatch)
    assert convert(tmp_path / "web") == 2
    assert convert(tmp_path / "link") == 2
    assert snapshot(tmp_path / "web") == before


def test_convert_replaces_its_own_until_one_is_edited(convert, tmp_path, capsys):
    (output := tmp_path / "out").mkdir(mode=0o750)
    assert convert(output, SCALE) == 0
    assert (output / "model.pdiparams").exists()
    assert convert(output, RELU) == 0
    assert not (output / "model.pdiparams").exists()
    assert output.stat().st_mode & 0o777 == 0o750

    manifest = json.loads((output / "manifest.json").read_text())
    put(output / "manifest.json", json.dumps({**manifest, "owner": "me"}))
    before = snapshot(output)
    assert convert(output) == 2
    assert "(manifest.json)" in capsys.readouterr().err
    assert snapshot(output) == before


@pytest.mark.parametrize(("name", "status"), [("notes.txt", 0), ("model.json", 2)])
def test_a_file_saved_during_the_check_stays(convert, tmp_path, monkeypatch, name, status):
    during_the_check(monkeypatch, lambda: put(tmp_path / "out" / name))
    assert convert(tmp_path / "out") == status
    assert (tmp_path / "out" / name).read_text() == "mine"
    assert (tmp_path / "out/manifest.json").exists() == (status == 0)


def test_convert_knows_the_last_releases_folder(released, convert):
    reused = shutil.copytree(released.path / "out", released.path / "reused")
    assert convert(released.path / "out") == 0
    assert not (released.path / "out/model.pdiparams").exists()
    put(reused / "model.json", '{"format": "layers-model"}')
    assert convert(reused) == 2


def test_keep_replaces_its_own_and_leaves_what_was_added(keeps):
    folder = keeps("paddle")
    first = (folder / "model.onnx").read_bytes()
    added = ["notes.txt", "paddle/serve.py", "test_data_set_7/input_0.pb"]
    for name in added:
        put(folder / name)
    after = snapshot(keeps("onnxruntime"))
    assert [name for name in added if after[name] != b"mine"] == []
    assert [name for name in after if name.startswith("paddle")] == ["paddle/serve.py"]
    assert after["model.onnx"] != first


@pytest.mark.parametrize("name", ["model.onnx", "test_data_set_0/input_0.pb"])
def test_keep_refuses_an_edited_file_before_the_check(keeps, monkeypatch, name):
    folder = keeps()
    put(folder / name)
    before = snapshot(folder)
    forbid_checks(monkeypatch)
    with pytest.raises(UsageError, match=name):
        keeps()
    assert snapshot(folder) == before


def test_keep_refuses_a_users_folder_of_the_same_name(keeps, monkeypatch):
    shutil.rmtree(folder := keeps())
    folder.mkdir()
    graph(folder / "model.onnx", RELU)
    before = snapshot(folder)
    forbid_checks(monkeypatch)
    with pytest.raises(UsageError, match="did not write"):
        keeps()
    assert snapshot(folder) == before


def test_keep_does_not_follow_a_link(keeps, tmp_path):
    folder = keeps("paddle")
    deployed = (folder / "paddle").rename(tmp_path / "deployed")
    (folder / "paddle").symlink_to(deployed)
    before = snapshot(deployed)
    with pytest.raises(UsageError, match="did not write"):
        keeps("paddle")
    keeps("onnxruntime")
    assert snapshot(deployed) == before
    assert (folder / "paddle").is_symlink()


def test_keep_does_not_replace_what_it_is_checking(check, tmp_path):
    options, given = {"keep": tmp_path / "kept"}, {"targets": "paddle", "examples": 2}
    kept = check(graph(tmp_path / "m.onnx", RELU), options, **given).artifacts
    with pytest.raises(UsageError, match="check a copy"):
        check(kept["onnx"], options, artifacts={"paddle": kept["paddle"]}, **given)
    assert check(kept["onnx"], options, **given).ok


def test_keep_knows_the_last_releases_folders(released):
    good, frozen = (next(released.path.glob(f"kept/test_{n}-*")) for n in ("good", "frozen"))
    put(good / "paddle/serve.py")
    released.run(ORT, "--convert-keep=kept", "--convert-diagnosis=off").assert_outcomes(1, failed=1)
    assert list(good.glob("paddle*/*")) == [good / "paddle/serve.py"]
    assert list(frozen.glob("paddle*")) == []
    assert list(frozen.glob("reproducer*")) == []
    assert (frozen / ".pytest-convert.json").exists()


def test_the_last_releases_pages_are_replaced(released):
    before = (released.path / "table.md").read_text()
    released.run(ORT, "-k", "good", "--convert-html=page.html").assert_outcomes(passed=1)
    assert "test_frozen" not in (released.path / "page.html").read_text()
    assert main(["report", "report.json", "-o", "table.md"]) == 0
    assert (released.path / "table.md").read_text() != before
