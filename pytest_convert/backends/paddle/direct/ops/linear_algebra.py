"""Matrix products."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import paddle

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.refusal import Invalid, Unsupported
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor

op("MatMul")(t.matmul)
_ANY_RANK_SINCE = 29


@op("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
    version: int,
) -> Tensor:
    if version < _ANY_RANK_SINCE and (a.rank, b.rank) != (2, 2):
        raise Invalid("it needs two matrices")
    product = _scaled(t.matmul(a, b, bool(transA), bool(transB)), alpha)
    return product if c is None or beta == 0 else product + _scaled(c, beta)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    if not x.is_float and not factor.is_integer():
        raise Unsupported("ONNX does not say how integers are scaled by a fraction")
    return x * factor


@op("Det")
def determinant(x: Tensor) -> Tensor:
    return t.emit(x.dtype, x.dims[:-2], paddle.linalg.det, x)


@dataclass(frozen=True)
class _Term:
    """A tensor with a label for each axis."""

    tensor: Tensor
    labels: Sequence[str]

    def sizes_of(self, labels: Sequence[str]) -> list[Size]:
        return [self.tensor.dims[self.labels.index(label)] for label in labels]

    def in_order(self, labels: Sequence[str]) -> Tensor:
        return t.transpose(self.tensor, [self.labels.index(label) for label in labels])

    def keeping(self, wanted: Sequence[str]) -> _Term:
        """The sum over every other label."""
        kept = [label for label in self.labels if label in wanted]
        gone = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        return _Term(t.reshape(t.total(self.tensor, gone), self.sizes_of(kept)), kept)

    def without_repeats(self) -> _Term:
        """The diagonal, wherever a label stands twice."""
        for label in self.labels:
            if self.labels.count(label) > 1:
                first, second = [axis for axis, it in enumerate(self.labels) if it == label][:2]
                others = [axis for axis in range(self.tensor.rank) if axis not in (first, second)]
                x = t.transpose(self.tensor, [*others, first, second])
                side = x.dims[-1]
                flat = t.reshape(x, [*x.dims[:-2], side * side])
                labels = [*(self.labels[axis] for axis in others), label]
                return _Term(
                    t.take(flat, t.arange(side) * (side + 1), -1), labels
                ).without_repeats()
        return self


@op("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    """One matrix product for each pair. Paddle's own needs static sizes for some equations."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = [
        _Term(x, _labels(text, x.rank)) for x, text in zip(operands, left.split(","), strict=True)
    ]
    used = [label for term in terms for label in term.labels]
    unnamed = {label for label in used if not label.isalpha()}
    if not arrow:
        right = "..." + "".join(sorted(it for it in used if it.isalpha() and used.count(it) == 1))
    result = _labels(right, len(right.replace("...", "")) + (len(unnamed) if "..." in right else 0))

    joined, *others = (term.without_repeats() for term in terms)
    for index, other in enumerate(others):
        later = [label for term in others[index + 1 :] for label in term.labels]
        joined = _product(joined, other, [*result, *later])
    return joined.keeping(result).in_order(result)


def _labels(text: str, rank: int) -> list[str]:
    """The axes that an ellipsis stands for are numbered from its end, so that they broadcast."""
    before, ellipsis, after = text.partition("...")
    unnamed = rank - len(before) - len(after)
    if unnamed < 0 or (unnamed and not ellipsis):
        raise Invalid(f"the term {text!r} does not fit a tensor of rank {rank}")
    return [*before, *map(str, range(unnamed, 0, -1)), *after]


def _product(a: _Term, b: _Term, wanted: Sequence[str]) -> _Term:
    a, b = a.keeping([*wanted, *b.labels]), b.keeping([*wanted, *a.labels])
    shared = [label for label in a.labels if label in b.labels]
    batch = [label for label in shared if label in wanted]
    summed = [label for label in shared if label not in wanted]
    batch_dims = sizes.broadcast(a.sizes_of(batch), b.sizes_of(batch))
    summed_dims = sizes.broadcast(a.sizes_of(summed), b.sizes_of(summed))
    matrices, labels, dims = [], list(batch), list(batch_dims)
    for term in (a, b):
        own = [label for label in term.labels if label not in shared]
        groups = batch_dims, term.sizes_of(own), summed_dims
        whole = t.expand(term.in_order([*batch, *own, *summed]), list(itertools.chain(*groups)))
        matrices.append(t.reshape(whole, list(map(sizes.product, groups))))
        labels += own
        dims += term.sizes_of(own)
    return _Term(t.reshape(t.matmul(matrices[0], matrices[1], flip_b=True), dims), labels)
