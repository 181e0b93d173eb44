"""The plugin, driven as a user drives it."""

import gc
import shlex
import subprocess
import sys

import pytest

from tests.conftest import ORT

pytestmark = pytest.mark.usefixtures("warm_workers")
GOOD = "def test_good(convert_roundtrip): convert_roundtrip(Good(), **X)\n"
FROZEN = "def test_frozen(convert_roundtrip): convert_roundtrip(Frozen(), **X)\n"


def ids(result):
    return [line.partition("::")[2] for line in result.outlines if "::" in line]


def test_a_pass_is_quiet_and_reported(project):
    project.write(GOOD)
    result = project.run(
        "--opsets", "9,11", "--convert-seed=7", "-s", "-v", "-W", "error", process=True
    )

    result.assert_outcomes(passed=2)
    assert result.errlines == []
    result.stdout.fnmatch_lines(
        [
            "convert: seed 7; python *, torch *, onnxruntime *, paddlepaddle *, x2paddle *",
            "*opset 9*opset 11",
            "*onnxruntime*paddle*onnxruntime*paddle",
            "test_good*pass*pass*pass*pass",
            "*opset9-cpu] paddle: 8 inputs at 6 sizes (batch 1-6), largest error *% of *",
        ]
    )
    report = project.report
    assert report["format"] == 1
    assert report["seed"] == 7
    assert "torch" in report["versions"]
    cell = report["cells"][0]
    assert (cell["id"], cell["name"], cell["opset"]) == (
        "test_it.py::test_good[opset9-cpu]",
        None,
        9,
    )
    assert [(o["examples"], o["repairs"]) for o in cell["targets"].values()] == [
        (8, []),
        (8, ["onnx-api"]),
    ]


def test_a_failure_is_short_and_its_replay_line_works(project):
    project.write(FROZEN)
    result = project.run(ORT)

    result.stdout.fnmatch_lines(
        [
            "*ConversionFailure: ONNX Runtime * at batch=1 (opset 15, cpu)*",
            "*frozen*batch*test_it.py:10",
        ]
    )
    result.stdout.no_fnmatch_line("*pytest_convert/*.py*")
    first = project.report["cells"][0]["targets"]["onnxruntime"]
    replay = shlex.split(first["message"].rpartition("replay")[2])
    project.run(*replay[1:]).assert_outcomes(failed=1)
    again = project.report["cells"][0]["targets"]["onnxruntime"]
    assert (again["cause"], again["covered"]["sizes"]) == (first["cause"], 1)


def test_markers_restrict_what_the_command_line_selects(project):
    project.write("""
        @pytest.mark.convert_opsets(9, 11)
        def test_listed(convert_opset): pass
        @pytest.mark.convert_opsets(min=11)
        def test_newer(convert_opset): pass
        @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.convert_opsets(10))])
        def test_each(n, convert_opset, convert_device): pass
    """)
    assert ids(project.run("--co", "-q")) == [
        *("test_listed[opset9]", "test_listed[opset11]", "test_newer[opset15]"),
        *("test_each[1-opset15-cpu]", "test_each[2-opset10-cpu]"),
    ]
    assert ids(project.run("--co", "-q", "--opsets=7,10-12", "-k", "not each")) == [
        *("test_listed[opset11]", "test_newer[opset11]", "test_newer[opset12]"),
    ]
    result = project.run("--opsets=10", "-rs")
    result.assert_outcomes(passed=2, skipped=2)
    result.stdout.fnmatch_lines(["*this test is for opsets 9, 11*"])


