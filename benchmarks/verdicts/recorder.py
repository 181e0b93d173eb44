"""A runtime that wraps another, and saves what it is given and what it answers."""

from __future__ import annotations

import pkgutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


class Recorder:
    """Made and run in a worker. Its settings name the real `runtime`, and a `folder`."""

    def __init__(self, path: str, device: str, settings: Mapping[str, Any]) -> None:
        settings = dict(settings)
        self._folder = Path(settings.pop("folder"))
        self._runtime = pkgutil.resolve_name(settings.pop("runtime"))(path, device, settings)
        self.inputs = self._runtime.inputs

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        outputs = self._runtime.run(feeds)
        # The plugin may kill a worker at any time, so a file gets its suffix only once it is whole.
        partial = self._folder / f"{time.monotonic_ns():020}.partial"
        with partial.open("wb") as file:
            np.savez(file, *outputs, **feeds)
        partial.rename(partial.with_suffix(".npz"))
        return outputs
