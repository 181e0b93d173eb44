"""The reproducer of a target that has no script of its own. `reproduce_any.py` runs its code."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.fault import Fault
from pytest_convert.backends.host import Ranges


def write(
    fault: Fault, runtime: str, converter: str | None, ranges: Ranges
) -> dict[str, Any] | None:
    if fault.applied or fault.adopted:
        return with_artifact(fault, runtime)
    case = _ship(fault, runtime)
    if converter is not None:
        case |= {"converter": _ship_code(fault, converter, "converter.py"), "ranges": ranges}
    return case


def with_artifact(fault: Fault, runtime: str) -> dict[str, Any] | None:
    """The script cannot redo a repair, a `prepare` or a user's pipeline, so it gets the product."""
    if fault.artifact is None:
        return None
    artifact = fault.artifact()
    inputs = artifact.names_of(fault.graph.input_names)
    return {**_ship(fault, runtime), "inputs": inputs, "model": _ship_artifact(fault, artifact)}


def _ship(fault: Fault, runtime: str) -> dict[str, Any]:
    fault.ship(Path(__file__).with_name("reproduce_any.py"))
    return {"runner": _ship_code(fault, runtime, "runner.py"), "outputs": fault.graph.output_names}


def _ship_code(fault: Fault, path: str, file: str) -> str:
    """Copy the file of a `file.py:name`. Returns what the script must resolve."""
    place, _, name = path.rpartition(":")
    if not place.endswith(".py"):
        return path
    shutil.copyfile(place, fault.folder / file)
    return f"{file}:{name}"


def _ship_artifact(fault: Fault, artifact: Artifact) -> str:
    if artifact.path == fault.graph.path:
        return "model.onnx"
    source, copy = artifact.path, fault.folder / "converted"
    if not fault.adopted:
        shutil.copytree(source.parent, copy)
    elif source.is_dir():
        shutil.copytree(source, copy / source.name)
    else:  # The user's folder holds other things too. A model's files share its name.
        copy.mkdir()
        for path in source.parent.iterdir():
            if path.is_file() and path.name.startswith(f"{source.stem}."):
                shutil.copyfile(path, copy / path.name)
    return f"{copy.name}/{source.name}"
