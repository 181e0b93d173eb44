"""Which tests differ only in their opset, exporter or device, and so may share a reference."""

from __future__ import annotations

from collections import Counter

import pytest

from pytest_convert.plugin import internals
from pytest_convert.plugin.ledger import parameters
from pytest_convert.plugin.run import CHECKS

_PLACE = frozenset(["convert_opset", "convert_exporter", "convert_device"])
_LENGTHS = pytest.StashKey[Counter[str]]()


def of(item: pytest.Item) -> str:
    # A test that is told its opset may run another model at each.
    untold = _PLACE - internals.requested(item, apart_from=CHECKS)
    # pytest keeps each parameter alive, so its `id` names it for the whole run.
    own = {name: id(value) for name, value in parameters(item).items() if name not in untold}
    parent = item.parent.nodeid if item.parent else ""
    return f"{parent}::{getattr(item, 'originalname', item.name)}{own}"


def has_others(item: pytest.Item) -> bool:
    session = item.session
    if _LENGTHS not in session.stash:
        session.stash[_LENGTHS] = Counter(map(of, session.items))
    return session.stash[_LENGTHS][of(item)] > 1
