"""Which files a script has left behind, and from which of its exports each one comes.

An export's own file is the first. Scripts also write others from it, such as a simplified or a
quantized one, and those are what gets shipped. They are found where Python wrote or moved
something, beside an export and near the working folder. The names of their inputs and outputs tell
them apart.
"""

from __future__ import annotations

import builtins
import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_convert.core.errors import UsageError
from pytest_convert.graph import Graph
from pytest_convert.script.patching import wrapped
from pytest_convert.script.watch import Export
from pytest_convert.spec import onnx_file

_NEARBY = ("*.onnx", "*/*.onnx")
"""Where in the working folder a file is sought that Python has not been seen to write."""


@dataclass(frozen=True)
class Shipped:
    export: Export
    path: Path | None
    """None where there is no file: the export raised, or its graph stayed in memory."""


@dataclass(frozen=True)
class Left:
    shipped: Sequence[Shipped]
    strangers: Sequence[Path]
    """The new files that cannot be traced to one export."""


@contextlib.contextmanager
def destinations() -> Iterator[list[Path]]:
    """Yields a list that ends up holding where files were written."""
    found: list[Path] = []

    def note(place: object) -> None:
        if isinstance(place, (str, Path)):
            found.append(Path(place).absolute())

    def opening(
        original: Callable[..., Any], file: Any, mode: str = "r", *args: Any, **kwargs: Any
    ) -> Any:
        if "w" in mode or "x" in mode:
            note(file)
        return original(file, mode, *args, **kwargs)

    def moving(original: Callable[..., Any], src: Any, dst: Any, **kwargs: Any) -> Any:
        note(dst)
        return original(src, dst, **kwargs)

    with (
        wrapped(builtins, "open", opening),
        wrapped(os, "rename", moving),
        wrapped(os, "replace", moving),
    ):
        yield found
        found += (path for pattern in _NEARBY for path in Path.cwd().glob(pattern))


def left_by(exports: Sequence[Export], written: Sequence[Path], own_folder: Path) -> Left:
    """`own_folder` holds the watcher's copies."""
    done = [export for export in exports if export.graph is not None]
    last = {export.path: export for export in done if export.path is not None}
    shipped = [Shipped(export, path) for path, export in last.items() if path.is_file()]
    strangers = []
    for path in _new_files(done, written):
        if path in last or path.is_relative_to(own_folder):
            continue
        origin = _origin(path, done)
        if origin is None:
            strangers.append(path)
        else:
            shipped.append(Shipped(origin, path))
    for export in done:
        is_current = export.path is None or last[export.path] is export
        if is_current and not any(each.export is export for each in shipped):
            shipped.append(Shipped(export, export.path))
    return Left(shipped, strangers)


def _new_files(exports: Sequence[Export], written: Sequence[Path]) -> list[Path]:
    if not exports:
        return []
    folders = [export.path.parent for export in exports if export.path is not None]
    folders += [path for path in written if path.is_dir()]
    found = {*written, *(path for folder in folders for path in folder.glob("*.onnx"))}
    files = (path for path in found if path.suffix == ".onnx" and path.is_file())
    return sorted(path for path in files if _changed(path) >= exports[0].started)


def _changed(path: Path) -> int:
    return path.stat().st_ctime_ns


def _origin(path: Path, exports: Sequence[Export]) -> Export | None:
    """The one export that the file can have come from."""
    earlier = [export for export in exports if export.started <= _changed(path)]
    try:
        graph = onnx_file.read(path)
    except UsageError:  # It fails to load, whichever it came from.
        return earlier[-1]
    alike = [export for export in earlier if export.graph and _has_the_ends(graph, export.graph)]
    if not alike and len(exports) == 1 and not (exports[0].path and exports[0].path.exists()):
        return exports[0]  # It took that file's place, whatever became of the names.
    same = [export for export in alike if export.graph and export.graph.digest == graph.digest]
    named = [export for export in alike if export.path and export.path.stem in path.stem]
    named.sort(key=lambda export: len(str(export.path)))
    if same or (named and len({export.path for export in named}) == len(named)):
        return (same or named)[-1]
    return alike[0] if len(alike) == 1 else None


def _has_the_ends(graph: Graph, exported: Graph) -> bool:
    return (set(graph.input_names), set(graph.output_names)) == (
        set(exported.input_names),
        set(exported.output_names),
    )
