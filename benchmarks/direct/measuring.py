"""The measurements that are made inside a worker."""

from __future__ import annotations

import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import onnxruntime

from pytest_convert.backends.paddle.direct import convert
from pytest_convert.backends.paddle.remote.paddle_session import Predictor
from pytest_convert.core.arrays import Array
from pytest_convert.workers.calls import Reply

_SECONDS = 6


def _bytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) << 10


def memory(_: list[Array], path: str, folder: str, names: list[str]) -> Reply:
    """By how many bytes a conversion raises the process's peak."""
    before = _bytes("VmRSS")
    convert.convert([], path, folder, names, {})
    return _bytes("VmHWM") - before, []


def latencies(arrays: list[Array], onnx: str, paddle: str) -> Reply:
    """The median seconds of Paddle and of ONNX Runtime, on one thread each, run in turns."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx, options)
    predictor = Predictor(paddle, "cpu", {"threads": 1})
    feeds = {value.name: array for value, array in zip(session.get_inputs(), arrays, strict=True)}
    renamed = {f"x2paddle_{name}": array for name, array in feeds.items()}
    runs: list[Callable[[], object]] = [
        lambda: predictor.run(renamed),
        lambda: session.run(None, feeds),
    ]
    times: list[list[float]] = [[], []]
    end = time.perf_counter() + _SECONDS
    while time.perf_counter() < end:
        for run, taken in zip(runs, times, strict=True):
            run()  # The other runtime has just emptied the processor's caches.
            begun = time.perf_counter()
            run()
            taken.append(time.perf_counter() - begun)
    return list(map(statistics.median, times)), []
