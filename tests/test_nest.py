"""Every walk over a nest finds the same leaves, in the same order."""

import collections
import copy
import dataclasses
import types
from typing import Any

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_convert import Input, UsageError
from pytest_convert.core import nest
from pytest_convert.reference.modes import Meter, tensors_in
from pytest_convert.spec.arguments import ModuleArguments
from pytest_convert.spec.binding import from_args
from pytest_convert.spec.signature import tensors_of
from pytest_convert.spec.tensor import Tensor, declare

Pair = collections.namedtuple("Pair", ["first", "second"])


@dataclasses.dataclass(frozen=True)
class Record:
    first: Any
    second: Any


@dataclasses.dataclass
class ModelOutput(collections.OrderedDict):
    """Like transformers' own: a dict of those of its fields that are not None."""

    first: Any
    second: Any
    absent: None = None

    def __post_init__(self):
        self.update(first=self.first, second=self.second)


KINDS = [
    lambda a, b: (a, b),
    lambda a, b: [a, b],
    lambda a, b: {"b": a, "a": b},
    lambda a, b: collections.UserDict(first=a, second=b),
    lambda a, b: types.MappingProxyType({1: a, 0: b}),
    lambda a, b: torch.return_types.topk((a, b)),
    Pair,
    Record,
    ModelOutput,
]
OTHERS = [None, "text", Record, Input(("n", 2)), Tensor.declared("x", ("n", 2))]
"""The leaves that are no tensors. The last three are dataclasses, or the class of one."""


def joined(kind, left, right):
    return kind(left[0], right[0]), left[1] + right[1]


LEAVES = st.builds(torch.tensor, st.integers(0, 99)) | st.sampled_from(OTHERS)
NESTS = st.recursive(
    LEAVES.map(lambda leaf: (leaf, [leaf])) | st.just(((), [])),
    lambda inner: st.builds(joined, st.sampled_from(KINDS), inner, inner),
    max_leaves=8,
)
"""A nest, and the leaves that were put into it."""


def ids(values):
    return [id(value) for value in values]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(NESTS)
def test_mapping_and_listing_agree(made):
    value, put_in = made
    tensors = [leaf for leaf in put_in if torch.is_tensor(leaf)]
    paths = [path for path, _ in nest.leaves(value)]
    assert ids(leaf for _, leaf in nest.leaves(value)) == ids(put_in)
    assert ids(tensors_in(value)) == ids(tensors)

    labelled = nest.mapped(value, lambda path, leaf: repr(path))
    assert list(nest.leaves(labelled)) == [(path, repr(path)) for path in paths]

    replaced = nest.replace(value, torch.Tensor, int)
    assert nest.find(replaced, int) == [int(tensor) for tensor in tensors]
    assert [path for path, _ in nest.leaves(replaced)] == paths
    assert ids(tensors_in(value)) == ids(tensors)


@pytest.mark.parametrize("kind", KINDS)
def test_a_rebuilt_nest_keeps_its_type_unless_it_is_a_mapping(kind):
    value = kind(1, 2)
    expected = dict if isinstance(value, collections.abc.Mapping) else type(value)
    assert type(nest.replace(value, int, str)) is expected


def test_a_dataclass_with_nothing_to_replace_is_not_copied():
    config = Record([1, 2], {"heads": 4})
    assert nest.replace([config], torch.Tensor, int)[0] is config


def test_a_declared_named_tuple_has_numbered_inputs():
    declared = declare({"state": Pair(("n", 2), {"c": Input(("n", 3))})})
    assert [tensor.name for tensor in tensors_of(declared)] == ["state_0", "state_1_c"]
    assert declared["state"].first.name == "state_0"


def test_args_may_not_hold_tensors_in_a_dataclass():
    arguments = ModuleArguments(args=([Record(torch.ones(2), 3)],))
    with pytest.raises(UsageError, match="holds tensors in a Record"):
        from_args(torch.nn.Identity(), arguments, "legacy")


def test_a_watched_model_may_copy_a_nest():
    batch = collections.UserDict(x=torch.ones(2))
    with Meter():
        copied = copy.deepcopy(batch)
    assert torch.equal(copied["x"], batch["x"])
