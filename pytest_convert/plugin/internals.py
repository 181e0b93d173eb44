"""Every use of pytest's private API, so that a new pytest can break only this file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import pytest


def ini_value(config: pytest.Config, key: str) -> Any:
    """The value as the file has it, or None."""
    if pytest.version_tuple < (9,):
        return config.getini(key)
    # From pytest 9, `getini` refuses all but one TOML type, and has none for a list of numbers.
    entries: Any = vars(config).get("_inicfg", vars(config).get("inicfg"))
    entry = entries.get(key)
    return None if entry is None else entry.value


def parser_of(config: pytest.Config) -> pytest.Parser:
    return config._parser


def registered_options(parser: pytest.Parser) -> dict[str, str]:
    """Each name of each option, and the attribute that its value goes to."""
    options = [option for group in [*parser._groups, parser._anonymous] for option in group.options]
    return {name: option.dest for option in options for name in option.names()}


def cache_folder(config: pytest.Config, name: str) -> Path | None:
    """What `config.cache.mkdir` would give, without making the folder."""
    store = getattr(config, "cache", None)
    return None if store is None else Path(store._cachedir, "d", name)


def asking_fixture(request: pytest.FixtureRequest) -> str | None:
    """The fixture that asked for this one, or None if the test did."""
    name: str | None = request._parent_request.fixturename  # type: ignore[attr-defined]
    return name


def requested(item: pytest.Item, apart_from: Collection[str]) -> set[str]:
    """The fixtures that a test names as arguments, and those that its fixtures name.

    The plugin's own definitions of `apart_from` do not count, but any that override them do.
    """
    if not isinstance(item, pytest.Function):
        return set()
    names = set(item._fixtureinfo.argnames)
    for name, definitions in item._fixtureinfo.name2fixturedefs.items():
        for definition in definitions[1:] if name in apart_from else definitions:
            names.update(definition.argnames)
    return names


def each_parameter_set(metafunc: pytest.Metafunc) -> Iterator[list[pytest.Mark]]:
    """Narrow a test to each of its parameter sets in turn, and yield that set's own marks.

    `metafunc.parametrize` inside the loop then multiplies only that set.
    """
    calls = []
    for alone in [[call] for call in metafunc._calls] or [[]]:
        metafunc._calls = alone
        yield [mark for call in alone for mark in call.marks]
        calls += metafunc._calls
    metafunc._calls = calls


def matches(expression: str, has_word: Callable[..., bool]) -> bool:
    """Evaluate what `-k` or `-m` was given."""
    from _pytest.mark.expression import Expression

    return Expression.compile(expression).evaluate(has_word)
