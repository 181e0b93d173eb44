"""`pytest-convert report`: the legs of a matrix as one compatibility table."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

from pytest_convert.reports import destination, document, html, markdown

_PAGE = destination.FileKind(
    "a Markdown or HTML report", lambda path: markdown.is_table(path) or html.is_page(path)
)


def register(commands: Any) -> None:
    parser = commands.add_parser("report", help="merge JSON reports into one compatibility table")
    parser.add_argument("reports", nargs="+", type=Path, metavar="REPORT.json")
    parser.add_argument("-o", "--output", type=Path, help="default: standard output")
    parser.add_argument(
        "--format", choices=["markdown", "html"], help="default: by the output's suffix"
    )
    parser.add_argument("--check", action="store_true", help="exit 1 if any run failed or is empty")
    parser.set_defaults(run=run)


def _names(paths: list[Path]) -> list[str]:
    """The shortest names that tell the runs apart. One that shared a name would hide another."""
    stems = [path.stem for path in paths]
    stems_with_folders = [str(path.with_suffix("")) for path in paths]
    for names in (stems, stems_with_folders):
        if len(set(names)) == len(paths):
            return names
    return [str(path) for path in paths]


def _wants_html(arguments: argparse.Namespace) -> bool:
    if arguments.format:
        return bool(arguments.format == "html")
    return arguments.output is not None and arguments.output.suffix == ".html"


def run(arguments: argparse.Namespace) -> int:
    paths, output = list(dict.fromkeys(arguments.reports)), arguments.output
    reports = {path: document.read(path) for path in paths}
    legs = dict(zip(_names(paths), reports.values(), strict=True))
    page = html.render(legs) if _wants_html(arguments) else markdown.render(legs)
    if output:
        _PAGE.write(output, page)
    else:
        sys.stdout.flush()  # The page is a file's content, so it is UTF-8 in any locale.
        sys.stdout.buffer.write(page.encode(errors="backslashreplace"))
    failed = [leg for leg, report in legs.items() if report.exit_status or not report.cells]
    if failed and arguments.check:
        print(
            f"pytest-convert: these runs failed or are empty: {', '.join(failed)}", file=sys.stderr
        )
        return 1
    return 0
