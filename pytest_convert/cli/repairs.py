"""`pytest-convert repairs`. The table in docs/repairs.md is this command's output."""

from __future__ import annotations

import argparse
from typing import Any

from pytest_convert.backends.paddle.repairs import REPAIRS


def register(commands: Any) -> None:
    commands.add_parser("repairs", help="list the repairs").set_defaults(run=run)


def listing() -> str:
    rows = ["| repair | kind | upstream fault |", "| --- | --- | --- |"]
    for repair in REPAIRS.values():
        kind = "rewrite" if repair.rewrite else "setting" if repair.settings else "extension"
        rows.append(
            f"| `{repair.name}` | {kind} | {' '.join(filter(None, [repair.fault, repair.cost]))} |"
        )
    return "\n".join(rows)


def run(arguments: argparse.Namespace) -> int:
    print(listing())
    return 0
