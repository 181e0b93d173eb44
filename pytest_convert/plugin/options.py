"""The command line and the ini keys."""

from __future__ import annotations

import math
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TypeVar

import pytest

from pytest_convert import repairs
from pytest_convert.errors import UsageError, require_known
from pytest_convert.known import DEVICES, TARGETS
from pytest_convert.results import Sizes
from pytest_convert.toolchain import Options

T = TypeVar("T")

OPSETS = range(7, 21)
DEFAULT_OPSET = 15
_SHORT = {"--opsets": "--convert-opsets", "--device": "--convert-device"}
_OPTIONS = {
    "opsets": ("LIST", "opsets to export at, such as 9,11 or 9-13 (default: 15). Also --opsets"),
    "device": ("LIST", "cpu, cuda, cpu,cuda or auto (default: cpu). Also --device"),
    "targets": ("LIST", "runtimes to check (default: onnxruntime,paddle)"),
    "examples": ("N", "generated inputs for each cell (default: as many as its cost allows)"),
    "seed": ("N", "fixes sizes and data (default: fresh, and printed)"),
    "sizes": ("SIZES", "run only these sizes, such as batch=3,seq=17"),
    "draw": ("N", "run only this draw of the data, as a failure's replay line does"),
    "repairs": ("LIST", "names, auto or none; overrides tests not marked convert_xfail"),
    "paddle-python": ("PATH", "an interpreter that has Paddle and X2Paddle (default: this one)"),
    "timeout": ("SECONDS", "time limit for each conversion, load and run"),
    "diagnosis": ("on|off", "off leaves a failure at its stage and sizes (default: on)"),
    "cache": ("DIR", "where conversions are cached, or off (default: in pytest's cache)"),
    "keep": ("DIR", "keep each cell's models, and a reproducer for each failure"),
    "json": ("FILE", "write a JSON report"),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("convert", "checking PyTorch models in ONNX Runtime and Paddle")
    for name, (metavar, text) in _OPTIONS.items():
        group.addoption(f"--convert-{name}", metavar=metavar, help=text)
        parser.addini(_key(name), text, default=None)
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


def engine_options(config: pytest.Config, seed: int, gpu: str | None) -> Options:
    python = read(config, "paddle-python", str)
    return Options(
        seed=seed,
        targets=read(config, "targets", lambda text: names("target", text, TARGETS)) or TARGETS,
        examples=read(config, "examples", whole),
        sizes=read(config, "sizes", sizes) or {},
        draw=read(config, "draw", whole),
        repairs=read(config, "repairs", lambda text: repairs.select(words(text))),
        paddle_python=_interpreter(config, python) if python else sys.executable,
        cache=_cache(config),
        keep=read_path(config, "keep", writable_folder),
        timeout=read(config, "timeout", seconds),
        diagnosis=read(config, "diagnosis", lambda t: names("value", t, ("on", "off"))) != ("off",),
        gpu=gpu,
    )


def _interpreter(config: pytest.Config, text: str) -> str:
    # Not resolved: a virtual environment's python is a link, and works only under its own name.
    found = read_path(config, "paddle-python", str) if os.sep in text else shutil.which(text)
    return found or text


def _cache(config: pytest.Config) -> Path | None:
    if read(config, "cache", str) == "off":
        return None
    chosen = read_path(config, "cache", Path)
    if chosen is None and (store := getattr(config, "cache", None)) is not None:
        # What `cache.mkdir` would give, without making a folder in projects that never convert.
        return Path(store._cachedir, "d", "convert")
    return chosen


def words(text: str) -> list[str]:
    if not (found := [word for word in re.split(r"[,\s]+", text) if word]):
        raise UsageError("the list is empty")
    return list(dict.fromkeys(found))


def names(kind: str, text: str, known: tuple[str, ...]) -> tuple[str, ...]:
    require_known(kind, words(text), known)
    return tuple(words(text))


def devices(text: str) -> tuple[str, ...]:
    return names("device", text.lower(), (*DEVICES, "auto"))


def opsets(text: str) -> tuple[int, ...]:
    found: list[int] = []
    for word in words(re.sub(r"\s*-\s*", "-", text)):
        if not (match := re.fullmatch(r"(\d+)(?:-(\d+))?", word)):
            raise UsageError(f"cannot read the opset {word!r}: write it as 9,11 or 9-13")
        low, high = require_opset(int(match[1])), require_opset(int(match[2] or match[1]))
        if low > high:
            raise UsageError(f"{word} is an empty range: write the lower opset first")
        found += range(low, high + 1)
    return tuple(sorted(set(found)))


def require_opset(opset: object) -> int:
    if not isinstance(opset, int) or opset not in OPSETS:
        raise UsageError(f"unknown opset {opset!r}: torch exports {OPSETS[0]} to {OPSETS[-1]}")
    return opset


def sizes(text: str) -> Sizes:
    pairs = [
        re.fullmatch(r"\s*(\S.*?)\s*=\s*(\d+)\s*", part) for part in text.strip(",").split(",")
    ]
    if not all(pairs):
        raise UsageError(f"cannot read {text!r}: write it as batch=3,seq=17")
    return {pair[1]: int(pair[2]) for pair in pairs if pair}


def whole(text: str) -> int:
    if not text.isdecimal():
        raise UsageError(f"give a whole number, 0 or more, not {text!r}")
    return int(text)


def seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"give a number of seconds above 0, not {text!r}")


def writable_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise UsageError(f"cannot write in {path} ({error.strerror}): choose another") from None
    return path


def writable_file(path: Path) -> Path:
    if path.is_dir():
        raise UsageError(f"{path} is a folder: name a file")
    if path.is_file() or not path.exists():
        writable_folder(path.parent)
    return path
