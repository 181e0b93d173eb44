"""What every cell of a run shares: its options, the installed versions, the fork servers."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_convert.core.errors import SetupError
from pytest_convert.core.known import DEFAULT_TARGETS
from pytest_convert.core.results import Sizes
from pytest_convert.targets import BUILT_IN
from pytest_convert.workers import installed as versions

if TYPE_CHECKING:
    from pytest_convert.engine.gate.baseline import Baseline
    from pytest_convert.reference.shared import SharedOutputs
    from pytest_convert.workers.client import ForkServer


@dataclass(frozen=True)
class Options:
    seed: int = 0
    targets: tuple[str, ...] = DEFAULT_TARGETS
    examples: int | None = None
    sizes: Sizes = field(default_factory=dict)
    draw: int | None = None
    repairs: tuple[str, ...] | None = None
    paddle_python: str = sys.executable
    lite_python: str = sys.executable
    cache: Path | None = None
    keep: Path | None = None
    timeout: float | None = None
    """Seconds for any one step in a worker. Left out, each kind of step has its own limit."""
    memory: int = 256 << 20
    """The most bytes in one input. A model's activations take many times as much."""
    diagnosis: bool = True
    baseline: Baseline | None = None
    update_baseline: bool = False
    gpu: str | None = None
    """This process's share of the GPUs, as `CUDA_VISIBLE_DEVICES` names it."""

    @property
    def patience(self) -> float:
        """The time limit for a conversion or a load."""
        return self.timeout or 600


class Toolchain:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.targets = dict(BUILT_IN)
        self._servers: dict[tuple[str, tuple[str, ...], str], ForkServer] = {}
        self._installed: dict[str, dict[str, str]] = {}

    def installed(self, python: str = sys.executable) -> Mapping[str, str]:
        if python not in self._installed:
            try:
                here = python == sys.executable
                found = versions.installed() if here else versions.installed_in(python)
            except (OSError, ValueError, subprocess.SubprocessError):
                raise SetupError(
                    f"cannot run {python}: name a Python 3.10 or newer, such as .venv/bin/python"
                ) from None
            self._installed[python] = found
        return self._installed[python]

    @cached_property
    def versions(self) -> dict[str, str]:
        found = dict(self.installed())
        theirs = self.installed(self.options.paddle_python)
        for name in ("paddlepaddle", "x2paddle"):
            found.pop(name, None)
            if name in theirs:
                found[name] = theirs[name]
        return {name: found[name] for name in versions.NAMES if name in found}

    @cached_property
    def shared_outputs(self) -> SharedOutputs:
        from pytest_convert.reference.shared import SharedOutputs

        return SharedOutputs()

    def server(
        self,
        python: str,
        preload: Sequence[str],
        device: str = "cpu",
        environment: Mapping[str, str] | None = None,
    ) -> ForkServer:
        from pytest_convert.workers.client import ForkServer

        # A process that has started CUDA cannot fork, and importing Paddle's GPU build starts it.
        # So CPU servers see no GPU, and a CUDA worker imports its library after the fork.
        preload, visible = (preload, "") if device == "cpu" else ((), self.options.gpu)
        gpus = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
        environment = {**gpus, **(environment or {})}
        key = (python, tuple(preload), str(environment))
        if key not in self._servers:
            self._servers[key] = ForkServer(python, preload, environment)
        return self._servers[key]

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()
