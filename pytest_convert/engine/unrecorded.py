"""Finding our files in a folder that has no record of them, by what the files themselves say.

Release 0.2.0 wrote no record, and a copy of a folder may have lost it.
"""

from __future__ import annotations

from pathlib import Path

from pytest_convert.backends import registry
from pytest_convert.core import files
from pytest_convert.core.errors import UsageError
from pytest_convert.core.owned import MANIFEST

_MANIFEST_KEYS = {"format", "target", "model", "versions", "repairs", "inputs", "checked"}
_CASE_KEYS = {"runtime", "device", "settings", "expected_from", "versions"}
_REPRODUCER = r"case\.json|(reproduce|runtime)\.py|(inputs|expected|allowed)\.npz"
_TEST_DATA = r"test_data_set_[0-2]/(input|output)_\d+\.pb"


def converted(folder: Path) -> set[str]:
    """A verified model and its manifest."""
    manifest = files.json_or_none(folder / MANIFEST)
    if not isinstance(manifest, dict) or not manifest.keys() >= _MANIFEST_KEYS:
        return set()
    return {MANIFEST, *_model_files(manifest["target"], folder, str(manifest["model"]))}


def kept(folder: Path) -> set[str]:
    """One cell's files under --convert-keep."""
    found = set()
    if (folder / "test_data_set_0").is_dir() and (graph := _graph(folder)):
        found = graph | files.matching(folder, _TEST_DATA)
    for part in folder.glob("*/"):
        case = files.json_or_none(part / "case.json")
        if isinstance(case, dict) and case.keys() >= _CASE_KEYS:
            names = _graph(part) | files.matching(part, _REPRODUCER)
            names |= _model_files(case["runtime"], part, None)
        elif part.name.endswith("-failed"):
            names = _model_files(part.name.removesuffix("-failed"), part, None)
        else:
            names = converted(part)
        found |= {f"{part.name}/{name}" for name in names}
    return found


def _model_files(name: object, folder: Path, model: str | None) -> set[str]:
    target = registry.built_in().get(str(name))
    return target.files_of(folder, model) if target else set()


def _graph(folder: Path) -> set[str]:
    from pytest_convert.spec import onnx_file

    try:
        return {"model.onnx", *onnx_file.read(folder / "model.onnx").data_files}
    except UsageError:
        return set()
