"""Each check passes without ever reaching the code that is wrong."""

import pytest
import torch
from torch import nn

from pytest_convert import Input, UsageError
from tests.verdicts.kit import ORT, Model, does_not_pass, export, exporting, fails, failure


def test_a_dummy_mask_of_ones(convert_roundtrip):
    """As in nearly every export script. Tracing keeps the branch for unpadded batches."""

    def forward(self, ids, mask):
        hidden = self.table(ids)
        if not mask.all():
            return (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return hidden.mean(1) + 0 * mask.sum(1, keepdim=True)

    args = torch.randint(100, (2, 8)), torch.ones(2, 8, dtype=torch.long)
    axes = {name: {0: "batch", 1: "seq"} for name in ("ids", "mask")}
    with fails():
        convert_roundtrip(
            Model(forward, table=nn.Embedding(100, 8)),
            args=args,
            input_names=list(axes),
            dynamic_axes=axes,
            **ORT,
        )


def test_dummy_token_ids_of_ones(convert_roundtrip):
    """The embedding says which ids exist. The graph is wrong for all from 100 up."""
    model = Model(
        lambda self, ids: self.table(ids.clamp(max=99) if exporting() else ids),
        table=nn.Embedding(30000, 4),
    )
    args = (torch.ones(1, 8, dtype=torch.long),)
    with fails():
        convert_roundtrip(
            model,
            args=args,
            input_names=["ids"],
            dynamic_axes={"ids": {0: "batch", 1: "seq"}},
            **ORT,
        )


def test_padded_detections_that_never_fire(convert_roundtrip):
    def forward(self, image):
        rows = self.head(image)[0].flatten(1).T
        boxes = rows[rows[:, 4].sigmoid() > 0.5, :4]
        return torch.cat([boxes * 2 if exporting() else boxes, torch.zeros(10, 4)])[:10]

    model = Model(forward, head=nn.Conv2d(3, 5, 1))
    model.head.bias.data[4] = -8
    with does_not_pass():
        convert_roundtrip(model, inputs={"image": Input((1, 3, "h", "w"), low=0, high=1)}, **ORT)


def test_a_graph_that_ignores_its_input(convert_roundtrip):
    """Noise holds no object, so tracing takes the nothing-found branch: the graph is one Constant.

    Report: https://github.com/signatrix/efficientdet/issues/45
    """

    def forward(self, image):
        scores = self.head(image).sigmoid().flatten()
        return torch.zeros(3) if (scores > 0.5).sum() == 0 else scores.topk(3).values

    model = Model(forward, head=nn.Conv2d(1, 1, 4, stride=4))
    model.head.weight.data[:] = (torch.arange(4)[:, None] + torch.arange(4)) % 2 * 2.0 - 1
    model.head.bias.data[:] = -7
    with does_not_pass():
        convert_roundtrip(model, inputs={"image": Input((1, 1, 16, 16), low=0, high=1)}, **ORT)


def test_control_an_output_that_is_meant_to_be_constant(convert_roundtrip):
    model = Model(
        lambda self, x: (self.head(x), self.anchors + 0),
        head=nn.Linear(4, 4),
        anchors=torch.rand(6, 4),
    )
    convert_roundtrip(model, inputs={"x": ("batch", 4)}, **ORT)


UNIT = {"x": Input(("batch", 16), low=0, high=1)}


def test_one_output_of_two_that_never_fires(convert_roundtrip):
    def forward(_, x):
        return x.tanh(), torch.zeros(3) if len(x[x > 2]) == 0 else x.flatten().topk(3).values

    with pytest.raises(UsageError, match="output 1 of PyTorch depends on the inputs, but none"):
        convert_roundtrip(Model(forward), inputs=UNIT, **ORT)


def test_a_file_whose_output_never_moves(convert_onnx, tmp_path):
    path = export(Model(lambda _, x: (x - 2).relu()), torch.rand(2, 16), tmp_path / "m.onnx")
    with pytest.raises(UsageError, match="none of them changed it"):
        convert_onnx(path, inputs=UNIT, **ORT)


def test_a_graph_that_ignores_one_of_its_inputs(convert_roundtrip):
    model = Model(lambda _, x, gate: x * 2 if gate.max() > 2 else x + 1)
    with pytest.raises(UsageError, match="the graph ignores input 'gate'"):
        convert_roundtrip(model, inputs={**UNIT, "gate": Input((1,), low=0, high=1)}, **ORT)


@pytest.mark.parametrize("examples", [1, 2])
def test_the_input_that_moves_an_output_is_put_to_the_target(convert_roundtrip, examples):
    model = Model(lambda _, x: (x - 500).relu() * (2 if exporting() else 1))
    with fails():
        convert_roundtrip(model, inputs={"x": ("batch", 16)}, examples=examples, **ORT)


def test_a_failure_is_reported_beside_an_output_that_never_moved(convert_roundtrip):
    model = Model(lambda _, x: ((x - 2).relu(), x.tan()))
    with failure("paddle") as found:
        convert_roundtrip(model, inputs=UNIT)
    assert found[0].stage == "convert"


@pytest.mark.convert_xfail("X2Paddle has no Tan", target="paddle")
def test_a_known_failure_does_not_excuse_a_hollow_pass(convert_roundtrip):
    with pytest.raises(UsageError, match="none of them changed it"):
        convert_roundtrip(Model(lambda _, x: ((x - 2).relu(), x.tan())), inputs=UNIT)


def test_samples_that_all_give_nothing(convert_roundtrip):
    samples = [{"x": torch.rand(2, 16)}, {"x": torch.rand(2, 16)}]
    with pytest.raises(UsageError, match="none of them changed it"):
        convert_roundtrip(Model(lambda _, x: (x - 2).relu()), samples=samples, examples=0, **ORT)


STILL = {
    "sizes": lambda x: torch.arange(x.shape[0]) * x.shape[1],
    "zeros_like": torch.zeros_like,
    "times zero": lambda x: x * 0 + 1,
    "a loss that is off": lambda x: torch.tensor(0.0) if x.isfinite().all() else x.sum(),
    "only when large": lambda x: (x - 500).relu(),
    "a decision": lambda x: (x + torch.arange(16) * 9).argmax(1),
}


@pytest.mark.parametrize("examples", [1, None])
@pytest.mark.parametrize("name", STILL)
def test_control_an_output_that_seldom_or_never_moves(convert_roundtrip, name, examples):
    model = Model(lambda _, x: (x.tanh(), STILL[name](x)))
    result = convert_roundtrip(model, inputs={"x": ("batch", 16)}, examples=examples, **ORT)
    assert examples in (None, result.targets["onnxruntime"].examples)


def test_control_a_class_that_only_a_colour_changes(convert_roundtrip):
    """Pooling leaves nothing of noise, as in a classifier with random weights."""
    model = Model(lambda _, x: (x.mean((2, 3)) * torch.tensor([1, 2, -1])).argmax(1))
    image = Input(("batch", 3, 64, 64), low=0.1, high=1)
    convert_roundtrip(model, inputs={"x": image}, examples=4, **ORT)


def test_control_an_input_that_gives_only_its_shape(convert_roundtrip):
    model = Model(lambda _, x, like: x + torch.ones_like(like) * like.shape[0])
    convert_roundtrip(model, inputs={**UNIT, "like": ("batch", 16)}, examples=4, **ORT)


def test_control_a_gate_that_starts_at_zero(convert_roundtrip):
    model = Model(lambda self, x, y: x + self.gate * y, gate=nn.Parameter(torch.zeros(1)))
    convert_roundtrip(model, inputs={**UNIT, "y": ("batch", 16)}, examples=4, **ORT)


def test_control_a_count_of_what_was_found(convert_roundtrip):
    model = Model(lambda _, x: torch.ones((x > 0.5).nonzero().shape[0]))
    convert_roundtrip(model, inputs=UNIT, examples=4, dims={"batch": (2, 4)}, **ORT)


def test_control_a_switch_that_is_declared_constant(convert_roundtrip):
    model = Model(lambda _, x, on: x * 2 if on else x)
    convert_roundtrip(model, inputs={**UNIT, "on": Input((), "int64", 1, 1)}, examples=4, **ORT)


@pytest.mark.parametrize("sample", [torch.zeros(2, 16), torch.eye(16)])
def test_control_one_sample_alone(convert_roundtrip, sample):
    convert_roundtrip(nn.Tanh(), samples=[{"x": sample}], examples=0, **ORT)


def test_control_a_replay_of_one_input(ort):
    model = Model(lambda _, x: (x - 2).relu())
    assert ort(model, {"sizes": {"batch": 1}, "draw": 3}, inputs=UNIT).status == "passed"


@pytest.mark.parametrize(("offset", "scale"), [(1.0, 1e-6), (0.0, 1e-30)])
def test_an_output_that_moves_by_less_than_its_tolerance(convert_roundtrip, offset, scale):
    """As in a deep network that was never trained."""
    model = Model(lambda _, x: offset + scale * (x.flip(1) if exporting() else x))
    with pytest.raises(UsageError, match="more than rounding"):
        convert_roundtrip(model, inputs={"x": Input(("batch", 3), low=0, high=1)}, **ORT)
