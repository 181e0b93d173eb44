"""Which of a model's tensors a name means.

A tensor's place is its path in the arguments or the result: `("state", "h")`. A name means that
tensor if it spells the path, or else if it is the path's last key and no other path's. Case and
punctuation do not count. A bare position is never matched, since exporters number things too.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_convert.core.nest import Path


def dotted(path: Path) -> str:
    return ".".join(map(str, path or (0,)))


def is_named(path: Path) -> bool:
    return any(isinstance(key, str) for key in path)


def meant(name: str, paths: Sequence[Path]) -> int | None:
    """The index of the one path that `name` means, if there is one."""
    named = {index: path for index, path in enumerate(paths) if is_named(path)}
    # `state_1` may count from 0 or from 1, so a path with a number must be spelled exactly.
    keyed = {i: path for i, path in named.items() if all(isinstance(key, str) for key in path)}
    last = {index: str(path[-1]) for index, path in named.items() if isinstance(path[-1], str)}
    for found in (
        [index for index, path in named.items() if dotted(path) == name],
        [index for index, path in keyed.items() if _plain(dotted(path)) == _plain(name)],
        [index for index, key in last.items() if _plain(key) == _plain(name)],
    ):
        if len(found) == 1:
            return found[0]
    return None


def crossed(names: Sequence[str], paths: Sequence[Path]) -> tuple[str, Path] | None:
    """The first name, of those given out in order, that means another tensor; and what it names."""
    for index, (name, path) in enumerate(zip(names, paths, strict=False)):
        is_own = _plain(name) in (_plain(key) for key in path if isinstance(key, str))
        if not is_own and meant(name, paths) not in (None, index):
            return name, path
    return None


def arrange(names: Sequence[str], paths: Sequence[Path]) -> list[int]:
    """For each name the index of its path: by name where it means one, and the rest in order.

    Paths that are left over follow, so that the counts disagree, unless names chose among them.
    """
    chosen: dict[int, int] = {}
    for position, name in enumerate(names):
        index = meant(name, paths)
        if index is not None and index not in chosen.values():
            chosen[position] = index
    rest = [index for index in range(len(paths)) if index not in chosen.values()]
    order = []
    for position in range(len(names)):
        if position in chosen:
            order.append(chosen[position])
        elif rest:
            order.append(rest.pop(0))
    if chosen:
        rest = [index for index in rest if not is_named(paths[index])]
    return order + rest


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name.casefold())
