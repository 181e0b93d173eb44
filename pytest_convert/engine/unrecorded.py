"""Finding our files in a folder that has no record of them, by what the files themselves say.

Release 0.2.0 wrote no record, and a copy of a folder may have lost it.
"""

from __future__ import annotations

import re
from pathlib import Path

from pytest_convert.core import files
from pytest_convert.core.errors import UsageError
from pytest_convert.core.owned import MANIFEST

_MANIFEST_KEYS = {"format", "target", "model", "versions", "repairs", "inputs", "checked"}
_CASE_KEYS = {"runtime", "device", "settings", "onnx_api", "expected_from", "versions"}
_INFERENCE = r"model\.(json|pdmodel|pdiparams|pdiparams\.info|nb)"
_DYGRAPH = r"x2paddle_code\.py|model\.pdparams|x2paddle_kernels/\w+\.py"
_REPRODUCER = (
    rf"case\.json|reproduce\.py|(inputs|expected|allowed)\.npz|inference_model/{_INFERENCE}"
)
_TEST_DATA = r"test_data_set_[0-2]/(input|output)_\d+\.pb"


def converted(folder: Path) -> set[str]:
    """A verified model and its manifest."""
    manifest = files.json_or_none(folder / MANIFEST)
    if not isinstance(manifest, dict) or not manifest.keys() >= _MANIFEST_KEYS:
        return set()
    model = str(manifest["model"])
    if model == "x2paddle_code.py":
        return {MANIFEST, *_matching(folder, _DYGRAPH)}
    if model == "model.json" and not _is_paddle_program(folder / model):
        return {MANIFEST}  # TensorFlow.js, for one, names its models so too.
    weights = {"model.pdiparams", "model.pdiparams.info"}
    source = {"model.pdmodel"} if model == "model.nb" else set()
    return {MANIFEST, model, *weights, *source}


def kept(folder: Path) -> set[str]:
    """One cell's files under --convert-keep."""
    found = set()
    if (folder / "test_data_set_0").is_dir() and (graph := _graph(folder)):
        found = graph | _matching(folder, _TEST_DATA)
    for part in folder.glob("*/"):
        case = files.json_or_none(part / "case.json")
        if isinstance(case, dict) and case.keys() >= _CASE_KEYS:
            names = _graph(part) | _matching(part, _REPRODUCER)
        elif part.name.endswith("-failed"):
            names = _matching(part, f"{_INFERENCE}|{_DYGRAPH}")
        else:
            names = converted(part)
        found |= {f"{part.name}/{name}" for name in names}
    return found


def _is_paddle_program(path: Path) -> bool:
    program = files.json_or_none(path)
    return isinstance(program, dict) and "base_code" in program


def _matching(folder: Path, pattern: str) -> set[str]:
    return {name for name in files.listing(folder) if re.fullmatch(pattern, name)}


def _graph(folder: Path) -> set[str]:
    from pytest_convert.spec import onnx_file

    try:
        return {"model.onnx", *onnx_file.read(folder / "model.onnx").data_files}
    except UsageError:
        return set()
