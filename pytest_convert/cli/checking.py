"""What `check`, `convert` and `run` share: their options, their job, and showing a result."""

from __future__ import annotations

import argparse
import contextlib
import functools
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_convert.backends import registry
from pytest_convert.cli import declarations, hooked
from pytest_convert.core import imports, options
from pytest_convert.core.config import Config
from pytest_convert.core.errors import SetupError, require_known
from pytest_convert.core.heartbeat import Heartbeat
from pytest_convert.core.known import DEVICES
from pytest_convert.core.phrases import FrontEnd
from pytest_convert.core.results import Result, Status
from pytest_convert.core.text import joined, printable
from pytest_convert.engine.toolchain import Toolchain
from pytest_convert.reports import failures, passes
from pytest_convert.spec.arguments import Arguments

if TYPE_CHECKING:
    from pytest_convert.engine.job import Job

_STANDARD_ERROR = 2


def add_options(parser: argparse.ArgumentParser) -> None:
    declarations.add_options(parser)
    for option in (*options.TABLE, *registry.options()):
        flag, text = f"--{option.name}", option.help
        if option.in_command and option.metavar is None:
            parser.add_argument(flag, dest=option.name, action="store_const", const=True, help=text)
        elif option.in_command:
            parser.add_argument(flag, dest=option.name, metavar=option.metavar, help=text)


def _given(arguments: argparse.Namespace, name: str) -> options.Given | None:
    value = vars(arguments).get(name)
    return None if value is None else options.Given(value, f"--{name}", Path.cwd())


def config_of(arguments: argparse.Namespace) -> Config:
    source = functools.partial(_given, arguments)
    seed = options.SEED.read(source)
    config = options.read_config(source, registry.options())
    return replace(config, seed=options.fresh_seed() if seed is None else seed)


@contextlib.contextmanager
def toolchain_of(arguments: argparse.Namespace) -> Iterator[Toolchain]:
    config = config_of(arguments)
    with contextlib.closing(Toolchain(config, added=hooked.targets(config.targets))) as toolchain:
        yield toolchain


def started(arguments: argparse.Namespace, toolchain: Toolchain) -> str:
    """Start the workers, and return the device once it has been seen to work."""
    device = ",".join(options.DEVICE.read(functools.partial(_given, arguments)) or ["cpu"])
    require_known("device", [device], DEVICES)
    for target in toolchain.selected:
        target.require_installed()
        target.warm_up()  # They import while this process does.
    imports.preload(["pytest_convert.engine.roundtrip", "pytest_convert.search.draws"])
    from pytest_convert.backends.cuda import missing_for_cuda

    if device == "cuda" and (missing := missing_for_cuda(toolchain.selected)):
        raise SetupError("\n  ".join(["device cuda does not work here:", *missing]))
    return device


@contextlib.contextmanager
def job_of(toolchain: Toolchain, name: str, device: str, given: Arguments) -> Iterator[Job]:
    from pytest_convert.engine.job import Cell, Job

    with tempfile.TemporaryDirectory() as folder:
        cell = Cell(
            id=name,
            name=None,
            opset=None,
            device=device,
            folder=Path(folder),
            heartbeat=Heartbeat(_STANDARD_ERROR, name),
            front_end=FrontEnd.COMMAND,
        )
        yield Job(toolchain, cell, given)


def show(result: Result) -> None:
    for name, outcome in result.targets.items():
        if outcome.status is Status.PASSED:
            who = joined(result.name and f"{printable(result.name)}:", name)
            print(f"{who} passes: {passes.coverage(outcome)}")
            if applied := [r for r in outcome.repairs if r not in registry.default_repairs()]:
                print(f"  repaired with {', '.join(applied)}")
            for note in outcome.notes:
                print(f"  {note}")
    if not result.ok:
        print(failures.summary(result))


def show_seed(toolchain: Toolchain) -> None:
    print(f"To repeat this run, add --seed={toolchain.config.seed}.")
