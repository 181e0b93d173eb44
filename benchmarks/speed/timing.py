"""Running a command, for its time and its memory."""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
import sys
import time
import uuid
from pathlib import Path

ROUNDS = int(os.environ.get("SPEED_ROUNDS", "3"))
PYTEST = [sys.executable, "-m", "pytest", "-q", "--convert-seed=0"]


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


def core_seconds(command: list[str]) -> float:
    """The processor time of a command and of all that it starts."""
    before = os.times()
    seconds(command)
    return sum(os.times()[2:4]) - sum(before[2:4])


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
