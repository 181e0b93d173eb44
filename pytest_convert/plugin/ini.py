"""The ini keys, as text. TOML may give any of them as a number, a list, a table or a boolean."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_convert.core.errors import UsageError


def raw(config: pytest.Config, key: str) -> Any:
    """The value as the file has it, or None."""
    if pytest.version_tuple < (9,):
        return config.getini(key)
    # From pytest 9, `getini` refuses all but one TOML type, and has none for a list of numbers.
    entries: Any = vars(config).get("_inicfg", vars(config).get("inicfg"))
    entry = entries.get(key)
    return None if entry is None else entry.value


def text(value: object) -> str:
    """A value as it would be typed on the command line."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return ",".join(map(text, value))
    if isinstance(value, dict):
        return ",".join(f"{name}={text(item)}" for name, item in value.items())
    return str(value)


def path_text(value: object) -> str:
    if not isinstance(value, str):
        raise UsageError(f"give one path, in quotes, not {value!r}")
    return value
