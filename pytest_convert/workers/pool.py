"""The launchers of one run, and what it has learned about each interpreter."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pytest_convert.core.errors import SetupError
from pytest_convert.workers import installed

if TYPE_CHECKING:
    from pytest_convert.workers.worker import Launcher

T = TypeVar("T")
_BOOT = str(Path(__file__).with_name("boot.py"))
_FOR_PYTHON = {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}


class Pool:
    """It imports the launchers on first use, since they need numpy."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}
        self._answers: dict[str, dict[str, str | None]] = {}
        self._cleanups = contextlib.ExitStack()
        self._lock = threading.RLock()

    def python(
        self, python: str, preload: Sequence[str], environment: Mapping[str, str]
    ) -> Launcher:
        from pytest_convert.workers.forked import ForkServer
        from pytest_convert.workers.spawned import Spawner

        def make() -> Launcher:
            variables = {**os.environ, **_FOR_PYTHON, **environment}
            if hasattr(os, "fork"):
                return ForkServer([python, _BOOT], preload, variables)
            return Spawner([python, _BOOT, "stdio", *preload], variables, own_folder=False)

        return self._launcher((python, tuple(preload), tuple(environment.items())), make)

    def command(self, command: Sequence[str], environment: Mapping[str, str]) -> Launcher:
        from pytest_convert.workers.spawned import Spawner

        def make() -> Launcher:
            return Spawner(command, {**os.environ, **environment}, own_folder=True)

        return self._launcher((tuple(command), tuple(environment.items())), make)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` returned the first time that this run gave that key."""
        with self._lock:
            if key not in self._made:
                self._made[key] = make()
            made: T = self._made[key]
        return made

    def folder(self) -> Path:
        """An empty folder that lasts as long as the run."""
        made = tempfile.TemporaryDirectory(prefix="pytest-convert-")
        return Path(self._cleanups.enter_context(made))

    def installed(self, python: str, questions: Sequence[str]) -> dict[str, str]:
        """Those of the questions of `installed.ask` that have an answer in that interpreter."""
        known = self._answers.setdefault(python, {})
        if new := [question for question in questions if question not in known]:
            try:
                known |= installed.ask(python, new)
            except (OSError, ValueError, subprocess.SubprocessError):
                raise SetupError(
                    f"cannot run {python}: name a Python 3.10 or newer, such as .venv/bin/python"
                ) from None
        return {question: answer for question in questions if (answer := known[question])}

    def close(self) -> None:
        self._made.clear()
        self._cleanups.close()

    def _launcher(self, key: Hashable, make: Callable[[], Launcher]) -> Launcher:
        return self.once(key, lambda: self._cleanups.enter_context(contextlib.closing(make())))
