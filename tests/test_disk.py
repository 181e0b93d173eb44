"""Disks that really are full or read-only, each mounted in a namespace of its own."""

import subprocess
import sys

import pytest

from tests.conftest import ORT

NAMESPACE = ["unshare", "--mount", "--map-root-user"]
# On a disk of 1 MiB: Paddle cuts the weights short, X2Paddle throws, the export throws.
WIDTHS = (300, 400, 600)
LINEAR = """
    @pytest.mark.parametrize("width", {widths})
    {marker}
    def test_it(convert_roundtrip, width):
        convert_roundtrip(torch.nn.Linear(width, width), inputs={{"x": ("n", width)}}, examples=2)
"""


@pytest.fixture
def on_small_disk(project):
    """Runs a shell script in the project, with 1 MiB mounted at `disk`."""
    mount = f"mount -t tmpfs -o size=1m none {project.pytester.mkdir('disk')}"
    if subprocess.run([*NAMESPACE, "sh", "-c", mount], capture_output=True).returncode:
        pytest.skip("cannot mount a file system here")

    def run(script):
        script = f'{mount}; pytest() {{ "{sys.executable}" -m pytest "$@"; }}; {script}'
        return subprocess.run([*NAMESPACE, "sh", "-c", script], capture_output=True, text=True)

    return run


def test_a_full_scratch_disk_is_no_verdict_and_poisons_no_cache(project, on_small_disk):
    project.write(LINEAR.format(widths=WIDTHS, marker='@pytest.mark.convert_xfail("anything")'))
    # Without this the run would stop at the first of them.
    project.pytester.makeconftest("""
        def pytest_runtest_teardown(item):
            vars(item.session)["_shouldfail"] = vars(item.session)["shouldfail"] = False
    """)
    done = on_small_disk("TMPDIR=$PWD/disk pytest --convert-json=report.json")
    assert done.returncode == 1
    messages = [cell["targets"]["paddle"]["message"] for cell in project.report["cells"]]
    assert ["(No space left on device): free some space" in m for m in messages] == [True] * 3
    assert list(project.path.glob(".pytest_cache/d/convert/conversions/*")) == []


@pytest.mark.parametrize("trouble", ["head -c 900k /dev/zero > disk/f", "mount -o remount,ro disk"])
def test_a_full_or_read_only_cache_costs_only_time(project, on_small_disk, trouble):
    project.write(LINEAR.format(widths=[300], marker=""))
    done = on_small_disk(f"{trouble} && pytest --convert-cache=disk && find disk -mindepth 2")
    assert done.returncode == 0
    assert "1 passed" in done.stdout
    assert "disk/conversions/" not in done.stdout


def test_a_full_disk_leaves_the_old_baseline_and_report_whole(project, on_small_disk):
    project.write(LINEAR.format(widths=[2], marker=""))
    update = [ORT, "--convert-update-baseline"]
    project.run(*update, "--convert-baseline=baseline.json").assert_outcomes(passed=1)
    project.write(LINEAR.format(widths=[2, 3], marker=""))
    places = "--convert-baseline=disk/baseline.json --convert-json=disk/report.json"
    done = on_small_disk(
        f"cp *.json disk; cat /dev/zero > disk/f; pytest {' '.join(update)} {places}; echo exit $?;"
        "cmp baseline.json disk/baseline.json && cmp report.json disk/report.json && ls -A disk"
    )
    assert "cannot write the baseline or a report" in done.stdout
    assert done.stdout.split()[-5:] == ["exit", "4", "baseline.json", "f", "report.json"]
