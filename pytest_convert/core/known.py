"""Known failures: strict, and as narrow as they are written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.core.plain import plain
from pytest_convert.core.results import Outcome, Stage, Status

T = TypeVar("T", str, int)

DEVICES = ("cpu", "cuda")
EXPORTERS = ("legacy", "dynamo")


def listed(value: T | Iterable[T] | None) -> tuple[T, ...]:
    """Users write one name or several, and both mean a list."""
    if value is None:
        return ()
    return (
        (value,)
        if isinstance(value, (str, int)) or not isinstance(value, Iterable)
        else tuple(value)
    )


@dataclass(frozen=True)
class KnownFailure:
    """The arguments of `convert_xfail`. Whatever is left out matches anything."""

    reason: str
    target: str | Sequence[str] | None = None
    stage: str | Sequence[str] | None = None
    opsets: int | Iterable[int] | None = None
    devices: str | Sequence[str] | None = None
    versions: str | Sequence[str] | Mapping[str, str] | None = None
    exporter: str | None = None

    def __post_init__(self) -> None:
        for name in ("target", "stage", "opsets", "devices"):
            value = plain(getattr(self, name))
            is_several = isinstance(value, Iterable) and not isinstance(value, str)
            object.__setattr__(self, name, tuple(map(plain, value)) if is_several else value)
        if not isinstance(self.reason, str):
            raise UsageError(f"convert_xfail takes its reason first, as text, not {self.reason!r}")
        require_known("stage", listed(self.stage), map(str, Stage))
        require_known("device", listed(self.devices), DEVICES)
        require_known("exporter", listed(self.exporter), EXPORTERS)
        if not all(isinstance(opset, int) for opset in listed(self.opsets)):
            raise UsageError(f"convert_xfail takes opsets as numbers, not {self.opsets!r}")

    def applies(
        self, opset: int | None, device: str, exporter: str, versions: Mapping[str, str | None]
    ) -> bool:
        """`versions` has every package that may be named, with None for those not installed."""
        return (
            (self.opsets is None or opset in listed(self.opsets))
            and (self.devices is None or device in listed(self.devices))
            and (self.exporter is None or exporter in listed(self.exporter))
            and self._versions_match(versions)
        )

    def _versions_match(self, installed: Mapping[str, str | None]) -> bool:
        from packaging.requirements import InvalidRequirement, Requirement

        if isinstance(self.versions, Mapping):
            wanted = tuple(f"{name}{bound}" for name, bound in self.versions.items())
        else:
            wanted = listed(self.versions)
        try:
            requirements = [Requirement(text) for text in wanted]
        except (InvalidRequirement, TypeError):
            requirements = []
        if len(requirements) != len(wanted) or not all(r.specifier for r in requirements):
            raise UsageError(
                f"convert_xfail cannot read versions={self.versions!r}: write it as "
                '"torch>=2.6" or {"torch": ">=2.6"}'
            )
        require_known("package", (r.name for r in requirements), installed)
        for requirement in requirements:
            version = installed[requirement.name]
            if version is None or not requirement.specifier.contains(version, prereleases=True):
                return False
        return True


def expect(outcomes: Mapping[str, Outcome], known: Iterable[KnownFailure]) -> dict[str, Outcome]:
    """Mark the failures that were expected, and the passes that were not."""
    judged = dict(outcomes)
    failed = {name for name, outcome in outcomes.items() if outcome.status is Status.FAILED}
    for failure in known:
        for name in listed(failure.target) or failed or outcomes:
            if name not in outcomes:
                continue
            if name not in failed:
                judged[name] = replace(outcomes[name], status=Status.XPASSED, reason=failure.reason)
            elif failure.stage is None or outcomes[name].stage in listed(failure.stage):
                judged[name] = replace(outcomes[name], status=Status.XFAILED, reason=failure.reason)
            elif judged[name].status is Status.FAILED:
                stages = " or ".join(listed(failure.stage))
                judged[name] = replace(outcomes[name], reason=f"stage {stages}: {failure.reason}")
    return judged
