"""What a target is handed: the means to run things, and how one cell deploys it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_convert.backends.artifact import Settings
from pytest_convert.workers.pool import Pool

if TYPE_CHECKING:
    from pytest_convert.workers.worker import Launcher

Ranges = Mapping[str, Sequence[tuple[int, int]]]
"""By input, the least and the most size of each axis."""
_SLOW_STEP = 600
"""Seconds for a conversion or a load, where no timeout is given."""
_ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "NVIDIA_TF32_OVERRIDE": "0"}
"""Every worker gets these, since converters and simplifiers import ONNX Runtime too."""


@dataclass(frozen=True)
class Deployment:
    device: str = "cpu"
    settings: Settings = field(default_factory=dict)
    ranges: Ranges = field(default_factory=dict)


@dataclass(frozen=True)
class Package:
    """A package that is published under several names, such as one for each kind of hardware."""

    name: str
    builds: Sequence[str] = ()

    @classmethod
    def of(cls, declared: str | Package) -> Package:
        return cls(declared) if isinstance(declared, str) else declared

    @property
    def distributions(self) -> tuple[str, ...]:
        return self.name, *self.builds


@dataclass(frozen=True)
class Accelerator:
    """Something other than the plain CPU that a pass must show its work to have run on."""

    name: str = "CUDA"
    title: str = "the GPU"
    fallback: str = "the CPU"
    advice: str = 'Keep this test to the CPU with @pytest.mark.convert_devices("cpu")'
    """What to do where nothing runs on it."""
    libraries: str = "cuDNN"
    """What has its kernels, besides the runtime."""


@dataclass(frozen=True)
class Host:
    pool: Pool
    options: Mapping[str, str] = field(default_factory=dict)
    """Those of the backends' own options that were given, by name."""
    cache: Path | None = None
    timeout: float | None = None
    gpu: str | None = None
    expects_refusal: bool = False
    """Whether a refusal of the usual converter's would not fail the test, and so may be cached."""

    @property
    def slow_timeout(self) -> float:
        """The time limit for a conversion or a load."""
        return self.timeout or _SLOW_STEP

    def python(
        self,
        python: str,
        preload: Sequence[str],
        device: str = "cpu",
        environment: Mapping[str, str] | None = None,
    ) -> Launcher:
        # A process that has started CUDA cannot fork, and importing a GPU build may start it. So
        # a CUDA worker imports its library after the fork.
        if device != "cpu":
            preload = ()
        return self.pool.python(python, preload, self._environment(device, environment))

    def command(
        self,
        command: Sequence[str],
        device: str = "cpu",
        environment: Mapping[str, str] | None = None,
    ) -> Launcher:
        return self.pool.command(command, self._environment(device, environment))

    def versions(self, python: str, packages: Sequence[str | Package]) -> dict[str, str]:
        """Those of the packages that an interpreter has."""
        names = {package.name: package.distributions for package in map(Package.of, packages)}
        found = self.pool.installed(python, [name for each in names.values() for name in each])
        versions: dict[str, str] = {}
        for package, distributions in names.items():
            for name in distributions:
                if name in found:
                    versions.setdefault(package, found[name])
        return versions

    def _environment(self, device: str, more: Mapping[str, str] | None) -> dict[str, str]:
        environment = {**_ENVIRONMENT, **(more or {})}
        if device == "cpu":
            environment["CUDA_VISIBLE_DEVICES"] = ""
        elif self.gpu is not None:
            environment["CUDA_VISIBLE_DEVICES"] = self.gpu
        return environment
