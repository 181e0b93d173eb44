"""The command line and the ini keys."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TypeVar

import pytest

from pytest_convert import parsing, repairs
from pytest_convert.errors import UsageError
from pytest_convert.known import DEFAULT_TARGETS
from pytest_convert.toolchain import Options

T = TypeVar("T")

DEFAULT_OPSET = 15
_SHORT = {"--opsets": "--convert-opsets", "--device": "--convert-device"}
_OPTIONS = {
    "opsets": ("LIST", "opsets to export at, such as 9,11 or 9-13 (default: 15). Also --opsets"),
    "device": ("LIST", "cpu, cuda, cpu,cuda or auto (default: cpu). Also --device"),
    "targets": ("LIST", "runtimes to check (default: onnxruntime,paddle)"),
    "exporter": ("LIST", "legacy, dynamo, or both (default: legacy)"),
    "examples": ("N", "generated inputs for each cell (default: as many as its cost allows)"),
    "seed": ("N", "fixes sizes and data (default: fresh, and printed)"),
    "sizes": ("SIZES", "run only these sizes, such as batch=3,seq=17"),
    "draw": ("N", "run only this draw of the data, as a failure's replay line does"),
    "repairs": ("LIST", "names, auto or none; overrides tests not marked convert_xfail"),
    "paddle-python": ("PATH", "an interpreter that has Paddle and X2Paddle (default: this one)"),
    "lite-python": ("PATH", "an interpreter that has Paddle-Lite (default: this one)"),
    "timeout": ("SECONDS", "time limit for each conversion, load and run"),
    "max-input-mb": ("N", "refuse declared sizes whose inputs take more MiB (default: 256)"),
    "diagnosis": ("on|off", "off leaves a failure at its stage and sizes (default: on)"),
    "cache": ("DIR", "where conversions are cached, or off (default: in pytest's cache)"),
    "keep": ("DIR", "keep each cell's models, and a reproducer for each failure"),
    "json": ("FILE", "write a JSON report"),
    "html": ("FILE", "write a self-contained HTML report"),
    "baseline": ("FILE", "fail only on what has changed for the worse since this baseline"),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("convert", "checking PyTorch models in ONNX Runtime and Paddle")
    for name, (metavar, text) in _OPTIONS.items():
        group.addoption(f"--convert-{name}", metavar=metavar, help=text)
        parser.addini(_key(name), text, default=None)
    text = "accept this run's outcomes, and write them to the baseline"
    group.addoption("--convert-update-baseline", action="store_true", help=text)
    parser.addini("convert_update_baseline", text, "bool", False)
    parser.addini("convert_zoo", "packages that hold zoo models", "args", ["models_zoo"])


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    """Spell out --opsets and --device where nobody else owns them.

    They are never registered: a second owner, even a conftest.py that loads later, would crash
    every pytest run.
    """
    end = args.index("--") if "--" in args else len(args)
    places = [i for i in range(end) if args[i].partition("=")[0] in _SHORT]
    if places:
        # Until then pytest takes their values for paths, and would skip `testpaths`' conftest.py.
        spelled = [_spell(arg) if i in places else arg for i, arg in enumerate(args)]
        paths = parser.parse_known_args(spelled).file_or_dir
        early_config.known_args_namespace.file_or_dir = paths
    yield
    for i in places:
        short = args[i].partition("=")[0]
        if short not in owners(parser):
            args[i] = _spell(args[i])


def _spell(arg: str) -> str:
    short, equals, value = arg.partition("=")
    return _SHORT[short] + equals + value


def owners(parser: pytest.Parser) -> dict[str, str]:
    """Each short name that somebody else has registered, and where its value goes."""
    options = [option for group in [*parser._groups, parser._anonymous] for option in group.options]
    return {name: option.dest for option in options for name in option.names() if name in _SHORT}


def _key(name: str) -> str:
    return f"convert_{name.replace('-', '_')}"


def read(config: pytest.Config, name: str, parse: Callable[[str], T]) -> T | None:
    """An option's value from the command line, else from the ini file."""
    text, origin = config.getoption(_key(name)), f"--convert-{name}"
    if text is None:
        text, origin = config.getini(_key(name)), _key(name)
    try:
        return None if text is None else parse(str(text).strip())
    except UsageError as error:
        raise UsageError(f"{origin}: {error}") from None


def read_path(config: pytest.Config, name: str, parse: Callable[[Path], T]) -> T | None:
    """A path is relative to where it was written: the working folder, or the ini file's."""
    typed = config.getoption(_key(name)) is not None
    base = config.invocation_params.dir if typed else config.rootpath
    return read(config, name, lambda text: parse(base / os.path.expanduser(text)))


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
        diagnosis=read(config, "diagnosis", lambda t: parsing.names("value", t, ("on", "off")))
        != ("off",),
        update_baseline=config.option.convert_update_baseline
        or config.getini("convert_update_baseline"),
    )


def _interpreter(config: pytest.Config, name: str) -> str:
    if not (text := read(config, name, str)):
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
