"""All that it takes to run a target's verified model again, from another process.

`try` and `bisect` have each run of the suite leave its kits behind. They can then load the old and
the new model side by side, each under its own versions, and time them in turns.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.host import Host
from pytest_convert.backends.session import Session
from pytest_convert.backends.target import Target
from pytest_convert.core import cache, typed_json
from pytest_convert.core.arrays import Arrays
from pytest_convert.core.results import Sizes
from pytest_convert.graph import Graph


@dataclass(frozen=True)
class Kit:
    cell: str
    target: str
    is_asked_for: bool
    """Whether the suite itself was given an option about times."""
    max_slowdown: float | None
    python: str | None
    """None where the worker is another program, which lasts only as long as its run."""
    preload: Sequence[str]
    runtime: str
    device: str
    settings: Mapping[str, Any]
    model: str
    renamed: Mapping[str, str]
    input_types: Mapping[str, str]
    names: Sequence[str]
    sizes: Sequence[Sizes]
    """Those of each input that is saved beside the model."""

    @property
    def key(self) -> str:
        return cache.key(self.cell, self.target)

    def write(self, root: Path, model: Path, inputs: Sequence[Arrays]) -> None:
        folder = root / self.key
        (folder / "model").mkdir(parents=True, exist_ok=True)
        if model.suffix == ".onnx":  # It may lie among the user's other files.
            Graph(model).copy(folder / "model" / model.name)
        else:
            shutil.copytree(model.parent, folder / "model", dirs_exist_ok=True)
        for number, arrays in enumerate(inputs):
            np.savez(folder / f"{number}.npz", *(arrays[name] for name in self.names))
        (folder / "kit.json").write_text(json.dumps(typed_json.plain(self)))

    @classmethod
    def all_in(cls, root: Path) -> Iterator[Kit]:
        for path in sorted(root.glob("*/kit.json")):
            yield typed_json.convert(json.loads(path.read_text()), cls)

    def inputs(self, root: Path, sizes: Sizes) -> Arrays:
        with np.load(root / self.key / f"{self.sizes.index(sizes)}.npz") as saved:
            return dict(zip(self.names, saved.values(), strict=True))

    def session(self, root: Path, host: Host) -> Session:
        known = {"name": self.target, "title": self.target, "python": self.python}
        kind = type(
            "Recorded", (Target,), {**known, "runtime": self.runtime, "preload": self.preload}
        )
        path = root / self.key / "model" / self.model
        artifact = Artifact(path, self.renamed, input_types=self.input_types)
        return Session(kind(host), artifact, self.device, self.settings)
