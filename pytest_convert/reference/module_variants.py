"""Other legal evaluations of a module."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch

from pytest_convert.reference import Alternative, Rejected, Survey, decisions, modes
from pytest_convert.spec.tensor import Array, Arrays

if TYPE_CHECKING:
    from pytest_convert.reference.module import ModuleReference

_PUSHES = 32
_SHUFFLES = 24


class ModuleVariants:
    def __init__(self, reference: ModuleReference) -> None:
        self._reference = reference

    def survey(self, arrays: Arrays) -> Survey:
        meter = modes.Meter()
        self._reference.run(arrays, meter)
        coarsest = max(meter.dtypes, key=lambda d: torch.finfo(d).eps, default=torch.float32)
        # A scripted model's calls cannot be watched; each weight is used at least once.
        work = max(meter.work, sum(weight.numel() for weight in self._reference.model.parameters()))
        decides = not decisions.NAMES.isdisjoint(meter.names)
        return Survey(work, len(meter.names), str(coarsest).removeprefix("torch."), decides)

    def precise(self, arrays: Arrays, *inner: modes.Mode) -> list[Array] | None:
        if isinstance(
            self._reference.model, torch.jit.ScriptModule
        ):  # Its calls cannot be watched.
            return None
        return self._attempt(arrays, modes.Widen(), *inner)

    def perturbed(self, arrays: Arrays, number: int, *inner: modes.Mode) -> list[Array] | None:
        return self._attempt(arrays, modes.Perturb(number), *inner)

    def alternatives(self, arrays: Arrays) -> Iterator[Alternative]:
        plain = decisions.Record()
        self._attempt(arrays, plain)
        runs: list[tuple[modes.Mode, bool]] = []
        if plain.operands:
            precise, perturbed = decisions.Record(), [decisions.Record() for _ in range(3)]
            widened = self.precise(arrays, precise) is not None
            for number, record in enumerate(perturbed):
                self.perturbed(arrays, number, record)
            reaches = decisions.reach(plain, precise if widened else None, perturbed)
            if any(reach.any() for reach in reaches):
                runs += [(decisions.Push(reaches, number), False) for number in range(_PUSHES)]
        for number in range(_SHUFFLES if plain.ties else 0):
            runs.insert(2 * number, (decisions.Shuffle(number), True))
        for mode, tied in runs:
            if (outputs := self._attempt(arrays, mode)) is not None:
                yield Alternative(outputs, tied)

    def _attempt(self, arrays: Arrays, *watch: modes.Mode) -> list[Array] | None:
        try:
            return self._reference.run(arrays, *watch)
        except Rejected:
            return None