def test_known_failures_are_strict_and_narrow(project):
    project.write("""
        xfail = pytest.mark.convert_xfail
        @xfail("r", target="paddle", stage="convert", opsets=[15], versions={"x2paddle": ">=1"})
        def test_a_expected(convert_roundtrip): convert_roundtrip(Unsupported(), **X)
        @xfail("r", target="paddle", stage="values")
        def test_b_other_stage(convert_roundtrip): convert_roundtrip(Unsupported(), **X)
        @xfail("r", target="paddle")
        def test_c_other_target(convert_roundtrip): convert_roundtrip(Frozen(), **X)
        @xfail("r", target="paddle")
        def test_d_passes(convert_roundtrip): convert_roundtrip(Good(), **X)
        @xfail("r", versions="x2paddle<1")
        def test_e_other_version(convert_roundtrip): convert_roundtrip(Unsupported(), **X)
        @xfail("r")
        def test_f_mistake(convert_roundtrip): convert_roundtrip(Good(), inputs={"x": ("a b",)})
        @xfail("r", target="paddle")
        def test_g_second_call(convert_roundtrip):
            convert_roundtrip(Unsupported(), **X)
            convert_roundtrip(Frozen(), **X)
    """)
    project.run("--convert-diagnosis=off").assert_outcomes(xfailed=1, failed=6)
    assert [" ".join(cell.values()) for cell in project.statuses] == [
        *("passed xfailed", "passed failed", "failed xfailed", "passed xpassed"),
        *("passed failed", "failed failed", "passed xfailed", "failed xfailed"),
    ]


def test_the_repairs_option_overrides_all_but_known_failures(project):
    project.write("""
        GRU = {"inputs": {"input": ("seq", 2, 3)}, "examples": 2, "targets": ["paddle"]}
        def test_a(convert_roundtrip): convert_roundtrip(torch.nn.GRU(3, 4), **GRU)
        @pytest.mark.convert_xfail("no GRU", stage="convert")
        def test_b(convert_roundtrip): convert_roundtrip(torch.nn.GRU(3, 4), **GRU)
    """)
    result = project.run("--convert-repairs=auto", "--convert-keep=kept")
    result.assert_outcomes(passed=1, xfailed=1)
    result.stdout.fnmatch_lines(
        ["test_a*pass +1", "test_b*xfail convert", "+1 repaired with gru, direct"]
    )
    assert project.report["cells"][1]["targets"]["paddle"]["fixed_by"] == ["gru"]
    assert len(list(project.path.glob("kept/test_a*/paddle/model.json"))) == 1


def test_a_model_has_the_same_weights_at_every_opset_and_torch_is_restored(project):
    project.write("""
        seen = []
        @pytest.fixture
        def weights(): return torch.rand(3).tolist()
        def test_before(): seen.append(torch.get_rng_state())
        def test_model(weights, convert_roundtrip): seen.append(weights)
        def test_after():
            assert seen[1] == seen[2]
            assert torch.equal(seen[0], torch.get_rng_state())
    """)
    project.run("--opsets=9,11", ORT).assert_outcomes(passed=4)


def test_xdist_workers_share_one_seed_and_one_report(project):
    project.write(GOOD + FROZEN)
    result = project.run("-n2", "--opsets", "9,11", ORT, process=True)
    result.assert_outcomes(passed=2, failed=2)
    assert project.statuses == [
        {"onnxruntime": status} for status in ["failed"] * 2 + ["passed"] * 2
    ]
    assert project.report["cells"][0]["targets"]["onnxruntime"]["seed"] == project.report["seed"]


def test_pytests_own_options(project):
    project.write(FROZEN + GOOD)
    project.run(ORT, "-x").assert_outcomes(failed=1)
    project.run(ORT, "--lf").assert_outcomes(failed=1)
    project.run(ORT, "-k", "good", "-p", "no:cacheprovider").assert_outcomes(passed=1)


def test_ini_keys_and_a_users_own_zoo(project):
    project.pytester.makeini(
        "[pytest]\nconvert_zoo = mine\npythonpath = .\n"
        "convert_opsets = 9, 11\nconvert_targets = onnxruntime"
    )
    project.write(
        "from pytest_convert import ZooModel\nM = ZooModel('own', Good, X)", "mine/models"
    )
    project.write("def test_zoo(convert_roundtrip, zoo_model): convert_roundtrip(zoo_model)")
    project.run().assert_outcomes(passed=2)
    assert project.report["cells"][1]["id"].endswith("test_zoo[own-opset11-cpu]")


OWNER = "def pytest_addoption(parser): parser.addoption('--device', default='cpu')"


