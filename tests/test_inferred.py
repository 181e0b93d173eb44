"""The values of inputs that a test leaves undeclared: ranges from tables, masks, and constants."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from pytest_convert import Input, Stage, Status, UsageError
from tests.engine import Lambda

exporting = torch.onnx.is_in_onnx_export
ROWS = {0: "batch", 1: "seq"}
ONES = torch.ones(2, 8, dtype=torch.long)
X = torch.linspace(-1, 1, 64).reshape(2, 8, 4)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


def script(**args):
    """The arguments of an export script, with the leading axes dynamic."""
    axes = {name: dict(list(ROWS.items())[: value.ndim]) for name, value in args.items()}
    return {"args": tuple(args.values()), "input_names": list(args), "dynamic_axes": axes}


@pytest.fixture(params=["module", "file", "file and module"])
def route(request, ort, tmp_path):
    """Checks a model from its export script's arguments, in each of the ways that there are."""

    def run(model, args, **given):
        call = script(**args)
        if request.param == "module":
            return ort(model, **call, examples=12, **given)
        path = tmp_path / "model.onnx"
        torch.onnx.export(model.eval(), f=str(path), **call, opset_version=15, dynamo=False)
        reference = None if request.param == "file" else model
        return ort(path, reference=reference, examples=12, **given)

    return run


def look_up(function, rows=50):
    return Lambda(function, table=nn.Embedding(rows, 4), small=nn.Embedding(20, 4))


RANGES = {
    "embedding": (lambda s, ids: s.table(ids), "0 to 49"),
    "cast and reshape": (lambda s, ids: s.table(ids.int().T.flatten()[None].long()), "0 to 49"),
    "offset": (lambda s, ids: s.table(ids - 1), "1 to 50"),
    "stride": (lambda s, ids: s.table(ids * 2 + 1), "0 to 24"),
    "two tables": (lambda s, ids: s.table(ids) + s.small(ids), "0 to 19"),
    "subscript": (lambda s, ids: s.table.weight[ids], "0 to 49"),
    "second axis": (lambda s, ids: s.table.weight.T[:, ids], "0 to 49"),
    "index_select": (lambda s, ids: s.table.weight.index_select(0, ids.flatten()), "0 to 49"),
    "one_hot": (lambda s, ids: F.one_hot(ids, 7).float(), "0 to 6"),
    "arange": (lambda s, ids: (ids[..., None] == torch.arange(7)).float(), "0 to 6"),
    "clamp": (lambda s, ids: s.table(ids.clamp(max=49)), "0 to 99"),
    "padding id": (lambda s, ids: s.table(ids) * (ids != 0)[..., None], "0 to 49"),
    "positions": (lambda s, ids: s.table(ids + torch.arange(ids.shape[1])), "0 to -1*seq+50"),
}


@pytest.mark.parametrize("name", RANGES)
def test_a_range_comes_from_what_the_input_indexes(route, name):
    function, words = RANGES[name]
    outcome = route(look_up(function), {"ids": ONES})
    assert outcome.status is Status.PASSED
    assert f"input 'ids' was given {words}, from what it indexes" in outcome.notes


def test_an_index_into_another_input_follows_its_size(route):
    model = Lambda(lambda x, at: x.gather(1, at[:, None, None].expand(-1, 1, 4)))
    outcome = route(model, {"x": X, "at": torch.zeros(2, dtype=torch.long)})
    assert outcome.status is Status.PASSED
    assert "input 'at' was given 0 to seq-1, from what it indexes" in outcome.notes


@pytest.mark.parametrize("dummy", [[[1, 1]], [[45, 3]]], ids=str)
def test_each_column_has_the_range_of_its_own_table(ort, dummy):
    model = look_up(lambda s, row: s.table(row[:, 0]) + s.small(row[:, 1]))
    outcome = ort(model, args=(torch.tensor(dummy),), input_names=["row"])
    assert outcome.status is Status.PASSED
    assert outcome.notes == (
        "the columns of input 'row' were given 0 to 49, 0 to 19, from what they index",
    )


