"""Which cells a run answers for, under pytest's filters and the project's configuration."""

import json

import pytest

from tests.conftest import ORT

pytestmark = pytest.mark.usefixtures("warm_workers")
GATE = "--convert-baseline=baseline.json"
UPDATE = "--convert-update-baseline"
TEST = "def test_{}(convert_roundtrip): convert_roundtrip(Good(), **X)\n"


def changes(project):
    return [(c["kind"], c["id"].partition("::")[0]) for c in project.report["gate"]["changes"]]


def ids(project):
    return [
        cell["id"] for cell in json.loads((project.path / "baseline.json").read_text())["cells"]
    ]


@pytest.fixture
def three(project):
    project.pytester.makeini("[pytest]\nmarkers = slow")
    project.write(TEST.format("a"), "test_a")
    project.write(TEST.format("b"), "test_b")
    project.write("pytestmark = pytest.mark.slow\n" + TEST.format("c"), "test_c")
    assert project.run(ORT, GATE, UPDATE).ret == 0
    return project


FILTERS = {
    "m": ["-m", "not slow"],
    "k": ["-k", "not test_c"],
    "ignore": ["--ignore=test_c.py"],
    "ignore-glob": ["--ignore-glob=*_c.py"],
    "deselect": ["--deselect=test_c.py"],
    "paths": ["test_a.py::test_a", "test_b.py"],
}


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("source", ["pytest.importorskip('no_such_module')", ""])
def test_a_filter_hides_only_what_it_leaves_out(three, name, source):
    for module in ("test_b", "test_c"):
        three.write(source, module)
    assert three.run(ORT, GATE, *FILTERS[name]).ret == 1
    assert changes(three) == [("missing", "test_b.py")]
    assert three.run(ORT, GATE, UPDATE, *FILTERS[name]).ret == 0
    assert [test.partition(".")[0] for test in ids(three)] == ["test_a", "test_c"]


def test_under_xdist(three):
    three.write("pytest.importorskip('no_such_module')", "test_b")
    three.pytester.makeconftest("""
        def pytest_collection_modifyitems(items):
            items[:] = [item for item in items if "test_c" not in item.nodeid]
    """)
    assert three.run(ORT, GATE, "-n1", process=True).ret == 1
    assert changes(three) == [("missing", "test_b.py")]


def test_each_exporter_keeps_its_cells(project, warm_dynamo):
    project.write(TEST.format("it"))
    for exporter, cells in (("legacy", 1), ("dynamo", 2), ("legacy", 2)):
        selected = "--opsets=18", f"--convert-exporter={exporter}"
        assert project.run(ORT, GATE, UPDATE, *selected).ret == 0
        assert len(ids(project)) == cells
    assert project.run(ORT, GATE, "--opsets=18", "--convert-exporter=both").ret == 0
    assert project.report["gate"]["compared"] == 2
    assert changes(project) == []


def test_fewer_targets_in_a_test(project):
    project.write(TEST.format("it"))
    project.run(GATE, UPDATE)
    project.write(TEST.format("it").replace("**X", "targets='onnxruntime', **X"))
    assert project.run(GATE).ret == 1
    assert changes(project) == [("weaker", "test_it.py")]
    assert project.run(GATE, UPDATE).ret == 0
    assert project.run(GATE).ret == 0


@pytest.mark.parametrize(
    "narrower",
    [
        "convert_opsets = 9,11\nconvert_targets = onnxruntime",
        f"convert_opsets = 9,11\naddopts = {ORT}",
        "convert_opsets = 11",
    ],
)
def test_a_narrower_configuration(project, narrower):
    project.write(TEST.format("it"))
    project.pytester.makeini("[pytest]\nconvert_opsets = 9,11")
    project.run(GATE, UPDATE)
    typed = project.run(GATE, ORT, "--opsets=11")
    assert typed.ret == 0
    typed.stdout.fnmatch_lines(["*targets that did not run: paddle."])
    project.pytester.makeini(f"[pytest]\n{narrower}")
    assert project.run(GATE).ret == 1
    assert changes(project) == [("weaker", "the configuration")]
    assert project.run(GATE, UPDATE).ret == 0
    assert project.run(GATE).ret == 0


def test_a_weaker_check_fails_the_run_until_it_is_accepted(project):
    project.write(TEST.format("it"))
    project.run(ORT, GATE, UPDATE)
    project.write(TEST.format("it").replace("**X", "atol=0.1, **X"))
    result = project.run(ORT, GATE)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["weaker: *test_it* is now atol=0.1", "To accept these changes: *"])
    assert project.run(ORT, GATE, UPDATE).ret == 0
    assert project.run(ORT, GATE).ret == 0


def test_a_partial_run_of_a_unittest_class(project):
    project.write("""
        import unittest
        class Test(unittest.TestCase):
            @pytest.fixture(autouse=True)
            def _check(self, convert_roundtrip):
                self.check = convert_roundtrip
            def test_it(self):
                self.check(Good(), **X)
    """)
    project.run(ORT, GATE, UPDATE, "--opsets=11,13")
    assert project.run(ORT, GATE, "--opsets=13").ret == 0
    project.run(ORT, GATE, UPDATE, "--opsets=13")
    assert len(ids(project)) == 2


@pytest.mark.parametrize("line", ["convert_opsets = 13", "addopts = -m 'not slow'"])
def test_a_configuration_that_starts_to_leave_cells_out(three, line):
    three.pytester.makeini(f"[pytest]\nmarkers = slow\n{line}")
    assert three.run(ORT, GATE).ret == 1
    assert changes(three)[-1] == ("weaker", "the configuration")
    assert three.run(ORT, GATE, UPDATE).ret == 0
    assert three.run(ORT, GATE).ret == 0


def test_a_configuration_cannot_turn_every_run_into_a_replay(three):
    assert three.run(ORT, GATE, "--convert-sizes=batch=2").ret == 0
    three.pytester.makeini("[pytest]\nmarkers = slow\naddopts = --convert-sizes=batch=2")
    result = three.run(ORT, GATE)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*would turn the baseline off*"])


def test_another_rootdir_does_not_make_every_cell_new(project):
    project.write(TEST.format("it"), "suite/test_it")
    project.run(ORT, GATE, UPDATE, "--rootdir=.")
    result = project.run(ORT, GATE, "--rootdir=suite", "suite/test_it.py")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["missing: suite/test_it.py* is now named test_it.py*--rootdir"])
