"""Which tests differ only in their opset, exporter or device, and so may share a reference."""

from __future__ import annotations

from collections import Counter

import pytest

from pytest_convert.plugin.ledger import parameters

_PLACE = ("convert_opset", "convert_exporter", "convert_device")
_LENGTHS = pytest.StashKey[Counter[str]]()


def of(item: pytest.Item) -> str:
    # pytest keeps each parameter alive, so its `id` names it for the whole run.
    own = {name: id(value) for name, value in parameters(item).items() if name not in _PLACE}
    parent = item.parent.nodeid if item.parent else ""
    return f"{parent}::{getattr(item, 'originalname', item.name)}{own}"


def has_others(item: pytest.Item) -> bool:
    session = item.session
    if _LENGTHS not in session.stash:
        session.stash[_LENGTHS] = Counter(map(of, session.items))
    return session.stash[_LENGTHS][of(item)] > 1
