"""The calls that a Python worker answers for a target: convert, or load, run and unload."""

from __future__ import annotations

import pkgutil
import runpy
from typing import Any

from pytest_convert.backends import dependencies
from pytest_convert.backends.runner import BadSetting, NoDevice, Runtime
from pytest_convert.core import stopwatch
from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import describe
from pytest_convert.core.plain import is_json, plain
from pytest_convert.workers.calls import Reply

_loaded: list[Runtime] = []


def _resolve(path: str) -> Any:
    file, _, name = path.rpartition(":")
    try:
        if file.endswith(".py"):
            return runpy.run_path(file)[name]
        return pkgutil.resolve_name(path)
    except ImportError:
        raise
    except Exception as error:  # No model has been seen yet, so none is at fault.
        raise BadSetting(f"cannot load the target's {path!r}: {describe(error)}") from None


def convert(
    _: list[Array],
    converter: str,
    path: str,
    folder: str,
    ranges: dict[str, Any],
    device: str,
    settings: dict[str, Any],
) -> Reply:
    watch = dependencies.Watch()
    made = _resolve(converter)(path, folder, ranges, device, settings)
    return {"model": None if made is None else str(made), "read": watch.files()}, []


def probe_cuda(_: list[Array], runtime: str) -> Reply:
    probe = getattr(_resolve(runtime), "probe_cuda", None)
    if probe is None:
        raise NoDevice("it runs on the CPU only")
    probe()
    return None, []


def load(_: list[Array], runtime: str, path: str, device: str, settings: dict[str, Any]) -> Reply:
    _loaded.append(_resolve(runtime)(path, device, settings))
    model = _loaded[0]
    outputs, used = getattr(model, "outputs", ()), getattr(model, "used", {})
    loaded = plain({"inputs": list(model.inputs), "outputs": list(outputs), "used": used})
    if not is_json(loaded):
        raise BadSetting(f"a runtime's `inputs`, `outputs` and `used` must be plain data: {loaded}")
    return loaded, []


def run(arrays: list[Array], names: list[str]) -> Reply:
    outputs = _loaded[0].run(dict(zip(names, arrays, strict=True)))
    if not all(hasattr(output, "dtype") and output.dtype.kind in "biuf" for output in outputs):
        raise TypeError("an output is not a tensor of numbers")
    return None, list(outputs)


def time(arrays: list[Array], names: list[str], seconds: float) -> Reply:
    feeds = dict(zip(names, arrays, strict=True))
    return stopwatch.durations(lambda: _loaded[0].run(feeds), seconds), []


def ask(arrays: list[Array], names: list[str], method: str) -> Reply:
    return getattr(_loaded[0], method)(dict(zip(names, arrays, strict=True))), []


def watch(arrays: list[Array], names: list[str]) -> Reply:
    if not hasattr(_loaded[0], "watch"):
        return None, []
    records = _loaded[0].watch(dict(zip(names, arrays, strict=True)))
    if records is None:
        return None, []
    return [vars(record) for record in dict.fromkeys(records)], []


def unload(_: list[Array]) -> Reply:
    _loaded.clear()
    return None, []
