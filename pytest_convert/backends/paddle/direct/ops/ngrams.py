"""TfIdfVectorizer, on integer tokens."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    BOOL,
    FLOAT,
    INT64,
)
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.tensors import Tensor


@op("TfIdfVectorizer")
def tf_idf(
    tokens: Tensor,
    *,
    mode: Literal["TF", "IDF", "TFIDF"],
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] | None = None,
) -> Tensor:
    rows = t.reshape(t.cast(tokens, INT64), [sizes.product(tokens.dims[:-1]), tokens.dims[-1]])
    found = []
    for length, (start, end) in enumerate(itertools.pairwise([*ngram_counts, len(pool_int64s)]), 1):
        grams = np.reshape(pool_int64s[start:end], [-1, length])
        counts = t.full([len(grams), rows.dims[0]], 0, FLOAT)
        if len(grams) and min_gram_length <= length <= max_gram_length:
            for skip in range(max_skip_count + 1 if length > 1 else 1):
                counts = counts + _occurrences(rows, grams, skip + 1)
        found.append(counts)
    blank = t.full([max(ngram_indexes) + 1, rows.dims[0]], 0, FLOAT)
    counts = t.transpose(t.put_sum(blank, t.constant(ngram_indexes), t.concat(found)), [1, 0])
    if mode == "IDF":
        counts = t.minimum(counts, 1)
    if mode != "TF" and weights:
        counts = counts * t.constant(weights, FLOAT)
    return t.reshape(counts, [*tokens.dims[:-1], counts.dims[1]])


def _occurrences(rows: Tensor, grams: Any, step: int) -> Tensor:
    """How often each n-gram stands in each row, with its tokens `step` apart."""
    width, matches = rows.dims[1], t.constant(True, BOOL)
    for index, column in enumerate(grams.T):
        shifted = t.narrow(t.pad(rows, 1, 0, index * step), 1, index * step, width)
        is_there = t.arange(width) + index * step < width
        matches = matches & is_there & shifted.equals(t.constant(column[:, None, None]))
    return t.squeeze(t.total(t.cast(matches, FLOAT), [2]), 2)
