"""The JSON report, from which every other report is made. docs/reports.md gives its format."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_convert.core import files
from pytest_convert.core.errors import UsageError
from pytest_convert.reports import destination, shape

FORMAT = 1
Document = Mapping[str, Any]


def is_report(path: Path) -> bool:
    """A baseline has the same keys, but for `exit_status`."""
    saved = files.json_or_none(path)
    keys = {"format", "seed", "versions", "cells", "exit_status"}
    return isinstance(saved, dict) and saved.keys() >= keys


# Scripts leave `{}` for their later steps to read if the run dies. It is JSON's empty file.
FILE = destination.FileKind(
    "a JSON report", lambda path: is_report(path) or files.json_or_none(path) == {}
)


def write(path: Path, document: Document) -> None:
    """One cell to a line: as easy to search as an indented file, and many times quicker."""
    cells = ",\n".join(map(json.dumps, document["cells"]))
    head = json.dumps({key: value for key, value in document.items() if key != "cells"})
    FILE.write(path, f'{head[:-1]}, "cells": [\n{cells}\n]}}\n')


def read(path: Path) -> dict[str, Any]:
    document = files.read_json(path, "report", FORMAT)
    if fault := shape.first_fault(document):
        raise UsageError(
            f"{path} is not a report, or is damaged: {fault}. Write one with --convert-json"
        )
    return document
