"""`pytest-convert check` and `pytest-convert convert`, for an .onnx file that has no test yet."""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_convert.backends.paddle import repairs
from pytest_convert.cli import declarations
from pytest_convert.core import imports, owned, parsing
from pytest_convert.core.errors import SetupError, UsageError, require_known
from pytest_convert.core.known import DEFAULT_TARGETS, DEVICES
from pytest_convert.engine import unrecorded
from pytest_convert.engine.job import Cell, Job
from pytest_convert.engine.message import summary
from pytest_convert.engine.toolchain import Options, Toolchain
from pytest_convert.reports import passes
from pytest_convert.spec.arguments import FileArguments

if TYPE_CHECKING:
    from pytest_convert.core.results import Result


def register(commands: Any) -> None:
    check = commands.add_parser("check", help="check an .onnx file in ONNX Runtime and Paddle")
    check.add_argument("--targets", default=",".join(DEFAULT_TARGETS), help="default: %(default)s")
    check.add_argument("--keep", type=Path, metavar="DIR", help="keep models and reproducers")
    check.add_argument("--print-test", action="store_true", help="print this as a test, and stop")
    check.set_defaults(run=run_check)
    convert = commands.add_parser("convert", help="convert to Paddle; write it only if it passes")
    convert.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    convert.set_defaults(run=run_convert, targets="paddle", keep=None)
    for parser, repaired in ((check, None), (convert, "auto")):
        parser.add_argument("model", type=Path)
        declarations.add_options(parser)
        parser.add_argument(
            "--repairs", default=repaired, help="names, auto or none (default: %(default)s)"
        )
        parser.add_argument("--device", choices=DEVICES, default="cpu")
        parser.add_argument("--examples", metavar="N", help="default: as many as its cost allows")
        parser.add_argument("--seed", metavar="N", help="default: fresh, and printed")
        parser.add_argument("--paddle-python", default=sys.executable, metavar="PATH")
        parser.add_argument("--lite-python", default=sys.executable, metavar="PATH")


def run_check(arguments: argparse.Namespace) -> int:
    if arguments.print_test:
        print(declarations.as_test(arguments))
        return 0
    with _checked(arguments) as result:
        return not result.ok


def run_convert(arguments: argparse.Namespace) -> int:
    output = owned.Folder(Path(os.path.realpath(arguments.output)), unrecorded.converted)
    _require_replaceable(output)
    with _checked(arguments) as result:
        if not result.ok:
            print(f"Nothing was written to {arguments.output}.")
            return 1
        try:
            with output.replacing() as folder:
                shutil.copytree(result.artifacts["paddle"], folder, dirs_exist_ok=True)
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


@contextlib.contextmanager
def _checked(arguments: argparse.Namespace) -> Iterator[Result]:
    seed = parsing.whole(arguments.seed) if arguments.seed else random.randrange(100_000)
    options = Options(
        seed=seed,
        targets=tuple(parsing.words(arguments.targets)),
        paddle_python=arguments.paddle_python,
        lite_python=arguments.lite_python,
        keep=arguments.keep and parsing.writable_folder(arguments.keep.absolute()),
    )
    with (
        contextlib.closing(Toolchain(options)) as toolchain,
        tempfile.TemporaryDirectory() as folder,
    ):
        require_known("target", options.targets, toolchain.targets)
        cell = Cell(
            arguments.model.name, None, None, arguments.device, Path(folder), progress=_progress
        )
        job = Job(toolchain, cell, FileArguments())
        for target in job.targets:
            target.require_installed()
            target.warm_up()  # They import while this process does.
        imports.preload(["pytest_convert.engine.roundtrip", "pytest_convert.search.draws"])
        from pytest_convert.backends import cuda as devices
        from pytest_convert.engine import roundtrip, subject

        if arguments.device == "cuda" and (missing := devices.missing_for_cuda(job.targets)):
            raise SetupError("\n  ".join(["device cuda does not work here:", *missing]))
        given = FileArguments.of(declarations.arguments_of(arguments))
        job = replace(job, arguments=given)
        try:
            with subject.from_file(job, arguments.model, given) as made:
                result = roundtrip.check(job, made)
        except UsageError as error:
            raise UsageError(declarations.in_options(str(error))) from None
        finally:
            _progress("")
        _show(result, seed)
        yield result


def _progress(step: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{step}", end="", file=sys.stderr, flush=True)


def _show(result: Result, seed: int) -> None:
    for name, outcome in result.targets.items():
        if outcome.status == "passed":
            print(f"{name} passes: {passes.coverage(outcome)}")
            if applied := [r for r in outcome.repairs if r not in repairs.DEFAULT]:
                print(f"  repaired with {', '.join(applied)}")
            for note in outcome.notes:
                print(f"  {note}")
    if not result.ok:
        print(declarations.in_options(summary(result)))
    print(f"To repeat this run, add --seed={seed}.")
