"""Following the inputs through a model, one op at a time, be it a module or a graph.

Each tensor has an `Origin`: the inputs whose values it depends on, and a `Link` to each input of
which it is still little more than a copy. A cast, a reshape or an offset keeps a link, and a
convolution ends it. What an op does with a linked tensor is what the model does with that input:
an index into a table gives the input a `Limit`, and other uses give it a `Role`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from pytest_convert.core.arrays import Array

_SHUT_OUT = 1e3
"""A score that is lowered by this much gets no share of a softmax."""
_DIGITS = 6
"""A limit is rounded to these first, so that a quotient of 4.9999999 does not become 4."""


class Form(Enum):
    VALUE = auto()
    TRUTH = auto()
    """Whether the input is 0, or whether it is 1."""
    COUNT = auto()
    """A sum of either, or the place of the first that is set."""


class Role(Enum):
    GATES = auto()
    """It selects among other data, or shuts scores out."""
    WEIGHS = auto()
    """It multiplies what was computed from other inputs, or a branch asks whether all is set."""
    PAIRED = auto()
    """It multiplies another input directly, so either of the two may be the mask."""
    COUNTED = auto()
    DATA = auto()


@dataclass(frozen=True)
class Link:
    """The tensor is `scale` times the input, plus something from `least` to `most`."""

    form: Form = Form.VALUE
    scale: float = 1
    least: float = 0
    most: float = 0
    mixed: bool = False
    """Whether another input has a part in it."""
    folded: bool = False
    """Whether the model clamps, wraps or filters it, and so takes values beyond its tables."""


@dataclass(frozen=True)
class Limit:
    """The range of values that one use of an input allows."""

    low: int
    high: int
    reach: int
    """The highest value that some element may take, where their offsets differ."""
    mixed: bool = False
    folded: bool = False
    is_length: bool = False


@dataclass(frozen=True)
class Origin:
    reads: frozenset[str] = frozenset()
    links: Mapping[str, Link] = field(default_factory=dict)

    @classmethod
    def of_input(cls, name: str) -> Origin:
        return cls(frozenset([name]), {name: Link()})


@dataclass(frozen=True)
class Operand:
    origin: Origin
    values: Callable[[], Array | None]
    """Called only where a link needs them. None where they cannot be had."""
    is_zero: bool = False
    """Whether it is the number 0, written into the model."""

    def span(self) -> tuple[float, float]:
        values = self.values()
        if values is None or not values.size:
            return math.nan, math.nan
        return float(values.min()), float(values.max())


def reads_of(operands: Iterable[Operand]) -> frozenset[str]:
    return frozenset().union(*(operand.origin.reads for operand in operands))


class Flow:
    """What one run did with the inputs.

    It has a method for each kind of op, which notes the uses and returns the result's origin.
    """

    def __init__(self) -> None:
        self.limits: dict[str, list[Limit]] = defaultdict(list)
        self.roles: dict[str, set[Role]] = defaultdict(set)
        self.steering: set[str] = set()
        """The inputs whose values reach Python, where they may decide a branch."""
        self.outputs: list[frozenset[str]] | None = None
        """The inputs that each output is computed from. None if the run did not get there."""

    @property
    def read(self) -> set[str]:
        return self.steering.union(*self.outputs or ())

    def compute(self, operands: Sequence[Operand]) -> Origin:
        """Any op that has no method of its own."""
        for operand in operands:
            self._note(operand, Role.DATA, Form.VALUE)
        return Origin(reads_of(operands))

    def carry(self, data: Sequence[Operand], others: Sequence[Operand] = ()) -> Origin:
        """An op that moves or casts the values of `data`, as `others` direct."""
        links = {name: link for operand in data for name, link in operand.origin.links.items()}
        for name in links.keys() & reads_of(others):
            links[name] = replace(links[name], folded=True)
        return Origin(reads_of([*data, *others]), links)

    def fold(self, data: Operand, bounds: Sequence[Operand]) -> Origin:
        links = {name: replace(link, folded=True) for name, link in data.origin.links.items()}
        return Origin(reads_of([data, *bounds]), links)

    def add(self, left: Operand, right: Operand, sign: float = 1) -> Origin:
        links: dict[str, Link] = {}
        for operand, other, own, others in ((left, right, 1.0, sign), (right, left, sign, 1.0)):
            for name, link in operand.origin.links.items():
                link = _times(link, own)
                if other.origin.reads - {name} and _shuts_out(link):
                    self.roles[name].add(Role.GATES)
                elif not other.origin.reads or other.origin.links.keys() - {name}:
                    least, most = sorted(end * others for end in other.span())
                    link = replace(link, least=link.least + least, most=link.most + most)
                    links[name] = replace(link, mixed=link.mixed or bool(other.origin.reads))
                elif link.form is Form.VALUE and not link.mixed:
                    self.roles[name].add(Role.DATA)
        return Origin(reads_of([left, right]), links)

    def multiply(self, left: Operand, right: Operand) -> Origin:
        if left.is_zero or right.is_zero:
            return Origin()
        links: dict[str, Link] = {}
        for operand, other in ((left, right), (right, left)):
            if operand.origin.links and not other.origin.reads:
                factor = max(other.span(), key=abs)
                links |= {name: _times(link, factor) for name, link in operand.origin.links.items()}
                continue
            for name, link in operand.origin.links.items():
                if name in other.origin.links:
                    links.setdefault(name, replace(link, folded=True))
                elif other.origin.links:
                    links[name] = replace(link, mixed=True)
                    self._note_link(name, link, Role.PAIRED)
                else:
                    self._note_product(name, link, other)
        return Origin(reads_of([left, right]), links)

    def divide(self, left: Operand, right: Operand) -> Origin:
        if right.origin.reads or not left.origin.links:
            return self.compute([left, right])
        divisor = min(right.span(), key=abs) or math.nan
        links = {name: _times(link, 1 / divisor) for name, link in left.origin.links.items()}
        return Origin(left.origin.reads, links)

    def matmul(self, left: Operand, right: Operand) -> Origin:
        for operand, other in ((left, right), (right, left)):
            for name, link in operand.origin.links.items():
                self._note_product(name, link, other)
        return Origin(reads_of([left, right]))

    def compare(self, left: Operand, right: Operand, ordering: bool) -> Origin:
        links: dict[str, Link] = {}
        for operand, other in ((left, right), (right, left)):
            if not operand.origin.links or other.origin.reads:
                continue
            least, most = other.span()
            if least < most and _counts_up(other.values(), least, most):
                if ordering:
                    self.length(operand, int(most - least) + 1)
                else:  # A one-hot code, written out.
                    self._limit(operand, least, most)
            elif 0 <= least == most <= 1 or _is_a_count(operand):
                links |= self.truth(operand).links
            else:
                self._note(operand, Role.DATA, Form.VALUE)
        return Origin(reads_of([left, right]), links)

    def truth(self, *operands: Operand) -> Origin:
        """A cast to bool, or logic."""
        links = {
            name: Link(Form.TRUTH, mixed=link.mixed)
            for operand in operands
            for name, link in operand.origin.links.items()
        }
        return Origin(reads_of(operands), links)

    def count(self, operand: Operand) -> Origin:
        self._note(operand, Role.COUNTED, Form.VALUE, Form.TRUTH)
        links = {
            name: Link(Form.COUNT) for name, link in operand.origin.links.items() if not link.mixed
        }
        return Origin(operand.origin.reads, links)

    def select(self, condition: Operand, branches: Sequence[Operand]) -> Origin:
        chosen, links = self.carry(branches, [condition]), {}
        for name, link in condition.origin.links.items():
            fills = [branch for branch in branches if not branch.origin.reads]
            if reads_of(branches) - {name} or any(fill.span()[0] <= -_SHUT_OUT for fill in fills):
                self._note_link(name, link, Role.GATES)
            else:
                links[name] = Link(Form.TRUTH, mixed=link.mixed)
        return Origin(chosen.reads, {**links, **chosen.links})

    def index(self, indices: Operand, size: int) -> None:
        """`indices` point into that many rows."""
        self._limit(indices, 0, size - 1)

    def length(self, lengths: Operand, size: int) -> None:
        """`lengths` say how many of that many places are in use."""
        self._limit(lengths, 1, size, is_length=True)

    def steer(self, operands: Sequence[Operand]) -> None:
        self.steering |= reads_of(operands)
        for operand in operands:
            self._note(operand, Role.WEIGHS, Form.TRUTH)

    def _limit(self, operand: Operand, first: float, last: float, is_length: bool = False) -> None:
        self._note(operand, Role.WEIGHS, Form.COUNT)
        for name, link in operand.origin.links.items():
            known = link.scale and math.isfinite(link.scale + link.least + link.most)
            if link.form is not Form.VALUE or not known:
                continue
            low, high = (first - link.least) / link.scale, (last - link.most) / link.scale
            if link.scale < 0:
                low, high = high, low
            # Runtimes differ on dividing and wrapping negative numbers, which ids never are.
            if link.folded or link.mixed or abs(link.scale) != 1:
                low = max(low, 0)
            low, high = math.ceil(round(low, _DIGITS)), math.floor(round(high, _DIGITS))
            reach = max(high, math.floor((last - link.least) / link.scale))
            self.limits[name].append(Limit(low, high, reach, link.mixed, link.folded, is_length))

    def _note(self, operand: Operand, role: Role, *forms: Form) -> None:
        for name, link in operand.origin.links.items():
            if link.form in forms and not link.mixed:
                self.roles[name].add(role)

    def _note_product(self, name: str, link: Link, other: Operand) -> None:
        self._note_link(name, link, Role.WEIGHS if other.origin.reads - {name} else Role.DATA)

    def _note_link(self, name: str, link: Link, role: Role) -> None:
        is_plain = link.form is Form.VALUE or (link.form is Form.TRUTH and role is not Role.DATA)
        if is_plain and (not link.mixed or role is Role.GATES):
            self.roles[name].add(role)


def _times(link: Link, factor: float) -> Link:
    least, most = sorted((link.least * factor, link.most * factor))
    return replace(link, scale=link.scale * factor, least=least, most=most)


def _shuts_out(link: Link) -> bool:
    """Whether it is 0 at one of a mask's values and far below at the other: `padding * -1e9`."""
    at_zero, at_one = link.least, link.scale + link.most
    return min(at_zero, at_one) <= -_SHUT_OUT and max(at_zero, at_one) == 0


def _is_a_count(operand: Operand) -> bool:
    return all(link.form is Form.COUNT for link in operand.origin.links.values())


def _counts_up(values: Array | None, least: float, most: float) -> bool:
    """Whether these are the values of an `arange`."""
    if values is None or least not in (0, 1) or most > values.size:
        return False
    return np.array_equal(np.unique(values), np.arange(least, most + 1))
