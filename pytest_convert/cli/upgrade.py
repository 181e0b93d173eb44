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
from pytest_convert.reports import changes
from pytest_convert.upgrades import suite as upgrade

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
    for parser in (attempt, search):
        parser.add_argument(
            "--environments",
            type=Path,
            metavar="DIR",
            help=f"where environments are kept for reuse (default: {_ENVIRONMENTS})",
        )


@contextlib.contextmanager
def _suite(arguments: argparse.Namespace) -> Iterator[upgrade.Suite]:
    if "--convert-update-baseline" in arguments.pytest:
        raise UsageError("this command makes its own baseline: drop --convert-update-baseline")
    # The default is not made yet: pytest adds its .gitignore only to a cache that it creates.
    root = _ENVIRONMENTS.absolute()
    if arguments.environments:
        root = parsing.writable_folder(arguments.environments.absolute())
    with tempfile.TemporaryDirectory() as folder:
        yield upgrade.Suite(
            arguments.pytest, Path(folder), root, lambda s: print(s, file=sys.stderr)
        )


def _show(attempt: upgrade.Attempt) -> None:
    if attempt.gate:
        for line in changes.lines(attempt.gate):
            print(line.text)
    if attempt.output:
        print(f"Tests that ran before now fail, or cannot run:\n{attempt.output}")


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
