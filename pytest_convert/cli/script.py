"""`pytest-convert run`: an export script as it stands, and a verdict on each of its files."""

from __future__ import annotations

import argparse
import contextlib
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_convert.cli import checking, declarations
from pytest_convert.core import imports
from pytest_convert.core.errors import UsageError
from pytest_convert.spec.arguments import ScriptArguments

if TYPE_CHECKING:
    from pytest_convert.script.shipped import Left


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="run an export script, and check each file that it writes",
        epilog="Arguments after -- go to the script.",
    )
    parser.add_argument("script", type=Path)
    text = "check only the files that match (default: all)"
    parser.add_argument("--file", action="append", metavar="PATTERN", help=text)
    parser.add_argument("--print-test", action="store_true", help="print this as a test, and stop")
    checking.add_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.script.is_file():
        raise UsageError(f"there is no script {arguments.script}")
    declarations.of(arguments, None)  # A mistake in an option is told before the script runs.
    if arguments.print_test:
        print(_as_test(arguments))
        return 0
    with checking.toolchain_of(arguments) as toolchain:
        device = checking.started(arguments, toolchain)
        imports.preload(["pytest_convert.engine.scripts"])
        from pytest_convert.engine import scripts

        with _ran(arguments, toolchain.config.seed) as left:
            given = declarations.of(arguments, _graphs(left)).values
            stated, failed = ScriptArguments.of({**given, "files": arguments.file}), False
            with checking.job_of(toolchain, arguments.script.name, device, stated) as job:
                for result in scripts.check(job, left, None):
                    checking.show(result)
                    failed |= not result.ok
        checking.show_seed(toolchain)
    return failed


def _as_test(arguments: argparse.Namespace) -> str:
    config = checking.config_of(arguments)
    if arguments.range or arguments.mask:  # Only the script's run tells those inputs' shapes.
        with contextlib.redirect_stdout(sys.stderr), _ran(arguments, config.seed) as left:
            declared = declarations.of(arguments, _graphs(left))
    else:
        declared = declarations.of(arguments, None)
    own = {"argv": arguments.rest, "files": arguments.file}
    source = [repr(str(arguments.script)), *(f"{n}={value!r}" for n, value in own.items() if value)]
    return declared.as_test("convert_exports", source, config)


@contextlib.contextmanager
def _ran(arguments: argparse.Namespace, seed: int) -> Iterator[Left]:
    import torch

    from pytest_convert.script import running

    torch.manual_seed(seed)  # So that the seed also repeats the script's random example.
    with contextlib.ExitStack() as stack:
        try:
            left = stack.enter_context(running.run(arguments.script, arguments.rest))
        except UsageError:
            raise
        except Exception:
            traceback.print_exc()
            raise UsageError("the script raised, so nothing was checked") from None
        yield left


def _graphs(left: Left) -> list[Path] | None:
    graphs = (each.export.graph for each in left.shipped)
    return [graph.path for graph in graphs if graph is not None] or None
