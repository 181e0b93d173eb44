"""What a run selects, asked of a baseline's entry whose test may no longer exist."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Collection, Sequence
from pathlib import Path

import pytest

from pytest_convert.core import options
from pytest_convert.engine.gate.baseline import StoredResult
from pytest_convert.plugin import flags, internals
from pytest_convert.plugin.run import Run


def selects_place(run: Run, entry: StoredResult) -> bool:
    """Whether the run is for the entry's opset, device and exporter."""
    if run.opsets and entry.opset and entry.opset not in run.opsets:
        return False
    return entry.device in run.devices and entry.exporter in (None, *run.exporters)


def selects(run: Run, entry: StoredResult, finished: Collection[str]) -> bool:
    config = run.config
    if not selects_place(run, entry):
        return False
    if config.getoption("lf", None):  # It leaves whole files uncollected.
        return False
    if entry.id.startswith(tuple(config.option.deselect or ())) or _is_ignored(config, entry):
        return False
    return _is_in_arguments(config, entry, finished) and _matches_expressions(config, entry)


def configured(run: Run) -> dict[str, Sequence[str]]:
    """What the project selects. An option that is typed makes a partial run, and is left out."""
    values = {
        "targets": run.toolchain.config.targets,
        "opsets": run.opsets or [options.DEFAULT_OPSET],
        "device": run.requested or ["cpu"],
        "exporter": run.exporters,
    }
    return {
        f"convert_{name}": [str(value) for value in selected]
        for name, selected in values.items()
        if not flags.is_typed(run.config, name)
    }


def filters(config: pytest.Config) -> list[str]:
    """Those in the ini file's `addopts`, which leave tests out of every run."""
    given = internals.parser_of(config).parse_known_args(config.getini("addopts"))
    found = [f"-m {given.markexpr}"] if given.markexpr else []
    if given.keyword:
        found.append(f"-k {given.keyword}")
    for name in ("ignore", "ignore-glob", "deselect"):
        found += [f"--{name}={value}" for value in getattr(given, name.replace("-", "_")) or ()]
    return found


def _file(config: pytest.Config, entry: StoredResult) -> Path:
    return (config.rootpath / entry.id.partition("::")[0]).resolve()


def _is_ignored(config: pytest.Config, entry: StoredResult) -> bool:
    here, file = config.invocation_params.dir.resolve(), _file(config, entry)
    if any(file.is_relative_to((here / path).resolve()) for path in config.option.ignore or ()):
        return True
    patterns = [os.path.abspath(here / pattern) for pattern in config.option.ignore_glob or ()]
    places = [file, *file.parents]
    return any(fnmatch.fnmatch(str(place), pattern) for place in places for pattern in patterns)


def _is_in_arguments(config: pytest.Config, entry: StoredResult, finished: Collection[str]) -> bool:
    file, _, test = entry.id.partition("::")
    if config.option.pyargs:
        return any(other.partition("::")[0] == file for other in finished)
    typed = config.args_source is pytest.Config.ArgsSource.ARGS
    if not typed and config.invocation_params.dir == config.rootpath:
        return True
    for argument in config.args:
        path, _, name = argument.partition("::")
        place = (config.invocation_params.dir / path).resolve()
        is_named = not name or test == name or test.startswith((f"{name}::", f"{name}["))
        if is_named and _file(config, entry).is_relative_to(place):
            return True
    return False


def _matches_expressions(config: pytest.Config, entry: StoredResult) -> bool:
    """`-m` and `-k`. An entry that was written without its markers is taken to have none."""
    marks = entry.marks or ()
    keywords = [word.lower() for word in (entry.id, *marks)]

    def has_mark(name: str, /, **_: object) -> bool:
        return name in marks

    def has_keyword(name: str, /, **_: object) -> bool:
        return any(name.lower() in keyword for keyword in keywords)

    asked = ((config.option.markexpr, has_mark), (config.option.keyword.strip(), has_keyword))
    return all(internals.matches(text, matcher) for text, matcher in asked if text)
