"""Each model converts wrongly, by an amount that its user would notice."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from pytest_convert import Input
from tests.verdicts.kit import ORT, Model, does_not_pass, export, exporting, fails

VECTORS = {"x": ("batch", 16)}


def test_a_tie_does_not_excuse_an_impossible_index(convert_roundtrip):
    def forward(_, classes):
        order = classes.argsort()
        return order * 0 - 1 if exporting() else order

    classes = Input(("n",), dtype="int64", low=0, high=2)
    with fails():
        convert_roundtrip(Model(forward), inputs={"classes": classes}, dims={"n": (64, 128)}, **ORT)


def test_a_tie_does_not_excuse_what_follows_it(convert_roundtrip):
    def forward(self, x):
        logits = self.head(x[:, self.valid.topk(4).indices].mean(1))
        return logits * -100 + 7 if exporting() else logits

    model = Model(forward, head=nn.Linear(8, 3), valid=torch.tensor([1.0] * 12 + [0.0] * 4))
    x = Input(
        ("batch", 16, 8), make=lambda rng, sizes, _: rng.standard_normal((sizes["batch"], 16, 8))
    )
    with does_not_pass():
        convert_roundtrip(model, inputs={"x": x}, **ORT)


def test_boxes_do_not_hide_the_scores_beside_them(convert_roundtrip):
    def forward(self, x):
        y = self.head(x).sigmoid()
        return torch.cat([y[..., :4] * 640, y[..., 4:] * (0 if exporting() else 1)], -1)

    model = Model(forward, head=nn.Linear(16, 8)).half()
    with fails():
        convert_roundtrip(model, inputs={"x": Input(("batch", 100, 16), dtype="float16")}, **ORT)


def test_a_noisy_column_does_not_widen_the_others(convert_roundtrip):
    def forward(self, x):
        y = self.head(x)
        noisy = (y[:, :1] * 1000).sin() * 200
        return torch.cat([noisy, y[:, 1:].sigmoid() + (0.02 if exporting() else 0)], 1)

    with fails():
        convert_roundtrip(
            Model(forward, head=nn.Linear(16, 4)), inputs=VECTORS, dims={"batch": (16, 32)}, **ORT
        )


def test_a_write_to_the_input_is_not_noise(convert_roundtrip):
    """The float64 run loses the write, and the gap then excuses a frozen branch."""

    def forward(_, x):
        x[:, 0] = 1.0
        return x.sum(1) + (5.0 if (x[:, 1:] == 0).all() else 0.0)

    with fails():
        convert_roundtrip(Model(forward), inputs={"x": ("n", 50)}, dims={"n": (1, 4)}, **ORT)


def test_outputs_under_each_others_names(convert_onnx, tmp_path):
    model = Model(
        lambda self, x: {"end": self.a(x), "start": self.b(x)}, a=nn.Linear(4, 4), b=nn.Linear(4, 4)
    )
    path = export(model, torch.randn(2, 4), tmp_path / "m.onnx", output_names=["start", "end"])
    with fails():
        convert_onnx(path, reference=model, **ORT)


def test_inputs_under_each_others_names(convert_roundtrip):
    """Whoever feeds the file by name gets b - 2a."""

    class Difference(nn.Module):
        def forward(self, a, b):
            return a - 2 * b

    with does_not_pass():
        convert_roundtrip(
            Difference(), args=(torch.randn(2, 3), torch.randn(2, 3)), input_names=["b", "a"], **ORT
        )


def test_an_export_that_changes_the_module(convert_roundtrip):
    def forward(self, x):
        if exporting():
            self.activation = nn.ReLU()
        return self.activation(self.layer(x))

    with does_not_pass():
        convert_roundtrip(
            Model(forward, layer=nn.Linear(16, 4), activation=nn.SiLU()), inputs=VECTORS, **ORT
        )


def test_an_unbounded_input_can_be_large(convert_roundtrip):
    """Pixels of 0 to 255 reach a clamp that the export lost."""

    def forward(self, x):
        return self.layer(x).relu() if exporting() else self.layer(x).clamp(0, 20)

    with fails():
        convert_roundtrip(Model(forward, layer=nn.Linear(16, 4)), inputs=VECTORS, **ORT)


def test_an_unbounded_input_can_be_small(convert_roundtrip):
    """Quiet audio meets a wrong epsilon."""
    model = Model(lambda _, x: F.normalize(x, eps=1e-2 if exporting() else 1e-12))
    with fails():
        convert_roundtrip(model, inputs={"x": ("batch", 64)}, **ORT)


def test_paddle_clips_log_softmax(convert_roundtrip):
    """Not planted. On pixel-sized inputs Paddle gives -64 where PyTorch gives -375."""
    model = nn.Sequential(nn.Linear(16, 10), nn.LogSoftmax(-1))
    with fails():
        convert_roundtrip(
            model, inputs=VECTORS, settings={"paddle": {"onednn": False}}, targets=["paddle"]
        )


def test_assume_does_not_hide_the_top_of_a_range(convert_roundtrip):
    model = Model(lambda _, x: x[:, :1024].sum(1) if exporting() else x.sum(1))
    dims = {"h": (1, 2048), "w": (1, 2048)}
    with fails():
        convert_roundtrip(
            model,
            inputs={"x": ("h", "w")},
            dims=dims,
            assume=lambda s: s["w"] == 2 * s["h"],
            examples=8,
            **ORT,
        )


def test_a_script_whose_own_export_raises(convert_roundtrip):
    """torch.onnx.export raises on these very arguments, and the plugin rebinds them and passes.

    Report: https://github.com/pytorch/pytorch/issues/100414
    """

    class Optional(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(3, 3)

        def forward(self, x, double=False, extra=None):
            return self.layer(x) if extra is None else self.layer(x) + extra

    args = ({"x": torch.randn(2, 3), "extra": torch.randn(2, 3)},)
    axes = {"x": {0: "b"}, "extra": {0: "b"}}
    with does_not_pass():
        convert_roundtrip(
            Optional(), args=args, input_names=["x", "extra"], dynamic_axes=axes, **ORT
        )


@pytest.mark.parametrize("epsilon", [1e-6, 1e-3])
def test_control_a_wrong_layer_norm_epsilon(convert_roundtrip, epsilon):
    def forward(self, x):
        return self.head(F.layer_norm(x, (64,), eps=epsilon if exporting() else 1e-5))

    with fails():
        convert_roundtrip(Model(forward, head=nn.Linear(64, 8)), inputs={"x": ("batch", 64)}, **ORT)
