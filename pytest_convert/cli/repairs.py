"""`pytest-convert repairs`. The table in docs/repairs.md is this command's output."""

from __future__ import annotations

import argparse
from typing import Any

from pytest_convert.backends import registry
from pytest_convert.core.text import joined


def register(commands: Any) -> None:
    commands.add_parser("repairs", help="list the repairs").set_defaults(run=run)


def listing() -> str:
    rows = ["| repair | kind | upstream fault |", "| --- | --- | --- |"]
    targets = registry.installed().values()
    for repair in {r.name: r for target in targets for r in target.repairs.values()}.values():
        fault = joined(repair.fault, repair.cost)
        rows.append(f"| `{repair.name}` | {repair.kind} | {fault} |")
    return "\n".join(rows)


def run(arguments: argparse.Namespace) -> int:
    print(listing())
    return 0
