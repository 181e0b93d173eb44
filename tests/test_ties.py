"""At a tie a target may take any order, and is held to the one that it took."""

import numpy as np
import pytest
import torch

from pytest_convert import Input, Status
from pytest_convert.engine import subjects
from pytest_convert.engine.job import Cell, Job
from pytest_convert.spec.arguments import FileArguments
from tests.engine import Lambda
from tests.test_compare import oracle_of

SCORES = np.float32([1, 5, 5, 0, 5, 5, 3, 5])
ROWS = np.linspace(0.1, 9, 8, dtype=np.float32) ** 2
exporting = torch.onnx.is_in_onnx_export


@pytest.fixture(params=["module", "graph"])
def judge(request, shared_toolchain, tmp_path):
    """Judges made-up outputs of a function of SCORES and ROWS, against either kind of reference."""
    sample = {"scores": SCORES, "rows": ROWS}

    def judge(function, *outputs):
        if request.param == "module":
            oracle = oracle_of(Lambda(function), dict.fromkeys(sample, (8,)), samples=[sample])
            return oracle.expected(oracle.signature.example).judge(outputs)
        path, example = tmp_path / "m.onnx", tuple(map(torch.tensor, sample.values()))
        torch.onnx.export(Lambda(function), example, path, input_names=list(sample), dynamo=False)
        arguments = FileArguments(samples=[sample])
        job = Job(shared_toolchain, Cell("cell", None, None, "cpu", tmp_path), arguments)
        with subjects.of(job, path) as made:
            return made.oracle.expected(made.oracle.signature.example).judge(outputs)

    return judge


def best_rows(scores, rows):
    indices = scores.topk(3).indices
    return indices, rows[indices]


def first_of_sorted(scores, rows):
    indices = scores.argsort(descending=True)[:3]
    return indices, rows[indices]


pytestmark = pytest.mark.filterwarnings("ignore")
both = pytest.mark.parametrize("function", [best_rows, first_of_sorted])


@both
@pytest.mark.parametrize("indices", [[1, 2, 4], [7, 5, 4], [5, 1, 7]], ids=str)
def test_any_order_of_equal_values_passes(judge, function, indices):
    assert judge(function, np.int64(indices), ROWS[indices]).ok


@both
@pytest.mark.parametrize("indices", [[1, 2, -1], [1, 2, 8], [1, 1, 2], [1, 2, 6]], ids=str)
def test_indices_that_no_order_gives_are_wrong(judge, function, indices):
    assert judge(function, np.int64(indices), ROWS.take(indices, mode="wrap")).wrong


@both
def test_what_follows_must_follow_the_targets_own_choice(judge, function):
    assert judge(function, np.int64([5, 1, 7]), ROWS[[1, 2, 4]]).wrong


def picked_rows(scores, rows):
    return (rows[scores.topk(3).indices],)


def test_a_choice_is_read_from_the_rows_that_it_picked(judge):
    assert judge(picked_rows, ROWS[[5, 1, 7]]).ok


@pytest.mark.parametrize("indices", [[5, 1, 6], [5, 5, 1]], ids=str)
def test_rows_that_no_order_picks_do_not_pass(judge, indices):
    assert not judge(picked_rows, ROWS[indices]).ok


def hidden_choice(scores, rows):
    return rows[scores.topk(3).indices].sum(), rows * 0.3


def total(*indices):
    return np.array(ROWS[list(indices)].sum())


def test_what_follows_a_hidden_choice_is_undecided(judge):
    assert judge(hidden_choice, total(1, 2, 4), ROWS * np.float32(0.3)).ok
    assert list(judge(hidden_choice, total(5, 1, 7), ROWS * np.float32(0.3)).undecided) == [0]


def test_a_hidden_choice_excuses_no_other_output(judge):
    assert judge(hidden_choice, total(5, 1, 7), ROWS * np.float32(0.301)).wrong


def test_an_unsorted_top_k_may_come_in_any_order(judge):
    def largest(scores, rows):
        return (rows + 0 * scores).topk(3, sorted=False)

    assert judge(largest, ROWS[[6, 5, 7]], np.int64([6, 5, 7])).ok
    assert judge(largest, ROWS[[6, 4, 7]], np.int64([6, 4, 7])).wrong


def test_a_column_that_ties_always_leave_open_gets_no_pass(ort):
    def forward(x):
        first = torch.ones(8).topk(1).indices
        picked = x[:, 3:4] if exporting() else x[:, first]
        return torch.cat([x.repeat(1, 8), picked], 1)

    outcome = ort(Lambda(forward), inputs={"x": ("n", 8)})
    assert outcome.status is Status.FAILED
    assert outcome.inconclusive


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_ranking_of_close_scores_raises_no_alarm(ort, dtype):
    def forward(self, x):
        scores, indices = self.head(x)[..., 0].sigmoid().topk(50)
        return scores, indices, x.gather(1, indices[..., None])

    model = Lambda(forward, head=torch.nn.Linear(16, 1)).to(getattr(torch, dtype))
    outcome = ort(
        model, inputs={"x": Input(("n", 2000, 16), dtype)}, dims={"n": (1, 2)}, examples=30
    )
    assert outcome.message is None


@pytest.mark.parametrize(("factor", "status"), [(1, Status.PASSED), (1.1, Status.FAILED)])
def test_a_float16_detector_that_returns_no_indices(ort, factor, status):
    def forward(self, image):
        cells = self.head(image).flatten(2).transpose(1, 2)
        scores, indices = (cells[..., 4:] - 4).sigmoid().amax(-1).topk(100)
        boxes = cells[..., :4].gather(1, indices[..., None].expand(-1, -1, 4)) * 640
        return torch.cat([boxes, scores[..., None] * (factor if exporting() else 1)], -1)

    model = Lambda(forward, head=torch.nn.Conv2d(3, 24, 8, 8)).half()
    image = Input(("batch", 3, 160, 160), "float16", low=0, high=1)
    outcome = ort(model, inputs={"image": image}, dims={"batch": (1, 2)}, examples=12)
    assert outcome.status is status
    assert not outcome.inconclusive
