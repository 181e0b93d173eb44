"""Runs the model through the converter and the runtime that case.json names."""

import pkgutil
import runpy
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


def resolve(path: str) -> Any:
    file, _, name = path.rpartition(":")
    if file.endswith(".py"):
        return runpy.run_path(str(HERE / file))[name]
    return pkgutil.resolve_name(path)


def run(case: Any, feeds: Any, ran: Any, cannot_tell: Any) -> Any:
    path = HERE / case.get("model", "model.onnx")
    device, settings = case["device"], case["settings"]
    with tempfile.TemporaryDirectory() as folder:
        try:
            if "converter" in case:
                convert = resolve(case["converter"])
                path = Path(folder, convert(str(path), folder, case["ranges"], device, settings))
            model = resolve(case["runner"])(str(path), device, settings)
        except ImportError as error:
            cannot_tell(f"this Python lacks a package: {error}")
        except Exception as error:
            # By name, as in a worker: code that stands alone has its own classes for these.
            if type(error).__name__ in ("NoDevice", "BadSetting"):
                cannot_tell(str(error))
            raise
        feeds = {name: feeds[name] for name in model.inputs}
        if case["accelerator"] and hasattr(model, "watch"):
            ran.update((record.op, record.on_gpu) for record in model.watch(feeds))
        outputs = model.run(feeds)
    if len(set(case.get("order", ()))) == len(outputs):
        return [outputs[index] for index in case["order"]]
    names = list(getattr(model, "outputs", ()))
    if sorted(names) == sorted(case["outputs"]):
        return [outputs[names.index(name)] for name in case["outputs"]]
    return outputs
