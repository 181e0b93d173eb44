"""`pytest-convert report`: the legs of a matrix as one compatibility table."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

from pytest_convert import files, parsing
from pytest_convert.reports import document, html, markdown


def register(commands: Any) -> None:
    parser = commands.add_parser("report", help="merge JSON reports into one compatibility table")
    parser.add_argument("reports", nargs="+", type=Path, metavar="REPORT.json")
    parser.add_argument("-o", "--output", type=Path, help="default: standard output")
    parser.add_argument(
        "--format", choices=["markdown", "html"], help="default: by the output's suffix"
    )
    parser.add_argument("--check", action="store_true", help="exit 1 if any run failed or is empty")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    paths, output = list(dict.fromkeys(arguments.reports)), arguments.output
    distinct = len({path.stem for path in paths}) == len(paths)
    legs = {
        path.stem if distinct else str(path.with_suffix("")): document.read(path) for path in paths
    }
    as_html = (
        arguments.format == "html" if arguments.format else output and output.suffix == ".html"
    )
    page = (html if as_html else markdown).render(legs)
    if output:
        files.write_text(parsing.writable_file(output), page)
    else:
        sys.stdout.write(page)
    failed = [leg for leg, report in legs.items() if report["exit_status"] or not report["cells"]]
    if failed and arguments.check:
        print(
            f"pytest-convert: these runs failed or are empty: {', '.join(failed)}", file=sys.stderr
        )
        return 1
    return 0
