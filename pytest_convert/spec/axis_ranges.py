"""The least and the most size of each axis of each input, for converters that ask for them."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator

from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Sizes
from pytest_convert.spec.expression import Expression
from pytest_convert.spec.signature import Signature

_LONGEST_PERIOD = 4096
"""A remainder has its extremes between a dim's ends, so that many of its sizes are tried."""


def axis_ranges(signature: Signature) -> dict[str, list[tuple[int, int]]]:
    """They cover the example and the samples too, which may lie outside the dims."""
    given = [case.sizes for case in (signature.example, *signature.sample_cases)]

    def range_of(axis: Expression) -> tuple[int, int]:
        found = []
        for sizes in itertools.chain(given, _extremes(signature, axis)):
            with contextlib.suppress(UsageError):  # It divides by zero at sizes that are left out.
                found.append(max(0, axis(sizes)))
        return min(found), max(found)

    return {tensor.name: [range_of(axis) for axis in tensor.axes] for tensor in signature.tensors}


def _extremes(signature: Signature, axis: Expression) -> Iterator[Sizes]:
    dims = {name: signature.space.dims[name] for name in axis.dims}
    for ends in itertools.product(*((values[0], values[-1]) for values in dims.values())):
        corner = dict(zip(dims, ends, strict=True))
        yield corner
        if "%" in axis.text:
            for name, values in dims.items():
                yield from ({**corner, name: size} for size in values[:_LONGEST_PERIOD])
