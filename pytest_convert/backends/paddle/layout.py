"""The files that a Paddle model is made of."""

from __future__ import annotations

from pathlib import Path

from pytest_convert.core import files

DYGRAPH_CODE, DYGRAPH_WEIGHTS = "x2paddle_code.py", "model.pdparams"
_INFERENCE = r"(inference_model/)?model\.(json|pdmodel|pdiparams|pdiparams\.info|nb)"
_DYGRAPH = r"x2paddle_code\.py|model\.pdparams|x2paddle_kernels/\w+\.py"


def find_program(path: Path) -> Path | None:
    """Paddle 3 saves `model.json` and Paddle 2 `model.pdmodel`; X2Paddle puts it in a subfolder."""
    if path.is_file():
        return path
    for folder in (path, path / "inference_model"):
        found = sorted(folder.glob("*.pdmodel")) or [
            program
            for program in folder.glob("*.json")
            if program.stem == "model" or program.with_suffix(".pdiparams").exists()
        ]
        if len(found) == 1:
            return found[0]
    return None


def files_of(folder: Path, model: str | None) -> set[str]:
    if model is None:
        return files.matching(folder, f"{_INFERENCE}|{_DYGRAPH}")
    if model == DYGRAPH_CODE:
        return files.matching(folder, _DYGRAPH)
    if model == "model.json" and not _is_program(folder / model):
        return set()  # TensorFlow.js, for one, names its models so too.
    found = {model, "model.pdiparams", "model.pdiparams.info"}
    if model == "model.nb":
        found.add("model.pdmodel")
    return found


def _is_program(path: Path) -> bool:
    program = files.json_or_none(path)
    return isinstance(program, dict) and "base_code" in program
