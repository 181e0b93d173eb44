"""Declaring the options and their ini keys."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from pytest_convert.plugin import ini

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
        parser.addini(key(name), text, default=None)
    text = "accept this run's outcomes, and write them to the baseline"
    group.addoption("--convert-update-baseline", action="store_true", help=text)
    parser.addini("convert_update_baseline", text, default=None)
    parser.addini(
        "convert_zoo", "packages that hold zoo models (default: models_zoo)", default=None
    )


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


def key(name: str) -> str:
    return f"convert_{name.replace('-', '_')}"


def any_given(config: pytest.Config) -> bool:
    keys = [key(name) for name in (*_OPTIONS, "update-baseline")]
    typed = any(config.getoption(k) not in (None, False) for k in keys)
    return typed or any(ini.raw(config, k) not in (None, "") for k in keys)
