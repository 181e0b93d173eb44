"""When the reference rejects declared sizes, find which dim the test got wrong."""

from __future__ import annotations

import itertools
import re

from pytest_convert.core import phrases
from pytest_convert.core.arrays import Arrays
from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Sizes
from pytest_convert.reference import Reference, Rejected
from pytest_convert.spec.signature import Case, Signature
from pytest_convert.spec.tensor import at


def explain(reference: Reference, signature: Signature, case: Case, cause: str) -> UsageError:
    rejects = f"{reference.title} itself rejects the input"
    if case.sample is not None:
        return UsageError(
            f"{rejects} (sample {case.sample}). Check it against `forward`.\n  {cause}"
        )
    advice = _of_values(reference, signature) or _advice(reference, signature, case.sizes, cause)
    notes = (f"\n  Undeclared, {note}." for note in signature.notes)
    return UsageError(f"{rejects}{at(case.sizes)}. ", *advice, f".\n  {cause}", *notes)


def _of_values(reference: Reference, signature: Signature) -> phrases.Message | None:
    """Names the input whose generated values are rejected where those of its sample are not."""

    def runs(arrays: Arrays) -> bool:
        try:
            reference.run(arrays)
        except Rejected:
            return False
        return True

    if not signature.samples:
        return None
    sample = signature.samples[0]
    if sample.sizes.keys() != signature.space.dims.keys():
        return None
    for name, generated in signature.arrays(Case.at(sample.sizes)).items():
        if not runs({**sample.arrays, name: generated}):
            return [
                f"It takes the example's values of input {name!r}, and not generated ones: ",
                phrases.Phrase("give it bounds or a `make` in `inputs`", "give it a --range"),
            ]
    return None


def _advice(
    reference: Reference, signature: Signature, sizes: Sizes, cause: str
) -> phrases.Message:
    def runs(change: Sizes) -> bool:
        try:
            reference.run(signature.arrays(Case.at({**sizes, **change})))
        except (Rejected, UsageError):
            return False
        return True

    def axis(dim: str) -> str:
        places = (
            f"axis {index} of input {tensor.name!r}"
            for tensor in signature.tensors
            for index, expression in enumerate(tensor.axes)
            if dim in expression.dims
        )
        return f"{dim!r} ({next(places, 'a bound')})"

    dims = signature.space.dims
    for a, b in itertools.combinations(sizes, 2):
        size = max(sizes[a], sizes[b], 2)
        together = (runs({a: n, b: n}) for n in (size, size + dims[a].step))
        apart = (runs({a: size, b: size + dims[b].step}), runs({a: size + dims[a].step, b: size}))
        if sizes[a] != sizes[b] and all(together) and not any(apart):
            return [f"The dims {axis(a)} and {axis(b)} must match: give both axes one name"]

    # A layer's error usually names the size that it wants.
    named = [int(number) for number in re.findall(r"(?<![\w.])\d{1,5}|(?<=\dx)\d{1,5}", cause)]
    for dim, values in dims.items():
        known = signature.example.sizes[dim]
        for size in dict.fromkeys([known, *named[:8], values[-1]]):
            if size == sizes[dim] or not runs({dim: size}):
                continue
            if not any(runs({dim: other}) for other in (size + 1, size + values.step, 2 * size)):
                if size > 1 and runs({dim: size - values.step}):
                    return [f"Dim {axis(dim)} goes too high: lower its range in ", phrases.DIMS]
                return [
                    f"Dim {axis(dim)} works only at {size}: ",
                    f"declare it as {size}, not as dynamic",
                ]
            return [
                f"Dim {axis(dim)} works at {size} but not at {sizes[dim]}: leave such sizes out ",
                phrases.Phrase("with `dims`, `Dim(multiple_of=...)` or `assume`", "with --dim"),
            ]
    return [
        phrases.Phrase("Check the shapes, dtypes and bounds in `inputs`", "Check each --range"),
        ", or narrow ",
        phrases.DIMS,
    ]