def test_labels_have_the_range_of_the_classes(route):
    model = Lambda(lambda x, labels: F.cross_entropy(x.mean(1), labels))
    outcome = route(model, {"x": X, "labels": ONES[:, 0]})
    assert "input 'labels' was given 0 to 3, from what it indexes" in outcome.notes


def test_lengths_follow_the_sequence(route):
    model = Lambda(lambda x, n: x * (torch.arange(x.shape[1]) < n[:, None])[..., None])
    outcome = route(model, {"x": X, "n": torch.tensor([8, 8])})
    assert outcome.status is Status.PASSED
    assert "input 'n' was given 1 to seq, from what it indexes" in outcome.notes


def test_packed_lengths_are_sorted(route):
    def forward(self, x, n):
        packed, _ = self.rnn(pack_padded_sequence(x, n, batch_first=True))
        return pad_packed_sequence(packed, batch_first=True, total_length=x.shape[1])[0]

    outcome = route(Lambda(forward, rnn=nn.GRU(4, 3)), {"x": X, "n": torch.tensor([8, 8])})
    assert outcome.status is Status.PASSED


def test_a_table_of_one_row_leaves_one_value(route):
    model = Lambda(
        lambda s, types, ids: s.one(types) + s.table(ids),
        one=nn.Embedding(1, 4),
        table=nn.Embedding(50, 4),
    )
    outcome = route(model, {"types": ONES * 0, "ids": ONES})
    assert outcome.status is Status.PASSED
    assert "input 'ids' was given 0 to 49, from what it indexes" in outcome.notes


def test_a_float_that_is_cast_to_an_index(route):
    outcome = route(look_up(lambda s, ids: s.table(ids.long())), {"ids": ONES.float()})
    assert "input 'ids' was given 0 to 49, from what it indexes" in outcome.notes


def test_a_range_stops_where_pytorch_refuses(ort):
    def forward(self, ids):
        assert ids.max() < 37
        return self.table(ids)

    outcome = ort(look_up(forward), **script(ids=ONES))
    assert "input 'ids' was given 0 to 36, from what it indexes" in outcome.notes


def test_a_scripted_module_is_followed(ort):
    model = torch.jit.script(nn.Sequential(nn.Embedding(50, 4), nn.Tanh()))
    outcome = ort(model, **script(ids=ONES), examples=4)
    assert "input 'ids' was given 0 to 49, from what it indexes" in outcome.notes


def test_a_graph_with_a_loop_is_followed(ort):
    outcome = ort(nn.EmbeddingBag(50, 4), args=(ONES,), input_names=["ids"], examples=4)
    assert outcome.status is Status.PASSED


def test_samples_with_no_inputs_do_not_bound_the_range(ort):
    model = look_up(lambda s, ids: s.table(ids.clamp(max=40) if exporting() else ids))
    assert ort(model, samples=[{"ids": np.array([[3, 9, 5]])}]).stage is Stage.VALUES


def test_a_declaration_wins(ort):
    model = look_up(lambda s, ids: s.table(ids.clamp(max=40) if exporting() else ids))
    outcome = ort(
        model, **script(ids=ONES), inputs={"ids": Input(("batch", "seq"), "int64", 0, 40)}
    )
    assert outcome.status is Status.PASSED
    assert outcome.notes == ()


def attend(scores_with):
    def forward(x, m):
        return scores_with(x @ x.transpose(1, 2), m[:, None]).softmax(-1) @ x

    return forward


USES = {
    "mean": lambda x, m: (x * m[..., None]).sum(1) / m.sum(1, keepdim=True),
    "product": lambda x, m: x.tanh() * m[..., None],
    "fill": attend(lambda scores, m: scores.masked_fill(m == 0, -torch.inf)),
    "bias": attend(lambda scores, m: scores + (1 - m.float()) * -1e9),
    "where": lambda x, m: torch.where(m.bool()[..., None], x, 0),
}


