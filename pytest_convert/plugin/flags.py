"""Declaring the options, their ini keys and the markers."""

from __future__ import annotations

import os
import re
from collections.abc import Generator

import pytest

from pytest_convert.backends import registry
from pytest_convert.core import options, parsing
from pytest_convert.plugin import internals

_SHORT = {"--opsets": "--convert-opsets", "--device": "--convert-device"}
MARKERS = (
    "convert_opsets(*opsets, min=, max=): the opsets that this test is for",
    "convert_devices(*devices): the devices that this test is for",
    "convert_zoo(*names): run with each of these zoo models as zoo_model; no names means all",
    "convert_xfail(reason, target=, stage=, opsets=, devices=, versions=, exporter=): strict",
)
TERMINAL = pytest.StashKey[int]()
"""A descriptor that reaches the terminal even while pytest captures."""
EVERY_OPTION = (*options.TABLE, *registry.options())
ZOO = options.Option(
    "zoo",
    "LIST",
    "packages that hold zoo models (default: models_zoo)",
    lambda given: parsing.packages(given.text),
)
"""An ini key alone."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("convert", "checking PyTorch models in the runtimes that they ship on")
    for option in EVERY_OPTION:
        flag = f"--convert-{option.name}"
        if option.metavar is None:
            group.addoption(flag, action="store_true", default=None, help=option.help)
        else:
            group.addoption(flag, metavar=option.metavar, help=option.help)
        parser.addini(key(option.name), option.help, default=None)
    parser.addini(key(ZOO.name), ZOO.help, default=None)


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
    registered = internals.registered_options(parser)
    return {name: place for name, place in registered.items() if name in _SHORT}


def key(name: str) -> str:
    return f"convert_{name.replace('-', '_')}"


def given(config: pytest.Config, name: str) -> options.Given | None:
    """An option's value from the command line, else from the ini file."""
    if (typed := config.getoption(key(name), None)) is not None:
        return options.Given(typed, f"--convert-{name}", config.invocation_params.dir)
    if (configured := internals.ini_value(config, key(name))) is not None:
        return options.Given(configured, key(name), config.rootpath)
    return None


def any_given(config: pytest.Config) -> bool:
    values = (given(config, option.name) for option in EVERY_OPTION)
    return any(found is not None and found.value != "" for found in values)


def is_typed(config: pytest.Config, name: str) -> bool:
    """Whether an option was given for this run alone, and not in the project's configuration."""
    words = [os.environ.get("PYTEST_ADDOPTS", ""), *map(str, config.invocation_params.args)]
    return any(re.search(rf"(--convert-|--|convert_){name}\b", word) for word in words)
