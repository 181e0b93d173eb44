"""Running the suite on other versions: once, or as a search for the release that broke it."""

from __future__ import annotations

import math
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from pytest_convert.core.changes import ChangeKind, GateSummary
from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Interpreter
from pytest_convert.reports import document
from pytest_convert.upgrades import overlay
from pytest_convert.upgrades.timing import Race, Timings


@dataclass(frozen=True)
class Attempt:
    broke: bool
    gate: GateSummary | None
    output: str
    """pytest's last words, where the gate alone does not explain its exit status."""
    timings: Timings = field(default_factory=Timings)


@dataclass
class Suite:
    """The user's tests, with a baseline of their own in `folder`."""

    arguments: Sequence[str]
    folder: Path
    environments: Path
    say: Callable[[str], None]
    max_slowdown: float | None = None
    """Infinite where nothing is to be timed. Left out, the suite's own options decide."""
    times_unasked: bool = True
    _interpreters: Sequence[Interpreter] = field(default=(), init=False)
    _already_failing: set[str] = field(default_factory=set, init=False)

    def record(self, requirements: Sequence[str] = ()) -> None:
        if requirements:  # Only pytest knows whether an ini file names another interpreter.
            collected, _ = self._run((), "--collect-only")
            if collected:
                self._interpreters = collected.interpreters
        report, output = self._run(requirements, "--convert-update-baseline", *self._kits("old"))
        if not report or report.exit_status not in (0, 1) or not any(c.entry for c in report.cells):
            raise UsageError(
                f"the suite checked no conversion, so nothing can be compared:\n{output}"
            )
        self._already_failing = set(report.failed_tests)
        if not requirements:
            self._interpreters = report.interpreters

    def attempt(self, requirements: Sequence[str]) -> Attempt:
        report, output = self._run(requirements, *self._kits("new"))
        if not report or report.exit_status not in (0, 1) or not report.gate:
            return Attempt(True, None, output)
        regressed = bool(report.gate.regressions)
        explained = {
            change.id for change in report.gate.changes if change.kind is not ChangeKind.MISSING
        }
        others = set(report.failed_tests) - self._already_failing - explained
        only_if_asked = not self.times_unasked and self.max_slowdown is None
        race = Race(self.folder / "old", self.folder / "new", self.max_slowdown, only_if_asked)
        timings = race.run()
        broke = regressed or bool(others) or bool(timings.slower)
        return Attempt(broke, report.gate, output if others else "", timings)

    def _kits(self, name: str) -> list[str]:
        """The option that has a run leave its models in an empty folder of that name."""
        if self.max_slowdown == math.inf:
            return []
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return [f"--convert-timing-kits={self.folder / name}"]

    def _run(self, requirements: Sequence[str], *flags: str) -> tuple[document.Report | None, str]:
        python, ours, path = sys.executable, list(requirements), self.folder / "report.json"
        if requirements:
            self.say(f"Preparing {' '.join(requirements)}")
        names = {text: canonicalize_name(Requirement(text).name) for text in requirements}
        for other in self._interpreters:
            if theirs := [text for text in requirements if names[text] in other.packages]:
                made = overlay.overlay(other.python, theirs, self.environments)
                flags = (*flags, f"--convert-{other.option}={made}")
                ours = [text for text in ours if text not in theirs or names[text] in other.shared]
        if ours:
            python = overlay.overlay(python, ours, self.environments)
        if "--collect-only" not in flags:
            self.say(f"Running the suite with {' '.join(requirements) or 'the current versions'}")
        path.unlink(missing_ok=True)
        own = [f"--convert-baseline={self.folder / 'baseline.json'}", f"--convert-json={path}"]
        own += ["--convert-diagnosis=off", "--maxfail=0", *flags]
        # What these runs find is no verdict on the job that they run in.
        environment = {k: v for k, v in os.environ.items() if k != "GITHUB_ACTIONS"}
        command = [python, "-m", "pytest", *self.arguments, *own]
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace"
        )
        output = "\n".join((done.stdout + done.stderr).splitlines()[-25:])
        return document.read(path) if path.exists() else None, output


@dataclass(frozen=True)
class Bisection:
    last_good: Version
    first_bad: Version
    attempt: Attempt
    passed_over: Sequence[Version]


def bisect(suite: Suite, package: str, good: Version, bad: Version) -> Bisection | None:
    """None if `bad` breaks nothing that works with `good`. Either may be the newer."""
    low, high = sorted((good, bad))
    between = [release for release in overlay.releases(package) if low < release < high]
    between.sort(reverse=good > bad)
    suite.record([f"{package}=={good}"])
    found, passed_over = suite.attempt([f"{package}=={bad}"]), []
    if not found.broke:
        return None
    while between:
        release = between.pop(middle := len(between) // 2)
        try:
            attempt = suite.attempt([f"{package}=={release}"])
        except overlay.CannotInstall as error:
            suite.say(f"  {release} cannot be installed, and is passed over: {error}")
            passed_over.append(release)
            continue
        suite.say(f"  {release} {'breaks it' if attempt.broke else 'works'}")
        if attempt.broke:
            bad, found, between = release, attempt, between[:middle]
        else:
            good, between = release, between[middle:]
    unknown = [release for release in passed_over if min(good, bad) < release < max(good, bad)]
    return Bisection(good, bad, found, sorted(unknown))
