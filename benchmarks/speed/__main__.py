"""Whole commands, timed in turns.

python -m benchmarks.speed [scripts] [idle] [failure] [scale] [memory]
"""

from __future__ import annotations

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

ROUNDS = int(os.environ.get("SPEED_ROUNDS", "3"))
PYTEST = [sys.executable, "-m", "pytest", "-q", "--convert-seed=0"]
SUITE = [*PYTEST, "benchmarks/speed/suite.py", "--convert-examples=25"]
SCRIPT = [sys.executable, "-m", "benchmarks.speed.script"]


def start(command: list[str], **variables: str) -> subprocess.Popen[bytes]:
    environment = {**os.environ, **variables}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def seconds(command: list[str], status: int = 0, **variables: str) -> float:
    begun = time.perf_counter()
    assert start(command, **variables).wait() == status, command
    return time.perf_counter() - begun


def measured(command: list[str], **variables: str) -> tuple[float, float]:
    """Seconds, and the peak in MiB of the proportional set size of every process that it starts."""
    token, begun, peak = uuid.uuid4().hex, time.perf_counter(), 0
    process = start(command, SPEED_TOKEN=token, **variables)
    while process.poll() is None:
        total = 0
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError, IndexError):
                if token.encode() in (folder / "environ").read_bytes():
                    total += int((folder / "smaps_rollup").read_text().split("Pss:")[1].split()[0])
        peak = max(peak, total)
        time.sleep(0.2)
    assert process.returncode == 0, command
    return time.perf_counter() - begun, peak / 1024


def in_turns(commands: dict[str, list[str]], rounds: int = ROUNDS) -> dict[str, float]:
    times = [[seconds(command) for command in commands.values()] for _ in range(rounds)]
    return dict(zip(commands, map(statistics.median, zip(*times, strict=True)), strict=True))


def scripts(folder: Path) -> None:
    report, cached = str(folder / "ten.json"), [*SUITE, f"--convert-cache={folder}"]
    seconds([*cached, f"--convert-json={report}"])
    times = in_turns(
        {
            "(a) a process for each cell": [*SCRIPT, report, "process"],
            "(b) one tuned process": [*SCRIPT, report, "tuned"],
            "plugin, empty cache": [*SUITE, "--convert-cache=off"],
            "plugin, cached": cached,
            "plugin, cached, -n 2": [*cached, "-n2"],
        }
    )
    a, b, *_ = times.values()
    for name, taken in times.items():
        print(f"{name:30}{taken:6.1f} s {a / taken:5.2f}x (a) {b / taken:5.2f}x (b)")


def idle(folder: Path) -> None:
    (folder / "test_plain.py").write_text("def test_plain(): pass")
    plain = [sys.executable, "-m", "pytest", str(folder / "test_plain.py")]
    times = in_turns({"with": plain, "without": [*plain, "-p", "no:pytest_convert.plugin"]}, 21)
    print(f"a run that does not convert: {1000 * (times['with'] - times['without']):.0f} ms added")


def failure(folder: Path) -> None:
    """The same cell failing and passing, with its conversions cached. Start-up is left out."""
    from models_zoo.carn import CarnM
    from pytest_convert.toolchain import Options, Toolchain
    from tests import engine
    from tests.cases import CASES

    pool, window = CASES["avgpool_ceil_divisor"], CASES["window_padding_branch"]
    image = {"inputs": {"x": ("batch", 3, "h", "w")}, "kwargs": {"scale": 2}, "opset": 11}
    pairs = {
        "a fault of oneDNN": (
            pool.build(),
            {**pool.arguments, "opset": 11},
            {"settings": {"paddle": {"onednn": False}}},
        ),
        "a frozen branch": (
            window.build(),
            window.arguments,
            {"assume": lambda s: s["length"] % 4 == 0},
        ),
        "CARN-M, unrepaired": (CarnM(), image, {"repairs": ["depth-to-space"]}),
    }
    with contextlib.closing(Toolchain(Options(cache=folder))) as toolchain:
        for name, (model, given, cure) in pairs.items():
            times = []
            for extra in ({}, cure) * 2:
                begun = time.perf_counter()
                result = engine.check(
                    toolchain, folder, model, id=uuid.uuid4().hex, **given, **extra
                )
                assert result.ok == bool(extra)
                times.append(time.perf_counter() - begun)
            first, _, failing, passing = times
            print(
                f"{name}: fails in {failing:.2f} s ({first:.2f} s uncached), "
                f"passes in {passing:.2f} s: {failing / passing:.1f}x"
            )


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


PARTS = {part.__name__: part for part in (scripts, idle, failure, scale, memory)}
for part in sys.argv[1:] or PARTS:
    with tempfile.TemporaryDirectory() as scratch:
        PARTS[part](Path(scratch))
