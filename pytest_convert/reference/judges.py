"""A judge for each of the reference's outputs: what is stated of it, and what is usual for it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from pytest_convert.arithmetic import formats
from pytest_convert.compare import tolerance
from pytest_convert.compare.likeness import Rows
from pytest_convert.compare.output import Output
from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import UsageError
from pytest_convert.graph import Graph
from pytest_convert.reference import Rejected
from pytest_convert.reference.graph_variants import precisions
from pytest_convert.spec.signature import Case, Signature
from pytest_convert.spec.values import ordinary_draw

_USUAL_DRAWS = 4
_BATCH = re.compile(r".*batch.*|b|bs|n", re.IGNORECASE)

Answer = Callable[[Case], list[Array]]
"""The reference's outputs on one call. It raises `Rejected`."""


def usual_answers(signature: Signature, answer: Answer, first: list[Array]) -> list[list[Array]]:
    """`first`, and a few more where it holds too few values to show each column's scale."""
    answers = [first]
    if any(map(tolerance.has_thin_slices, first)):
        for turn in range(1, _USUAL_DRAWS):
            with contextlib.suppress(Rejected):
                answers.append(answer(Case.at(signature.example.sizes, draw=ordinary_draw(turn))))
    return answers


def calibrated(judge: Output, answers: Sequence[list[Array]]) -> Output:
    usual = [each[judge.index] for each in answers if judge.index < len(each)]
    criterion = judge.explicit.criterion(judge.name, usual[0])
    return replace(judge, usual=tolerance.profile(usual), criterion=criterion)


def for_file(judges: Sequence[Output], first: Sequence[Array], file: Graph) -> list[Output]:
    """The judges, told where the file computes or answers in fewer bits than the reference."""
    told = list(judges)
    for judge, want, theirs, value in zip(
        judges, first, precisions(file), file.model.graph.outputs, strict=False
    ):
        own = judge.survey.coarsest
        if theirs in formats.HALVES and formats.coarsest([theirs, own]) != own:
            judge = replace(judge, narrow=theirs)
        if value.dtype is ir.DataType.FLOAT16 and want.dtype == np.float32:
            judge = replace(judge, held_as="float16")
        told[judge.index] = judge
    return told


def rows(signature: Signature, answer: Answer, answers: Sequence[list[Array]]) -> list[Rows]:
    """For each output, its rows. They lie along the axis that follows the batch's size."""
    first, other = answers[0], _at_another_batch(signature, answer)
    found = []
    for index, array in enumerate(first):
        axis = 0 if array.ndim > 1 else None
        if index < len(other):
            sizes = zip(array.shape, other[index].shape, strict=False)
            axis = next((i for i, (one, another) in enumerate(sizes) if one != another), axis)
        found.append(Rows.of(axis, [each[index] for each in answers if index < len(each)]))
    return found


def _at_another_batch(signature: Signature, answer: Answer) -> list[Array]:
    """The batch is the dim that is named so, or else the one that leads the first input."""
    space, example, axes = signature.space, signature.example.sizes, signature.tensors[0].axes
    leading = [axes[0].text] if len(axes) > 1 and axes[0].is_dim else []
    dim = next(iter([*filter(_BATCH.fullmatch, space.dims), *leading]), None)
    if dim is None:
        return []
    for change in (space.dims[dim].step, -space.dims[dim].step):
        sizes = space.nearest({**example, dim: example[dim] + change}, dim)
        if sizes is not None and sizes[dim] != example[dim]:
            with contextlib.suppress(Rejected, UsageError):
                return answer(Case.at({**example, dim: sizes[dim]}))
    return []
