"""Finding the backends: the built-in folders, and other packages' entry points.

A built-in folder's `__init__.py` names its targets and declares its options, and imports nothing
else, since every pytest run reads it.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
from types import ModuleType
from typing import TYPE_CHECKING

from pytest_convert.core.errors import SetupError, UsageError, describe
from pytest_convert.core.options import Option

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

    from pytest_convert.backends.target import Target

FOLDERS = (
    "onnxruntime",
    "java",
    "openvino",
    "paddle",
)
ENTRY_POINTS = "pytest_convert.targets"


def options() -> list[Option[str]]:
    return [option for folder in _folders() for option in getattr(folder, "OPTIONS", ())]


def built_in() -> dict[str, type[Target]]:
    paths = [f"{folder.__name__}.{path}" for folder in _folders() for path in folder.TARGETS]
    return by_name(map(pkgutil.resolve_name, paths))


def installed(wanted: Collection[str] = ()) -> dict[str, type[Target]]:
    """Every target that can be imported. One that cannot is an error only if it is `wanted`."""
    from importlib import metadata

    targets = built_in()
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        try:
            found = by_name([entry.load()])
        except Exception as error:
            if entry.name in wanted:
                cause = f"cannot load target {entry.name} from {entry.value}: {describe(error)}"
                raise SetupError(cause) from None
            continue
        for name, target in found.items():
            targets.setdefault(name, target)
    return targets


def by_name(targets: Iterable[object]) -> dict[str, type[Target]]:
    from pytest_convert.backends.target import Target

    found = {}
    for target in targets:
        if not (isinstance(target, type) and issubclass(target, Target)):
            raise UsageError(f"the target {target!r} must be a subclass of Target")
        if not (hasattr(target, "name") and hasattr(target, "title")):
            raise UsageError(f"the target {target.__name__} needs a `name` and a `title`")
        found[target.name] = target
    return found


@functools.cache
def default_repairs() -> frozenset[str]:
    """The built-in repairs that change no graph, and are on unless they are turned off."""
    repairs = (repair for target in built_in().values() for repair in target.repairs.values())
    return frozenset(repair.name for repair in repairs if repair.default)


def _folders() -> list[ModuleType]:
    return [importlib.import_module(f"{__package__}.{name}") for name in FOLDERS]
