"""`pytest-convert check` and `pytest-convert convert`, for an .onnx file that has no test yet."""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_convert.cli import checking, declarations
from pytest_convert.core import owned, parsing
from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Result
from pytest_convert.engine import unrecorded
from pytest_convert.engine.toolchain import Toolchain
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
        checking.add_options(parser)
    convert.set_defaults(run=run_convert, **_CONVERT_DEFAULTS)


def run_check(arguments: argparse.Namespace) -> int:
    if arguments.print_test:
        source, config = [repr(str(arguments.model))], checking.config_of(arguments)
        print(declarations.of(arguments, [arguments.model]).as_test("convert_onnx", source, config))
        return 0
    with checking.toolchain_of(arguments) as toolchain, _checked(arguments, toolchain) as result:
        return not result.ok


def run_convert(arguments: argparse.Namespace) -> int:
    if arguments.fix_random:
        raise UsageError("a model whose random numbers are fixed is not handed over: use `check`")
    output = owned.Folder(Path(os.path.realpath(arguments.output)), unrecorded.converted)
    _require_replaceable(output)
    with checking.toolchain_of(arguments) as toolchain:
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


@contextlib.contextmanager
def _checked(arguments: argparse.Namespace, toolchain: Toolchain) -> Iterator[Result]:
    device = checking.started(arguments, toolchain)
    from pytest_convert.engine import roundtrip

    given = FileArguments.of(declarations.of(arguments, [arguments.model]).values)
    with checking.job_of(toolchain, arguments.model.name, device, given) as job:
        result = roundtrip.check(job, arguments.model)
        checking.show(result)
        checking.show_seed(toolchain)
        yield result
