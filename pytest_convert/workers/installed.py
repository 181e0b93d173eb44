"""What an interpreter has installed, read from files so that nothing heavy is imported.

This file also runs as a script in other interpreters, so it needs only the standard library.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import json
import platform
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

_CODE = "code of "


def code_of(module: str) -> str:
    """The question whose answer is a digest of the Python files of a module's whole package."""
    return _CODE + module.partition(".")[0]


def ask(python: str, questions: Sequence[str]) -> dict[str, str | None]:
    """A question is "python", the name of a distribution, or what `code_of` gives."""
    if python == sys.executable:
        return {question: _answer(question) for question in questions}
    program = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    command = [python, "-c", program, __file__, *questions]
    printed = subprocess.run(command, capture_output=True, check=True, text=True, timeout=60).stdout
    found: dict[str, str | None] = json.loads(printed.rpartition("\n")[2])
    return found


def _answer(question: str) -> str | None:
    if question == "python":
        return platform.python_version()
    if question.startswith(_CODE):
        return _digest(question.removeprefix(_CODE))
    with contextlib.suppress(metadata.PackageNotFoundError):
        return metadata.version(question)
    return None


def _digest(package: str) -> str | None:
    spec = importlib.util.find_spec(package)
    if spec is None:
        return None
    folders = spec.submodule_search_locations or ()
    paths = [path for folder in folders for path in sorted(Path(folder).rglob("*.py"))]
    if not folders and spec.has_location and spec.origin:
        paths = [Path(spec.origin)]
    total = hashlib.sha256()
    for path in paths:
        total.update(path.read_bytes())
    return total.hexdigest()


if __name__ == "__main__":
    sys.stdout.write("\n" + json.dumps(ask(sys.executable, sys.argv[2:])))
