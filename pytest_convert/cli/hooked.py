"""The targets that pytest would get from the `pytest_convert_targets` hook."""

from __future__ import annotations

import contextlib
import importlib.util
import runpy
import sys
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

from pytest_convert.backends import registry
from pytest_convert.core.errors import UsageError, describe

_HOOK = "pytest_convert_targets"


def targets(wanted: Collection[str]) -> list[object]:
    """Those of pytest's plugins and the working folder's conftest.py, if any of `wanted` is new.

    Otherwise none of their code is run.
    """
    if set(wanted) <= registry.installed().keys():
        return []
    hooks = []
    for entry in metadata.entry_points(group="pytest11"):
        with contextlib.suppress(Exception):  # A broken plugin may have nothing to do with us.
            spec = importlib.util.find_spec(entry.module)
            if spec and spec.origin and _names_the_hook(Path(spec.origin)):
                hooks.append(getattr(entry.load(), _HOOK, None))
    conftest = Path("conftest.py").absolute()
    try:
        if _names_the_hook(conftest):
            sys.path.insert(0, str(conftest.parent))  # As pytest does.
            hooks.append(runpy.run_path(str(conftest)).get(_HOOK))
        return [target for hook in hooks if hook for target in hook() or ()]
    except Exception as error:
        raise UsageError(f"cannot get the targets from {_HOOK}: {describe(error)}") from None


def _names_the_hook(source: Path) -> bool:
    """Other plugins are left unloaded, since some act as soon as they are imported."""
    return source.is_file() and _HOOK.encode() in source.read_bytes()
