"""Refusing a model whose answer depends on what earlier calls left in it.

A graph starts every run from the state that was exported, and so does the reference. They would
agree, and both differ from the model in use. So when a run is seen to change the model, the model
is called several times in a row, as its user would call it, and each answer is compared with that
of a fresh start. A cache or a counter changes no answer.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Sequence

from pytest_convert.compare import tolerance
from pytest_convert.compare.tolerance import difference
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import UsageError
from pytest_convert.reference import Rejected
from pytest_convert.reference.module import ModuleReference
from pytest_convert.spec.signature import Case, Signature
from pytest_convert.spec.values import ordinary_draw, scaled_draws

_ROUNDS = 4
"""How often the small inputs are gone through, so that a slow drift or a warm-up shows."""
_MOST_CHECKS = 4
"""A cache with a key for each size changes a new name at each size."""
_MOST_SUSPECTS = 8
"""The changed attributes to test as the cause. Each test is a series of calls of its own."""

Step = tuple[Arrays, list[Array]]
"""An input, and the outputs from a fresh start."""


class CarriedState:
    def __init__(self, reference: ModuleReference, signature: Signature, generates: bool) -> None:
        self._reference, self._signature, self._generates = reference, signature, generates
        self._cleared: set[str] = set()
        self._checks = 0

    def check(self, arrays: Arrays, changed: Collection[str]) -> None:
        """A run on `arrays` has changed these attributes. Raises if later answers depend on it."""
        if self._cleared.issuperset(changed) or self._checks == _MOST_CHECKS:
            return
        self._cleared.update(changed)
        self._checks += 1
        steps = self._steps(arrays)
        suspects = self._drift(steps)
        # A model that is random is told so by the check of repeatability.
        if suspects is None or any(self._drift([step]) is not None for step in steps):
            return
        suspects = suspects[:_MOST_SUSPECTS]
        culprits = [name for name in suspects if self._drift(steps, forget=name) is None]
        names = ", ".join(f"`{name}`" for name in culprits or suspects or changed)
        raise UsageError(
            "PyTorch gives different outputs for the same input after earlier calls, because the "
            f"model carries state in {names}. The graph holds that state as a constant, so it "
            "matches only a first call. Pass the state in as an input and return it as an output, "
            "or reset it at the start of `forward`"
        )

    def _steps(self, first: Arrays) -> list[Step]:
        """The calls to make in a row: `first`, rounds of small inputs, and a few large ones."""
        signature, space = self._signature, self._signature.space
        small = [signature.example, *signature.sample_cases[1:3]]
        large: list[Case] = []
        if self._generates:
            small += [Case.at(signature.example.sizes, draw=ordinary_draw(n)) for n in (1, 2)]
            small += map(Case.at, itertools.islice(space.around(space.lowest), 1))
            large += map(Case.at, itertools.islice(space.around(space.highest), 1))
            # A running peak or floor moves only for extreme values.
            extremes = itertools.islice(scaled_draws(len(signature.scalable)), 2)
            large += [Case.at(signature.example.sizes, draw=draw) for draw in extremes]
        once = self._fresh([first, *map(signature.arrays, large)])
        repeated = self._fresh([signature.arrays(case) for case in small])
        # The large input comes late: state that it leaves may make the model refuse small ones.
        return [*once[:1], *repeated * (_ROUNDS - 1), *once, *repeated]

    def _fresh(self, inputs: Sequence[Arrays]) -> list[Step]:
        steps = []
        for arrays in inputs:
            with contextlib.suppress(Rejected), self._reference.restoring():
                steps.append((arrays, self._reference.run_on(arrays)))
        return steps

    def _drift(self, steps: Sequence[Step], forget: str | None = None) -> list[str] | None:
        """Make the calls in a row, undoing after each any change to the attribute `forget`.

        Returns the attributes that have changed when an answer first differs from that of a fresh
        start, or None if no answer does.
        """
        with self._reference.restoring() as snapshot:
            for arrays, fresh in steps:
                try:
                    same = _same(fresh, self._reference.run_on(arrays))
                except Rejected:  # It holds on to another size, which gives no wrong answer.
                    continue
                finally:
                    changes = snapshot.changes()
                    for change in changes:
                        if change.name == forget:
                            change.undo()
                if not same:
                    return list(dict.fromkeys(change.name for change in changes))
        return None


def _same(first: Sequence[Array], second: Sequence[Array]) -> bool:
    """Whether they agree up to rounding: a cached table's rounding may depend on its length."""
    if [array.shape for array in first] != [array.shape for array in second]:
        return False
    for want, got in zip(first, second, strict=True):
        allowed = tolerance.allowance(want) if want.dtype.kind == "f" and want.size else 0
        if (difference(want, got) > allowed).any():
            return False
    return True
