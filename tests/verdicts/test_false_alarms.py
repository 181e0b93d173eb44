"""Each conversion is correct."""

import pytest
import torch
from torch import nn

from pytest_convert import Input
from tests.verdicts.kit import ORT, Model, export

AUTO = {"repairs": "auto"}


@pytest.mark.parametrize("weights", range(3))
def test_global_average_pooling_of_a_photo(convert_roundtrip, weights):
    """On a blank image a runtime adds 50,176 equal numbers one after another."""
    model = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
    convert_roundtrip(model, inputs={"x": ("batch", 3, 224, 224)}, dims={"batch": (1, 4)}, **AUTO)


@pytest.mark.parametrize("weights", range(4))
@pytest.mark.parametrize("kind", ["instance", "group"])
def test_a_norm_after_a_convolution(convert_roundtrip, kind, weights):
    norm = nn.InstanceNorm2d(8) if kind == "instance" else nn.GroupNorm(8, 8)
    model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), norm, nn.ReLU())
    dims = {"batch": (1, 2), "h": (8, 64), "w": (8, 64)}
    convert_roundtrip(model, inputs={"x": ("batch", 3, "h", "w")}, dims=dims, **AUTO)


@pytest.mark.convert_opsets(17)
def test_one_group_over_a_large_map(convert_roundtrip):
    """Report: https://github.com/pytorch/pytorch/issues/94261"""
    model = nn.Sequential(nn.ReLU(), nn.GroupNorm(1, 8))
    convert_roundtrip(
        model, inputs={"x": (1, 8, "side", "side")}, dims={"side": (16, 256)}, examples=16, **AUTO
    )


def test_log1p_of_small_numbers(convert_roundtrip):
    """The graph computes log(1 + x), and is off by one rounding of 1."""
    convert_roundtrip(
        Model(lambda _, x: torch.log1p(x.abs() * 1e-3)), inputs={"x": ("batch", 16)}, **AUTO
    )


def test_a_cache_that_the_check_itself_fills(convert_roundtrip):
    """Exported as it was handed over, this is right at every size. The plugin runs it first.

    Report: https://github.com/WongKinYiu/yolov7/issues/392
    """

    def forward(self, x):
        y = self.head(x).sigmoid()
        if self.cells.shape[2:] != y.shape[2:]:
            rows, columns = torch.meshgrid(
                torch.arange(y.shape[2]), torch.arange(y.shape[3]), indexing="ij"
            )
            self.cells = torch.stack([columns, rows])[None].float()
        return y + self.cells

    model = Model(forward, head=nn.Conv2d(3, 2, 1), cells=torch.zeros(1, 2, 1, 1))
    convert_roundtrip(
        model, inputs={"x": (1, 3, "h", "w")}, dims={"h": (2, 12), "w": (2, 12)}, **ORT
    )


@pytest.mark.convert_opsets(18)
def test_dynamo_with_len(convert_roundtrip):
    """The same `dynamic_axes` given to torch are right. The plugin's ranged Dim freezes the batch.

    Report: https://github.com/pytorch/pytorch/issues/149065
    """

    class Flatten(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = nn.Linear(6, 2)

        def forward(self, x):
            return self.head(x.reshape(len(x), -1))

    convert_roundtrip(
        Flatten(),
        args=(torch.randn(4, 3, 2),),
        input_names=["x"],
        dynamic_axes={"x": {0: "b"}},
        dims={"b": (1, 4)},
        **ORT,
    )


def heads():
    return Model(
        lambda self, x: {"start": self.a(x), "end": self.b(x)}, a=nn.Linear(4, 4), b=nn.Linear(4, 4)
    )


def test_named_outputs_in_another_order(convert_onnx, tmp_path):
    model = heads()
    turned = Model(lambda self, x: (self.inner(x)["end"], self.inner(x)["start"]), inner=model)
    path = export(turned, torch.randn(2, 4), tmp_path / "m.onnx", output_names=["end", "start"])
    convert_onnx(path, reference=model, **ORT)


def test_a_file_that_keeps_one_named_output(convert_onnx, tmp_path):
    """As published encoders keep `last_hidden_state`. The pass should name what was left out."""
    model = heads()
    one = Model(lambda self, x: self.inner(x)["end"], inner=model)
    convert_onnx(
        export(one, torch.randn(2, 4), tmp_path / "m.onnx", output_names=["end"]),
        reference=model,
        **ORT,
    )


def mlp():
    return nn.Sequential(
        nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.LayerNorm(128), nn.Linear(128, 10)
    )


def test_a_float16_file_with_float32_ends(convert_onnx, tmp_path):
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    path = export(source := mlp(), torch.randn(2, 64), tmp_path / "m.onnx")
    half = OnnxModel(convert_float_to_float16(onnx.load(path), keep_io_types=True))
    half.topological_sort()
    onnx.save(half.model, path)
    convert_onnx(path, reference=source, **ORT)


def test_a_quantized_file_against_itself(convert_onnx, tmp_path):
    """A rounding moves one value by a quantization step, and ONNX Runtime's optimizer is blamed."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    model = nn.Sequential(
        *(layer for _ in range(4) for layer in (nn.Linear(256, 256), nn.GELU(), nn.LayerNorm(256)))
    )
    path = export(model, torch.randn(2, 8, 256), tmp_path / "m.onnx", opset=14)
    quantize_dynamic(path, tmp_path / "q.onnx", weight_type=QuantType.QUInt8)
    convert_onnx(tmp_path / "q.onnx", **ORT)


def test_a_batch_norm_of_values_far_from_zero(convert_roundtrip):
    """A runtime folds it into x * scale + bias, which rounds at the size of x."""
    model = nn.BatchNorm1d(8)
    model.running_mean.copy_(40.7 + torch.rand(8) / 100)
    model.running_var.fill_(0.003)
    convert_roundtrip(model, inputs={"x": Input(("batch", 8), low=40.6, high=40.8)}, **AUTO)


@pytest.mark.filterwarnings("ignore")
def test_a_module_that_torch_quantized(convert_roundtrip):
    from torch.ao import quantization

    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 4, 3)
    model = nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub()).eval()
    model.qconfig = quantization.get_default_qconfig("fbgemm")
    model = quantization.prepare(model)
    model(torch.randn(4, 3, 16, 16))
    inputs = {"x": ("batch", 3, 16, 16)}
    convert_roundtrip(quantization.convert(model), inputs=inputs, examples=40, **ORT)


def test_a_norm_of_short_numbers_far_from_zero(convert_roundtrip):
    """Their mean is exact in PyTorch, but a runtime scales them before it subtracts it."""
    kelvin = Input(("batch", 3, 8, 8), low=280, high=300)
    convert_roundtrip(nn.InstanceNorm2d(3), inputs={"x": kelvin}, dims={"batch": (1, 4)}, **ORT)
