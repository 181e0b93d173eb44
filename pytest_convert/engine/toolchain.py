"""What every cell of a run shares: its configuration, its targets and their workers."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from pytest_convert.backends import registry
from pytest_convert.backends.host import Deployment, Host, Package
from pytest_convert.backends.repair import Asked, require_known_repairs
from pytest_convert.backends.target import Target
from pytest_convert.core.config import DEFAULT_TARGETS, Config
from pytest_convert.core.errors import require_known
from pytest_convert.core.results import Interpreter
from pytest_convert.workers.pool import Pool

if TYPE_CHECKING:
    from pytest_convert.reference.shared import SharedOutputs

_BEFORE_TARGETS = ("python", "torch", "onnx")
_AFTER_TARGETS = ("numpy", "onnxscript", "onnxsim")
"""The packages that every report records, in the order in which it does."""


class Toolchain:
    def __init__(self, config: Config, added: Iterable[object] = ()) -> None:
        """`added` are the targets that the hook gave."""
        self.config = config
        self.pool = Pool()
        self.targets = registry.installed(config.targets) | registry.by_name(added)
        require_known("target", config.targets, self.targets)
        self.require_known_repairs(config.repairs)

    @property
    def host(self) -> Host:
        config = self.config
        return Host(self.pool, config.backend_options, config.cache, config.timeout, config.gpu)

    def target(
        self, name: str, deployment: Deployment | None = None, expects_refusal: bool = False
    ) -> Target:
        host = replace(self.host, expects_refusal=expects_refusal)
        return self.targets[name](host, deployment or Deployment())

    @property
    def selected(self) -> list[Target]:
        return [self.target(name) for name in self.config.targets]

    def require_known_repairs(self, asked: Asked) -> None:
        names = [name for target in self.targets.values() for name in target.repairs]
        require_known_repairs(asked, dict.fromkeys(names))

    @property
    def _recorded(self) -> list[Target]:
        """The default targets are always among them, so that a partial run records the same."""
        names = dict.fromkeys([*DEFAULT_TARGETS, *self.config.targets])
        return [self.target(name) for name in names]

    @property
    def packages(self) -> list[str]:
        """Those whose versions this run records, installed or not."""
        of_targets = [name for target in self._recorded for name in target.package_names()]
        return list(dict.fromkeys([*_BEFORE_TARGETS, *of_targets, *_AFTER_TARGETS]))

    @property
    def versions(self) -> dict[str, str]:
        found = self.host.versions(sys.executable, [*_BEFORE_TARGETS, *_AFTER_TARGETS])
        for target in self._recorded:
            found = target.versions() | found
        return {name: found[name] for name in self.packages if name in found}

    @property
    def nameable_versions(self) -> dict[str, str | None]:
        """Each package that a known failure may name, with its version if this run records one."""
        others = [name for target in self.targets.values() for name in target.package_names()]
        versions = self.versions
        return {name: versions.get(name) for name in [*self.packages, *others]}

    @property
    def interpreters(self) -> tuple[Interpreter, ...]:
        here = {*_BEFORE_TARGETS, *_AFTER_TARGETS}
        elsewhere: dict[tuple[str, str], set[str]] = {}
        for target in self._recorded:
            names = {name for each in target.packages for name in Package.of(each).distributions}
            if target.python_option and target.python != sys.executable:
                elsewhere.setdefault((target.python_option, target.python), set()).update(names)
            else:
                here |= names
        return tuple(
            Interpreter(option, python, tuple(sorted(names)), tuple(sorted(names & here)))
            for (option, python), names in elsewhere.items()
        )

    @cached_property
    def shared_outputs(self) -> SharedOutputs:
        from pytest_convert.reference.shared import SharedOutputs

        return SharedOutputs()

    def close(self) -> None:
        self.pool.close()
