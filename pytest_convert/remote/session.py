"""The life of one runtime in one worker: load, run, unload."""

from __future__ import annotations

import pkgutil
from typing import Any

from pytest_convert.remote import Buffers, NoDevice, Reply, Runtime

_loaded: list[Runtime] = []


def probe_cuda(_: Buffers, runtime: str) -> Reply:
    probe = getattr(pkgutil.resolve_name(runtime), "probe_cuda", None)
    if probe is None:
        raise NoDevice("it runs on the CPU only")
    probe()
    return None, []


def load(_: Buffers, runtime: str, path: str, device: str, settings: dict[str, Any]) -> Reply:
    _loaded.append(pkgutil.resolve_name(runtime)(path, device, settings))
    return list(_loaded[0].inputs), []


def run(arrays: Buffers, names: list[str]) -> Reply:
    outputs = _loaded[0].run(dict(zip(names, arrays, strict=True)))
    if not all(hasattr(output, "dtype") and output.dtype.kind in "biuf" for output in outputs):
        raise TypeError("an output is not a tensor of numbers")
    return None, list(outputs)


def unload(_: Buffers) -> Reply:
    _loaded.clear()
    return None, []
