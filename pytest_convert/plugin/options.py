"""Reading the options from the command line and the ini file."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pytest

from pytest_convert.backends.paddle import repairs
from pytest_convert.core import parsing
from pytest_convert.core.errors import UsageError, describe
from pytest_convert.core.known import DEFAULT_TARGETS
from pytest_convert.engine.toolchain import Options
from pytest_convert.plugin import ini
from pytest_convert.plugin.flags import key

T = TypeVar("T")

DEFAULT_OPSET = 15


def read(
    config: pytest.Config,
    name: str,
    parse: Callable[[str], T],
    spell: Callable[[object], str] = ini.text,
) -> T | None:
    """An option's value from the command line, else from the ini file."""
    value, origin = config.getoption(key(name), None), f"--convert-{name}"
    if value is None or value is False:
        value, origin = ini.raw(config, key(name)), key(name)
    try:
        return None if value is None else parse(spell(value).strip())
    except UsageError as error:
        raise UsageError(f"{origin}: {error}") from None


def is_typed(config: pytest.Config, name: str) -> bool:
    """Whether an option was given for this run alone, and not in the project's configuration."""
    words = [os.environ.get("PYTEST_ADDOPTS", ""), *map(str, config.invocation_params.args)]
    return any(re.search(rf"(--convert-|--|convert_){name}\b", word) for word in words)


def read_path(config: pytest.Config, name: str, parse: Callable[[Path], T]) -> T | None:
    """A path is relative to where it was written: the working folder, or the ini file's."""
    typed = config.getoption(key(name)) is not None
    base = config.invocation_params.dir if typed else config.rootpath

    def located(text: str) -> T:
        try:
            path = base / os.path.expanduser(text)
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                path.stat()
        except (OSError, ValueError) as error:  # Too long, a loop of links, or a null byte.
            raise UsageError(f"cannot use the path {text!r:.80}: {describe(error)}") from None
        return parse(path)

    return read(config, name, located, ini.path_text)


def zoo_packages(config: pytest.Config) -> list[str]:
    listed = read(config, "zoo", parsing.packages)
    return ["models_zoo"] if listed is None else listed


def engine_options(config: pytest.Config) -> Options:
    return Options(
        targets=tuple(read(config, "targets", parsing.words) or DEFAULT_TARGETS),
        examples=read(config, "examples", parsing.whole),
        sizes=read(config, "sizes", parsing.sizes) or {},
        draw=read(config, "draw", parsing.whole),
        repairs=read(config, "repairs", lambda text: repairs.select(parsing.words(text))),
        paddle_python=_interpreter(config, "paddle-python"),
        lite_python=_interpreter(config, "lite-python"),
        cache=_cache(config),
        keep=read_path(config, "keep", parsing.writable_folder),
        memory=(read(config, "max-input-mb", parsing.whole) or Options.memory >> 20) << 20,
        timeout=read(config, "timeout", parsing.seconds),
        diagnosis=read(config, "diagnosis", parsing.switch) is not False,
        update_baseline=read(config, "update-baseline", parsing.switch) is True,
    )


def _interpreter(config: pytest.Config, name: str) -> str:
    if not (text := read(config, name, str, ini.path_text)):
        return sys.executable
    # Not resolved: a virtual environment's python is a link, and works only under its own name.
    found = read_path(config, name, str) if os.sep in text else shutil.which(text)
    return found or text


def _cache(config: pytest.Config) -> Path | None:
    if read(config, "cache", str) == "off":
        return None
    chosen = read_path(config, "cache", Path)
    if chosen is None and (store := getattr(config, "cache", None)) is not None:
        # What `cache.mkdir` would give, without making a folder in projects that never convert.
        return Path(store._cachedir, "d", "convert")
    return chosen
