"""Whole commands, timed in turns.

python -m benchmarks.speed [PART ...]

The parts are release, scripts, ways, idle, failure, scale, memory, files, reports and versions.
"""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.commands import files, reports, versions
from benchmarks.speed.failures import failure
from benchmarks.speed.release import release
from benchmarks.speed.timing import PYTEST, core_seconds, in_turns, measured, seconds
from benchmarks.speed.ways import ways

SUITE = [*PYTEST, "benchmarks/speed/suite.py", "--convert-examples=25"]
SCRIPT = [sys.executable, "-m", "benchmarks.speed.script"]


def scripts(folder: Path) -> None:
    report, cached = str(folder / "ten.json"), [*SUITE, f"--convert-cache={folder}"]
    seconds([*cached, f"--convert-json={report}"])
    commands = {
        "(a) a process for each cell": [*SCRIPT, report, "process"],
        "(b) one tuned process": [*SCRIPT, report, "tuned"],
        "plugin, empty cache": [*SUITE, "--convert-cache=off"],
        "plugin, cached": cached,
        "plugin, cached, -n 2": [*cached, "-n2"],
    }
    times = in_turns(commands)
    a, b, *_ = times.values()
    for name, taken in times.items():
        print(f"{name:30}{taken:6.1f} s {a / taken:5.2f}x (a) {b / taken:5.2f}x (b)")
    for name in list(commands)[1:4]:
        print(f"{name:30}{core_seconds(commands[name]):6.1f} core-seconds")


def idle(folder: Path) -> None:
    (folder / "test_plain.py").write_text("def test_plain(): pass")
    plain = [sys.executable, "-m", "pytest", str(folder / "test_plain.py")]
    times = in_turns({"with": plain, "without": [*plain, "-p", "no:pytest_convert.plugin"]}, 21)
    print(f"a run that does not convert: {1000 * (times['with'] - times['without']):.0f} ms added")


def scale(folder: Path) -> None:
    command = [*SUITE, f"--convert-cache={folder}"]
    seconds(command, SPEED_SET="small")
    for name, extra, copies in (
        ("3 cells at 25 sizes", [], "1"),
        ("10x the cells", [], "10"),
        ("10x the sizes", ["--convert-examples=250"], "1"),
    ):
        taken, memory = measured([*command, *extra], SPEED_SET="small", SPEED_COPIES=copies)
        print(f"{name:22}{taken:6.1f} s {memory:6.0f} MiB")


def memory(folder: Path) -> None:
    report = folder / "bert.json"
    ours = measured([*SUITE, "--convert-cache=off", f"--convert-json={report}"], SPEED_SET="bert")
    theirs = measured([*SCRIPT, str(report), "tuned"], SPEED_SET="bert")
    assert len(json.loads(report.read_text())["cells"]) == 2
    print(
        f"BERT-base: plugin {ours[1]:.0f} MiB in {ours[0]:.0f} s, "
        f"(b) {theirs[1]:.0f} MiB in {theirs[0]:.0f} s: {ours[1] / theirs[1]:.2f}x"
    )


PARTS = {
    part.__name__: part
    for part in (release, scripts, ways, idle, failure, scale, memory, files, reports, versions)
}
if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))
