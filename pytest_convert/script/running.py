"""Running a script as Python would, or a function as its script would, under watch."""

from __future__ import annotations

import contextlib
import functools
import os
import runpy
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from pytest_convert.core.errors import UsageError
from pytest_convert.script import shipped
from pytest_convert.script.shipped import Left, Shipped
from pytest_convert.script.watch import Watcher


@contextlib.contextmanager
def run(script: object, argv: Sequence[object]) -> Iterator[Left]:
    """Yields what it left. An error of the script's own is raised as it is."""
    with tempfile.TemporaryDirectory(prefix="pytest-convert-") as folder, _entry(script) as main:
        watcher, refused = Watcher(Path(folder)), []
        with _as_a_program(script, argv), watcher.watching(), shipped.destinations() as written:
            try:
                main()
            except SystemExit as stop:
                if stop.code not in (None, 0):
                    raise UsageError(f"the script exited with {stop.code!r}") from None
            except Exception as error:
                refused = [Shipped(each, None) for each in watcher.exports if each.error is error]
                if not refused:
                    raise
        left = shipped.left_by(watcher.exports, written, Path(folder))
        if not left.shipped and not refused:
            raise UsageError(
                "the script exported nothing, so nothing was checked. It must call "
                "torch.onnx.export in its own process, and that call must succeed"
            )
        yield replace(left, shipped=[*left.shipped, *refused])


@contextlib.contextmanager
def _entry(script: object) -> Iterator[Callable[[], object]]:
    """A script's folder stays on the path afterwards, since a model may import as it runs."""
    if callable(script):
        yield script
        return
    if not isinstance(script, (str, os.PathLike)) or not Path(script).is_file():
        raise UsageError(f"give a function or the path of a script, not {script!r:.200}")
    path = list(sys.path)
    sys.path.insert(0, str(Path(script).resolve().parent))
    try:
        yield functools.partial(runpy.run_path, os.path.abspath(script), run_name="__main__")
    finally:
        sys.path[:] = path


@contextlib.contextmanager
def _as_a_program(script: object, argv: Sequence[object]) -> Iterator[None]:
    """It gets arguments of its own, and may change its folder and turn gradients off."""
    before, folder = sys.argv, os.getcwd()
    sys.argv = [str(getattr(script, "__name__", script)), *map(str, argv)]
    try:
        with torch.set_grad_enabled(True):
            yield
    finally:
        sys.argv = before
        os.chdir(folder)
