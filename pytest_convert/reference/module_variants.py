"""Other legal evaluations of a module."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

import numpy as np
import torch

from pytest_convert.arithmetic import Variant, formats
from pytest_convert.arithmetic.evaluation import Evaluation, Survey
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.reference import Rejected, constants, dispatch, modes


class ModuleVariants:
    def __init__(self, model: torch.nn.Module, run: Callable[..., list[Array]]) -> None:
        """`run(arrays, *watch)` runs the model inside each of `watch`, or raises `Rejected`."""
        self._model, self._run = model, run

    def survey(self, arrays: Arrays) -> Survey:
        meter, census = modes.Meter(), dispatch.Census()
        self._run(arrays, _uncompiled(), meter, census)
        # A scripted model's calls cannot be metered; each weight is used at least once.
        weights = sum(weight.numel() for weight in self._model.parameters())
        coarsest = formats.coarsest(census.formats)
        return Survey(
            max(meter.work, weights),
            meter.steps,
            coarsest,
            census.decides,
            census.ranks,
            census.has_idle_switch,
            frozenset(census.landmarks),
            frozenset(constants.of(self._model)),
        )

    def evaluate(self, arrays: Arrays, variant: Variant) -> Evaluation | None:
        vary = dispatch.Vary(variant)
        watch = [vary, modes.Widen()] if variant.other_width else [vary]
        try:
            with np.errstate(all="ignore"):
                outputs = self._run(arrays, _uncompiled(), *watch)
        except Rejected:
            return None
        return Evaluation(outputs, vary.ranker.rankings, vary.overflowed, vary.switchboard.switches)


@contextlib.contextmanager
def _uncompiled() -> Iterator[None]:
    """torch.compile would try to compile the watchers too. Importing it takes a second."""
    if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
        with torch.compiler.set_stance("force_eager"):
            yield
    else:
        yield
