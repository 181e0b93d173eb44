"""The life of one runtime in one worker: load, run, unload."""

from __future__ import annotations

import pkgutil
import runpy
from typing import Any

from pytest_convert.backends.runner import Buffers, NoDevice, Reply, Runtime

_loaded: list[Runtime] = []


def _resolve(runtime: str) -> Any:
    file, _, name = runtime.rpartition(":")
    return runpy.run_path(file)[name] if file.endswith(".py") else pkgutil.resolve_name(runtime)


def probe_cuda(_: Buffers, runtime: str) -> Reply:
    probe = getattr(_resolve(runtime), "probe_cuda", None)
    if probe is None:
        raise NoDevice("it runs on the CPU only")
    probe()
    return None, []


def load(_: Buffers, runtime: str, path: str, device: str, settings: dict[str, Any]) -> Reply:
    _loaded.append(_resolve(runtime)(path, device, settings))
    outputs = getattr(_loaded[0], "outputs", ())
    return {"inputs": list(_loaded[0].inputs), "outputs": list(outputs)}, []


def run(arrays: Buffers, names: list[str]) -> Reply:
    outputs = _loaded[0].run(dict(zip(names, arrays, strict=True)))
    if not all(hasattr(output, "dtype") and output.dtype.kind in "biuf" for output in outputs):
        raise TypeError("an output is not a tensor of numbers")
    return None, list(outputs)


def ask(arrays: Buffers, names: list[str], method: str) -> Reply:
    return getattr(_loaded[0], method)(dict(zip(names, arrays, strict=True))), []


def watch(arrays: Buffers, names: list[str]) -> Reply:
    if not hasattr(_loaded[0], "watch"):
        return None, []
    records = _loaded[0].watch(dict(zip(names, arrays, strict=True)))
    return [vars(record) for record in dict.fromkeys(records)], []


def unload(_: Buffers) -> Reply:
    _loaded.clear()
    return None, []