@pytest.mark.parametrize("folder", [".", "tests", "deep/er"])
def test_a_conftest_that_owns_device_does_not_crash_pytest(project, folder):
    project.write(GOOD, f"{folder}/test_it")
    (project.path / folder / "conftest.py").write_text(OWNER)
    project.run(ORT).assert_outcomes(passed=1)
    project.run(ORT, "--device", "cpu", "--opsets", "9").assert_outcomes(passed=1)


def test_somebody_elses_device_cuda_never_means_our_cpu(project):
    project.pytester.makeconftest(OWNER)
    project.write(GOOD + "def test_other(): pass")
    result = project.run(ORT, "--device", "cuda")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--convert-device=cuda*"])
    project.run(ORT, "--device", "cuda", "--convert-device=cpu").assert_outcomes(passed=2)
    project.run("--device", "cuda", "-k", "other").assert_outcomes(passed=1)


def test_a_short_options_value_is_not_taken_for_a_path(project):
    project.pytester.makeini("[pytest]\ntestpaths = suite\naddopts = --device cpu")
    project.write(
        "def test_it(pytestconfig): assert pytestconfig.getoption('mine')", "suite/test_it"
    )
    (project.path / "suite/conftest.py").write_text(
        "def pytest_addoption(parser): parser.addoption('--mine')"
    )
    project.run("--opsets", "9", "--mine=1").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--opsets=99", "unknown opset 99: torch exports 7 to 2"),
        ("--opsets=nine", "write it as 9,11 or 9-13"),
        ("--opsets=11-9", "empty range"),
        ("--device=gpu", "unknown device 'gpu': use one of cpu, cuda, auto"),
        ("--convert-targets=tvm", "unknown target 'tvm'"),
        ("--convert-repairs=gur", "unknown repair 'gur'"),
        ("--convert-sizes=batch", "write it as batch=3,seq=17"),
        ("--convert-seed=-1", "whole number"),
        ("--convert-json=test_it.py/report.json", "cannot write in"),
        ("--convert-paddle-python=/no/python", "cannot run /no/python"),
    ],
)
def test_a_bad_option_stops_the_run_before_any_test(project, option, message):
    project.write(GOOD)
    result = project.run(option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()
    assert "collected" not in result.stdout.str()


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ("convert_zoo('karn')", "unknown zoo model 'karn': use one of"),
        ("convert_opsets(99)", "unknown opset 99"),
        ("convert_devices('tpu')", "unknown device 'tpu'"),
        ("convert_xfail('r', stage='conversion')", "unknown stage 'conversion'"),
    ],
)
def test_a_bad_marker_is_named(project, marker, message):
    project.write(
        f"@pytest.mark.{marker}\n"
        "def test_it(convert_roundtrip, zoo_model): convert_roundtrip(zoo_model)"
    )
    result = project.run(ORT, "-x")
    assert result.ret != 0
    assert message in result.stdout.str()


def test_what_was_asked_for_and_never_run_is_an_error(project):
    project.write(GOOD + "@pytest.mark.convert_devices('cuda')\n" + FROZEN)
    result = project.run(ORT, "--convert-sizes=bacth=2")
    assert result.ret == 4
    assert "unknown dim 'bacth'" in result.stdout.str()
    result = project.run(ORT, "--device=cpu", "-k", "frozen")
    assert result.ret == 4
    assert "no cell ran on device cpu" in result.stdout.str()


def test_a_missing_package_is_said_once_and_onnx_runtime_works_without_it(project):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    project.write(GOOD + FROZEN)
    result = project.run("--convert-paddle-python=bare/bin/python")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*target paddle needs paddlepaddle*--convert-targets*"])
    project.run("--convert-paddle-python=bare/bin/python", ORT, "-k", "good").assert_outcomes(
        passed=1
    )


@pytest.mark.parametrize("enabled", [True, False])
def test_the_garbage_collector_is_left_as_it_was(project, enabled):
    project.pytester.makeconftest(f"import gc; gc.{'enable' if enabled else 'disable'}()")
    project.write(f"import gc\ndef test_it(convert_roundtrip): assert gc.isenabled() is {enabled}")
    try:
        project.run(ORT).assert_outcomes(passed=1)
    finally:
        gc.enable()
