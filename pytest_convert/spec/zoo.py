"""Zoo models: a model together with the arguments that check it."""

from __future__ import annotations

import importlib
import os
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pytest_convert.core.errors import UsageError, describe, one_line
from pytest_convert.core.known import KnownFailure

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, eq=False)
class ZooModel:
    name: str
    build: Callable[[], torch.nn.Module]
    arguments: Mapping[str, Any]
    """What `convert_roundtrip` is called with. A test's own arguments replace these."""
    known_failures: Sequence[KnownFailure] = ()
    stock_failures: Sequence[KnownFailure] = ()
    """What else fails when the repairs in `arguments` are left out."""
    device: str = "cpu"
    weights: Mapping[str, torch.Tensor] | None = field(default=None, repr=False)

    def __repr__(self) -> str:
        return f"<ZooModel {self.name}>"

    @cached_property
    def model(self) -> torch.nn.Module:
        """The module, with the same weights in every run."""
        import torch

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            model = self.build()
        if self.weights is not None:
            model.load_state_dict(self.weights)
        return model.to(self.device).eval()

    def load(self, path: str | os.PathLike[str]) -> ZooModel:
        """This model with a checkpoint's weights. Only tensors are read, never code."""
        import torch

        try:
            weights = torch.load(path, map_location="cpu", weights_only=True)
            for key in ("state_dict", "model_state_dict", "model"):
                if isinstance(weights.get(key), Mapping):
                    weights = weights[key]
            torch.nn.modules.utils.consume_prefix_in_state_dict_if_present(weights, "module.")
        except Exception as error:
            raise UsageError(f"cannot read a state_dict from {path}: {describe(error)}") from None
        loaded = replace(self, weights=weights)
        try:
            loaded.model  # noqa: B018
        except RuntimeError as error:
            raise UsageError(f"{path} does not fit {self.name}: {one_line(str(error))}") from None
        return loaded


def discover(packages: Iterable[str]) -> dict[str, ZooModel]:
    """Every `ZooModel` that a module of these packages holds, alone or in a list."""
    found: dict[str, ZooModel] = {}
    for name in packages:
        try:
            package = importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise UsageError(
                f"cannot import the zoo {name!r} ({error}): check the `convert_zoo` ini key, "
                "and install the package or add its folder to `pythonpath`"
            ) from None
        names = [module.name for module in pkgutil.iter_modules(getattr(package, "__path__", []))]
        names = [n for n in names if not n.startswith(("test_", "conftest", "__main__"))]
        for module in [package, *(importlib.import_module(f"{name}.{n}") for n in names)]:
            for value in vars(module).values():
                items = value if isinstance(value, (list, tuple)) else [value]
                found |= {item.name: item for item in items if isinstance(item, ZooModel)}
    return found
