"""The JSON report, from which every other report is made. docs/reports.md gives its format."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_convert import files
from pytest_convert.errors import UsageError

FORMAT = 1
Document = Mapping[str, Any]


def write(path: Path, document: Document) -> None:
    """One cell to a line: as easy to search as an indented file, and many times quicker."""
    cells = ",\n".join(map(json.dumps, document["cells"]))
    head = json.dumps({key: value for key, value in document.items() if key != "cells"})
    files.write_text(path, f'{head[:-1]}, "cells": [\n{cells}\n]}}\n')


def read(path: Path) -> dict[str, Any]:
    document = files.read_json(path, "report", FORMAT)
    if not {"seed", "versions", "cells", "exit_status"} <= document.keys():
        raise UsageError(f"{path} is not a report: write one with --convert-json")
    return document
