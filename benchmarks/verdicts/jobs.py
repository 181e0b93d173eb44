"""Spreads the models over processes, each of which keeps one harness and uses one core."""

from __future__ import annotations

import atexit
import functools
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import torch

from benchmarks.verdicts.harness import Harness
from benchmarks.verdicts.model import Model
from benchmarks.verdicts.models import MODELS

ROOT = Path(__file__).parents[2]
CACHE = ROOT / "build" / "verdicts"
T = TypeVar("T")


def each_model(
    task: Callable[[Harness, Model], T], names: Sequence[str], jobs: int
) -> Iterator[tuple[str, float, T]]:
    """Each model's name, the seconds that it took, and what `task` returned, in order."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    # The plugin's workers import the simulated runtimes from this checkout.
    paths = [str(ROOT), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(paths))
    timed = functools.partial(_timed, task)
    if jobs == 1:
        yield from map(timed, names)
        return
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(timed, names)


@functools.cache
def _harness() -> Harness:
    torch.set_num_threads(1)
    harness = Harness(CACHE)
    atexit.register(harness.close)
    return harness


def _timed(task: Callable[[Harness, Model], T], name: str) -> tuple[str, float, T]:
    started = time.monotonic()
    found = task(_harness(), MODELS[name])
    return name, time.monotonic() - started, found
