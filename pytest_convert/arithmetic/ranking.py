"""Sorting and top-k, where PyTorch leaves the order of equal values open."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pytest_convert.arithmetic import Array, Variant


@dataclass(frozen=True)
class Ranking:
    """One call of a sort or a top-k."""

    operand: Array
    indices: Array
    axis: int
    descending: bool
    ordered: bool = True
    """False where a top-k may give its values in any order."""
    stable: bool = False
    """Whether the model asked for equal values to keep their order."""
    open: bool = False
    """Whether another order of ties would have given other indices, and none was chosen."""


class Ranker:
    """Ranks as a variant says, and keeps each ranking of the run."""

    def __init__(self, variant: Variant) -> None:
        self.rankings: list[Ranking] = []
        self._variant = variant
        self._chance = np.random.default_rng(variant.seed or 0)

    def rank(self, own: Ranking) -> Array:
        """The indices to go on with, given those that the reference's own op found."""
        chosen = self._variant.choices.get(len(self.rankings))
        ties = "first" if own.stable else self._variant.ties
        if not own.indices.size or (ties == "own" and chosen is None):
            self.rankings.append(own)
            return own.indices
        values = np.moveaxis(own.operand, own.axis, -1)
        count, known = own.indices.shape[own.axis], 0
        place = np.broadcast_to(np.arange(values.shape[-1]), values.shape)
        if ties == "random":
            place = self._chance.permuted(place, axis=-1)
        if (ties == "last") != own.descending:  # A descending order is an ascending one reversed.
            place = -place
        order = np.lexsort((place, values))
        if own.descending:
            order = order[..., ::-1]
        if chosen is not None and _fits(chosen, own):
            known = chosen.shape[own.axis]
            order = _led_by(order, np.moveaxis(chosen, own.axis, -1))

        rest = np.take_along_axis(values, order[..., known : count + 1], -1)
        tied = bool((rest[..., 1:] == rest[..., :-1]).any()) and not own.stable
        order = order[..., :count].copy()
        if not own.ordered and ties == "random":
            order[..., known:] = self._chance.permuted(order[..., known:], axis=-1)
        indices = np.moveaxis(order, -1, own.axis)
        is_open = tied or (not own.ordered and count - known > 1)
        self.rankings.append(replace(own, indices=indices, open=is_open))
        return indices


def _fits(chosen: Array, ranking: Ranking) -> bool:
    """Whether the chosen indices suit a ranking, whose number of values noise may have changed."""
    shape, wanted = list(chosen.shape), list(ranking.indices.shape)
    if len(shape) != len(wanted) or shape.pop(ranking.axis) > wanted.pop(ranking.axis):
        return False
    return shape == wanted and chosen.max() < ranking.operand.shape[ranking.axis]


def _led_by(order: Array, first: Array) -> Array:
    """`order`, with the indices in `first` moved to its front."""
    count = first.shape[-1]
    turn = np.full(order.shape, count)
    np.put_along_axis(turn, first, np.arange(count), -1)
    moves = np.argsort(np.take_along_axis(turn, order, -1), axis=-1, kind="stable")
    return np.take_along_axis(order, moves, -1)