@pytest.mark.parametrize("dtype", [torch.long, torch.bool, torch.float], ids=str)
@pytest.mark.parametrize("use", USES)
def test_a_mask_is_known_by_its_use(route, use, dtype):
    bounded = {"x": Input(("batch", "seq", 4), low=-1, high=1)}
    outcome = route(Lambda(USES[use]), {"x": X, "m": ONES.to(dtype)}, inputs=bounded)
    assert outcome.status is Status.PASSED
    assert outcome.notes == ("input 'm' was varied as a mask, padded with zeros on either side",)


def test_padding_on_the_left_is_tried(ort):
    def forward(x, m):
        first = torch.zeros_like(m[:, 0]) if exporting() else m.argmax(1)
        return (x * m[..., None])[torch.arange(x.shape[0]), first]

    assert ort(Lambda(forward), **script(x=X, m=ONES)).stage is Stage.VALUES


def test_a_mask_that_is_skipped_while_it_pads_nothing(ort):
    model = Lambda(lambda x, m: x + 0 if m.sum() == m.numel() else x * m[..., None])
    assert ort(model, **script(x=X, m=ONES)).stage is Stage.VALUES


def test_a_side_that_pytorch_refuses_is_left_out(ort):
    def forward(x, m):
        assert m[:, 0].all()
        return x * m[..., None]

    outcome = ort(Lambda(forward), **script(x=X, m=ONES))
    assert outcome.notes == ("input 'm' was varied as a mask, padded with zeros on the right",)


def test_a_mask_whose_ones_are_the_padding(route):
    model = Lambda(attend(lambda scores, m: scores.masked_fill(m, -torch.inf)))
    outcome = route(model, {"x": X, "m": torch.zeros(2, 8, dtype=torch.bool)})
    assert "input 'm' was varied as a mask, padded with ones on either side" in outcome.notes


def test_ids_times_a_mask(route):
    model = look_up(lambda s, ids, m: s.table(ids * m) * m[..., None])
    assert route(model, {"ids": ONES, "m": ONES}).notes == (
        "input 'ids' was given 0 to 49, from what it indexes",
        "input 'm' was varied as a mask, padded with zeros on either side",
    )


@pytest.mark.parametrize(
    "function",
    [torch.mul, torch.add, lambda a, b: a * b.sigmoid(), lambda a, b: a @ b.transpose(1, 2)],
)
def test_float_dummies_of_ones_are_not_all_masks(route, function):
    assert route(Lambda(function), {"a": torch.ones(2, 8, 4), "b": torch.ones(2, 8, 4)}).notes == ()


STEPS = Lambda(lambda x, t: x + (t[:, None, None] * torch.tensor([1, 0.1, 0.01, 0.001])).sin())


@pytest.mark.parametrize("value", [0, 1, 500])
def test_an_input_that_would_stay_constant_is_refused(ort, value):
    with pytest.raises(UsageError, match=f"'t' would be {value} everywhere.*low={value}, high="):
        ort(STEPS, **script(x=X, t=torch.full((2,), value)))


@pytest.mark.parametrize(
    "given",
    [
        {"inputs": {"t": Input(("batch",), "int64", 1, 1)}},
        {"inputs": {"t": Input(("batch",), "int64", make=lambda _, s, __: [1] * s["batch"])}},
        {"examples": 0},
    ],
)
def test_a_constant_input_passes_where_the_test_says_so(ort, given):
    assert ort(STEPS, **script(x=X, t=ONES[:, 0]), **given).status is Status.PASSED


def test_a_constant_input_that_is_not_read_passes(ort):
    assert ort(Lambda(lambda x, t: x + 1), **script(x=X, t=ONES)).status is Status.PASSED
