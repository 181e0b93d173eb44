"""Each of these must fail, or be refused, for the right reason."""

import pytest
import torch
from torch import nn

from tests.verdicts.kit import ORT, Model, does_not_pass, export, failure


@pytest.mark.convert_opsets(17)
def test_an_inexact_kernel_is_the_runtimes_fault(convert_roundtrip):
    """The graph is right. Against float64, ONNX Runtime's STFT is off by 7e-4, PyTorch's by 4e-6.

    Report: https://github.com/microsoft/onnxruntime/issues/16163
    """

    def forward(self, x):
        return (
            torch.stft(x, 400, 160, window=self.window, center=False, return_complex=False)
            .pow(2)
            .sum(-1)
        )

    model = Model(forward, window=torch.hann_window(400))
    with failure() as found:
        convert_roundtrip(
            model, inputs={"x": (1, "t")}, dims={"t": (400, 1200)}, examples=30, **ORT
        )
    assert found[0].tool == "onnxruntime"


def test_a_file_from_another_checkpoint(convert_onnx, tmp_path):
    path = export(nn.Sequential(nn.Linear(8, 4)), torch.randn(2, 8), tmp_path / "m.onnx")
    with failure() as found:
        convert_onnx(path, reference=nn.Sequential(nn.Linear(8, 4)), **ORT)
    assert "0.weight" in found[0].message
    assert "another way" not in found[0].message


def test_state_in_a_buffer(convert_roundtrip):
    """The graph freezes the buffer. The plugin's float64 run leaks into it, and blames the input.

    Report: https://github.com/pytorch/pytorch/issues/60828
    """

    def forward(self, x):
        joined = torch.cat([self.context, x], 2)
        self.context = joined[:, :, -2:].detach()
        return self.conv(joined)

    model = Model(forward, conv=nn.Conv1d(2, 2, 3))
    model.register_buffer("context", torch.zeros(1, 2, 2))
    with does_not_pass() as caught:
        convert_roundtrip(model, inputs={"x": (1, 2, "t")}, dims={"t": (2, 16)}, **ORT)
    assert "context" in str(caught.value)
    assert "rejects" not in str(caught.value)


def test_a_refused_export_names_the_line_and_a_way_through(convert_roundtrip):
    """No opset helps, though the message says to try one. The dynamo exporter takes it.

    Report: https://github.com/pytorch/pytorch/issues/57086
    """
    model = Model(lambda _, x: x.unfold(-1, 4, 2).pow(2).mean(-1))
    with failure() as found:
        convert_roundtrip(model, inputs={"x": (2, "t")}, dims={"t": (4, 20)}, **ORT)
    assert "test_blame.py:" in found[0].message
    assert "dynamo" in found[0].message


def test_a_failure_on_unusual_values_says_which(convert_roundtrip):
    """Today it says only that it depends on the values."""
    model = Model(lambda _, x: x + (1.0 if (x == 0).all() else 0.0))
    with failure() as found:
        convert_roundtrip(model, inputs={"x": ("batch", 8)}, **ORT)
    assert "zeros" in found[0].message


def test_a_quantized_file_is_meant_to_differ_from_its_source(convert_onnx, tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    # A row of few values can come close to zero, and then no criterion holds for it.
    model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 32))
    quantize_dynamic(export(model, torch.randn(2, 8), tmp_path / "m.onnx"), tmp_path / "q.onnx")
    with failure() as found:
        convert_onnx(tmp_path / "q.onnx", reference=model, **ORT)
    assert found[0].tool == "quantization"
    assert "compare=Cosine(" in found[0].message


def test_a_write_through_data_is_blamed_and_not_the_line_after_it(convert_roundtrip):
    def forward(self, x):
        y = self.layer(x)
        y.data.mul_(2)
        return y.relu()

    with failure() as found:
        convert_roundtrip(Model(forward, layer=nn.Linear(8, 8)), inputs={"x": ("batch", 8)}, **ORT)
    assert found[0].node.code == "y.data.mul_(2)"


def test_a_division_by_one_is_blamed_and_not_the_line_after_it(convert_roundtrip):
    def forward(self, x):
        y = self.layer(x)
        y = y / int(x.shape[0])
        return y.relu()

    with failure() as found:
        convert_roundtrip(Model(forward, layer=nn.Linear(8, 8)), inputs={"x": ("batch", 8)}, **ORT)
    assert found[0].sizes == {"batch": 1}
    assert found[0].node.op == "Div"
