"""`pytest-convert check` and `pytest-convert convert`, for an .onnx file that has no test yet."""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_convert.backends import registry
from pytest_convert.cli import declarations, hooked
from pytest_convert.core import imports, options, owned, parsing
from pytest_convert.core.config import Config
from pytest_convert.core.errors import SetupError, UsageError, require_known
from pytest_convert.core.known import DEVICES
from pytest_convert.core.phrases import FrontEnd
from pytest_convert.core.results import Result, Status
from pytest_convert.engine import unrecorded
from pytest_convert.engine.toolchain import Toolchain
from pytest_convert.reports import failures, passes
from pytest_convert.spec.arguments import FileArguments

_CONVERT_DEFAULTS = {"targets": "paddle", "repairs": "auto"}


def register(commands: Any) -> None:
    check = commands.add_parser("check", help="check an .onnx file in each target")
    check.add_argument("--print-test", action="store_true", help="print this as a test, and stop")
    check.set_defaults(run=run_check)
    defaults = " ".join(f"--{name}={value}" for name, value in _CONVERT_DEFAULTS.items())
    convert = commands.add_parser(
        "convert",
        help="convert for one target, and write the model only if it passes",
        epilog=f"Here the defaults are {defaults}.",
    )
    convert.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    for parser in (check, convert):
        parser.add_argument("model", type=Path)
        declarations.add_options(parser)
        for option in (*options.TABLE, *registry.options()):
            if option.in_command:
                flag, text = f"--{option.name}", option.help
                parser.add_argument(flag, dest=option.name, metavar=option.metavar, help=text)
    convert.set_defaults(run=run_convert, **_CONVERT_DEFAULTS)


def run_check(arguments: argparse.Namespace) -> int:
    if arguments.print_test:
        print(declarations.as_test(arguments, _config(arguments)))
        return 0
    with _toolchain(arguments) as toolchain, _checked(arguments, toolchain) as result:
        return not result.ok


def run_convert(arguments: argparse.Namespace) -> int:
    output = owned.Folder(Path(os.path.realpath(arguments.output)), unrecorded.converted)
    _require_replaceable(output)
    with _toolchain(arguments) as toolchain:
        target, *others = toolchain.selected
        if others or not target.converts:
            raise UsageError("--targets must name one target that has a converter")
        with _checked(arguments, toolchain) as result:
            if not result.ok:
                print(f"Nothing was written to {arguments.output}.")
                return 1
            try:
                with output.replacing() as folder:
                    shutil.copytree(result.artifacts[target.name], folder, dirs_exist_ok=True)
            except OSError as error:
                raise UsageError(f"cannot write {output.path}: {error}") from None
    print(f"Wrote the verified model to {arguments.output}.")
    return 0


def _require_replaceable(output: owned.Folder) -> None:
    """The folder is what users deploy, so it must hold nothing but an earlier conversion."""
    if os.path.lexists(output.path) and not output.path.is_dir():
        raise UsageError(f"{output.path} is a file: name a folder")
    parsing.writable_folder(output.path if output.path.exists() else output.path.parent)
    contents = output.contents()
    output.refuse(contents.edited | contents.added)


def _given(arguments: argparse.Namespace, name: str) -> options.Given | None:
    value = vars(arguments).get(name)
    return None if value is None else options.Given(value, f"--{name}", Path.cwd())


def _config(arguments: argparse.Namespace) -> Config:
    source = functools.partial(_given, arguments)
    seed = options.SEED.read(source)
    config = options.read_config(source, registry.options())
    return replace(config, seed=options.fresh_seed() if seed is None else seed)


def _toolchain(arguments: argparse.Namespace) -> contextlib.closing[Toolchain]:
    config = _config(arguments)
    return contextlib.closing(Toolchain(config, added=hooked.targets(config.targets)))


@contextlib.contextmanager
def _checked(arguments: argparse.Namespace, toolchain: Toolchain) -> Iterator[Result]:
    device = ",".join(options.DEVICE.read(functools.partial(_given, arguments)) or ["cpu"])
    require_known("device", [device], DEVICES)
    for target in toolchain.selected:
        target.require_installed()
        target.warm_up()  # They import while this process does.
    imports.preload(["pytest_convert.engine.roundtrip", "pytest_convert.search.draws"])
    from pytest_convert.backends.cuda import missing_for_cuda
    from pytest_convert.engine import roundtrip
    from pytest_convert.engine.job import Cell, Job

    if device == "cuda" and (missing := missing_for_cuda(toolchain.selected)):
        raise SetupError("\n  ".join(["device cuda does not work here:", *missing]))
    with tempfile.TemporaryDirectory() as folder:
        cell = Cell(
            id=arguments.model.name,
            name=None,
            opset=None,
            device=device,
            folder=Path(folder),
            progress=_progress,
            front_end=FrontEnd.COMMAND,
        )
        job = Job(toolchain, cell, FileArguments.of(declarations.arguments_of(arguments)))
        try:
            result = roundtrip.check(job, arguments.model)
        finally:
            _progress("")
        _show(result, toolchain.config.seed)
        yield result


def _progress(step: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{step}", end="", file=sys.stderr, flush=True)


def _show(result: Result, seed: int) -> None:
    for name, outcome in result.targets.items():
        if outcome.status is Status.PASSED:
            print(f"{name} passes: {passes.coverage(outcome)}")
            if applied := [r for r in outcome.repairs if r not in registry.default_repairs()]:
                print(f"  repaired with {', '.join(applied)}")
            for note in outcome.notes:
                print(f"  {note}")
    if not result.ok:
        print(failures.summary(result))
    print(f"To repeat this run, add --seed={seed}.")
