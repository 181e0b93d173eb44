"""`pytest-convert try` and `pytest-convert bisect`."""

from __future__ import annotations

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from pytest_convert.core import parsing
from pytest_convert.core.errors import UsageError
from pytest_convert.core.options import DEFAULT_MAX_SLOWDOWN
from pytest_convert.core.results import format_sizes
from pytest_convert.core.text import printable
from pytest_convert.reports import changes
from pytest_convert.upgrades import suite as upgrade
from pytest_convert.upgrades.timing import Timings

_ENVIRONMENTS = Path(".pytest_cache/d/convert/environments")


def register(commands: Any) -> None:
    rest = "Arguments after -- go to pytest."
    attempt = commands.add_parser("try", help="show what other versions would change", epilog=rest)
    attempt.add_argument("requirements", nargs="+", type=Requirement, metavar="PACKAGE==VERSION")
    attempt.set_defaults(run=run_try)
    search = commands.add_parser("bisect", help="name the first release that breaks", epilog=rest)
    search.add_argument("package", type=Requirement)
    search.add_argument("good", type=Version, help="a release that works")
    search.add_argument("bad", type=Version, help="a release that does not")
    search.set_defaults(run=run_bisect)
    attempt.set_defaults(times_unasked=True)
    search.set_defaults(times_unasked=False)
    for parser in (attempt, search):
        parser.add_argument(
            "--convert-max-slowdown",
            "--max-slowdown",
            metavar="RATIO",
            help=f"fail past this ratio of times, or off (default for try: {DEFAULT_MAX_SLOWDOWN})",
        )
        parser.add_argument(
            "--convert-latency",
            "--latency",
            dest="times_unasked",
            action="store_true",
            default=argparse.SUPPRESS,
            help="count a slowdown as breaking, as try always does",
        )
        parser.add_argument(
            "--environments",
            type=Path,
            metavar="DIR",
            help=f"where environments are kept for reuse (default: {_ENVIRONMENTS})",
        )


@contextlib.contextmanager
def _suite(arguments: argparse.Namespace) -> Iterator[upgrade.Suite]:
    if "--convert-update-baseline" in arguments.rest:
        raise UsageError("this command makes its own baseline: drop --convert-update-baseline")
    # The default is not made yet: pytest adds its .gitignore only to a cache that it creates.
    root = _ENVIRONMENTS.absolute()
    if arguments.environments:
        root = parsing.writable_folder(arguments.environments.absolute())
    limit = arguments.convert_max_slowdown
    with tempfile.TemporaryDirectory() as folder:
        yield upgrade.Suite(
            arguments.rest,
            Path(folder),
            root,
            lambda text: print(text, file=sys.stderr),
            None if limit is None else parsing.ratio(limit),
            arguments.times_unasked,
        )


def _show(attempt: upgrade.Attempt) -> None:
    if attempt.gate:
        for line in changes.lines(attempt.gate):
            print(line.text)
    for text in _times(attempt.timings):
        print(printable(text))
    if attempt.output:
        print(f"Tests that ran before now fail, or cannot run:\n{attempt.output}")


def _times(timings: Timings) -> Iterator[str]:
    for timing in timings.timed:
        if timing.ratio > timing.limit:
            kind = "slower" if timing.is_slower else "slower, but within the noise"
            where = f" at {format_sizes(timing.sizes)}" if timing.sizes else ""
            yield (
                f"{kind}: {timing.cell} {timing.target}{where}: {timing.ratio:.2f} times as long, "
                f"from {timing.before * 1000:.3g} ms to {timing.after * 1000:.3g} ms"
            )
    yield from timings.untimed
    if ratios := [timing.ratio for timing in timings.timed]:
        yield (
            f"Timed in turns, {len(ratios)} inputs took {min(ratios):.2f} to {max(ratios):.2f} "
            f"times as long, and {len(timings.slower) or 'none'} of them too long."
        )


def run_try(arguments: argparse.Namespace) -> int:
    with _suite(arguments) as suite:
        suite.record()
        attempt = suite.attempt([str(requirement) for requirement in arguments.requirements])
    _show(attempt)
    return attempt.broke


def run_bisect(arguments: argparse.Namespace) -> int:
    package = arguments.package.name
    with _suite(arguments) as suite:
        found = upgrade.bisect(suite, package, arguments.good, arguments.bad)
    if found is None:
        print(f"{package} {arguments.bad} breaks nothing that works with {arguments.good}.")
        return 1
    print(f"{package} {found.first_bad} is the first release that breaks; {found.last_good} works.")
    if found.passed_over:
        print(
            f"Between them, these could not be installed: {', '.join(map(str, found.passed_over))}"
        )
    _show(found.attempt)
    return 0
