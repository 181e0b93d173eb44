"""A part of an output that a switch keeps silent, beside a part that moves."""

import pytest
import torch
from torch import nn

from pytest_convert import Input, UsageError
from tests.verdicts.kit import ORT, Model, export, exporting, fails

UNIT = {"x": Input(("batch", 192), low=0, high=1)}


def assigned(boxes, score):
    kept = torch.zeros_like(boxes)
    fired = score[:, 0] > 0.5
    kept[fired] = boxes[fired]
    return kept


GATES = {
    "where": lambda boxes, score: torch.where(score > 0.5, boxes, 0.0),
    "product": lambda boxes, score: boxes * (score >= 0.5),
    "masked_fill": lambda boxes, score: boxes.masked_fill(score < 0.5, -1.0),
    "assigned": assigned,
    "rounded": lambda boxes, score: boxes * score.round(),
    "relu": lambda boxes, score: boxes * (score - 0.5).relu(),
    "background": lambda boxes, score: boxes * torch.cat([1 - score, score], 1).argmax(1, True),
    "two": lambda boxes, score: boxes * ((score > 0.5) & (score > 0.4)),
    "anchors": lambda boxes, score: torch.where(score > 0.5, boxes, torch.arange(4.0)),
}
TEMPLATE = torch.randn(192, generator=torch.Generator().manual_seed(0)).sign()


def detector(gate, wrong=True):
    """It fires only near its template."""

    def forward(self, x):
        score = ((x - 0.5) @ TEMPLATE[:, None] / 4 - 16).sigmoid()
        boxes = self.head(x) * (2 if wrong and exporting() else 1)
        return torch.cat([gate(boxes, score), score], 1)

    return Model(forward, head=nn.Linear(192, 4))


def refused():
    return pytest.raises(UsageError, match=r"a part of output .* is switched off on every input")


@pytest.mark.parametrize("name", GATES)
def test_boxes_that_never_show(convert_roundtrip, name):
    with refused():
        convert_roundtrip(detector(GATES[name]), inputs=UNIT, examples=8, **ORT)


@pytest.mark.parametrize("name", GATES)
def test_boxes_that_never_show_in_a_file(convert_onnx, tmp_path, name):
    path = export(detector(GATES[name]), torch.rand(2, 192), tmp_path / "m.onnx")
    with refused():
        convert_onnx(path, inputs=UNIT, examples=8, **ORT)


def test_a_branch_that_tracing_drops(convert_roundtrip):
    model = detector(lambda boxes, score: boxes if score.max() > 0.5 else torch.zeros_like(boxes))
    with refused():
        convert_roundtrip(model, inputs=UNIT, examples=8, **ORT)


def test_rows_that_are_never_added(convert_roundtrip):
    model = Model(lambda _, x: torch.cat([x[x > 2], x.mean(1)]))
    with refused():
        convert_roundtrip(model, inputs=UNIT, examples=8, **ORT)


def test_samples_on_which_it_never_fires(convert_roundtrip):
    samples = [{"x": torch.rand(2, 192)}, {"x": torch.rand(2, 192)}]
    with refused():
        convert_roundtrip(detector(GATES["where"]), inputs=UNIT, samples=samples, examples=0, **ORT)


def test_a_sample_on_which_it_fires_decides(convert_roundtrip):
    samples = [{"x": torch.rand(1, 192)}, {"x": (TEMPLATE > 0).float()[None]}]
    given = {"inputs": UNIT, "samples": samples, "examples": 8, **ORT}
    convert_roundtrip(detector(GATES["where"], wrong=False), name="right", **given)
    with fails():
        convert_roundtrip(detector(GATES["where"]), name="wrong", **given)


def test_an_input_that_wakes_the_part_is_sought_and_checked(convert_roundtrip):
    def forward(_, x):
        bright = x.mean(1, keepdim=True) > 0.7
        return torch.cat([x * bright * (2 if exporting() else 1), x], 1)

    with fails():
        convert_roundtrip(Model(forward), inputs=UNIT, examples=1, **ORT)


HARMLESS = {
    "a guard": lambda x: (torch.where(x > 20, x, x.exp().log1p()) - torch.arange(192) / 96).relu(),
    "dead channels": lambda x: (x - torch.arange(192) / 96).relu(),
    "padding": lambda x: nn.functional.pad(x * (x > -1), (0, 4)),
    "an option": lambda x: torch.cat([x, x * (TEMPLATE > 2)], 1),
    "a dead squeeze": lambda x: x * (x.mean(1, keepdim=True) - 2).relu().sigmoid(),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_control_what_hides_no_part(convert_roundtrip, name):
    convert_roundtrip(Model(lambda _, x: HARMLESS[name](x)), inputs=UNIT, examples=8, **ORT)
