"""`convert_exports` and `pytest-convert run`: an export script, as it stands."""

import io
import shutil
import sys
import textwrap

import onnx
import pytest
import torch
from torch import nn
from torch.onnx import export as imported_by_name

from pytest_convert import ConversionFailure, Cosine, UsageError
from pytest_convert.cli import main
from tests.conftest import ORT as ONLY_ORT
from tests.engine import Lambda
from tests.lossy import edited, scaling, to_float16, to_int8
from tests.verdicts.kit import needs_dynamo

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("warm_workers")]
FEW = {"targets": "onnxruntime", "examples": 5}
BATCH = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "dynamo": False}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def export(model=None, path="model.onnx", **options):
    model = model or nn.Linear(8, 8)
    torch.onnx.export(model, (torch.randn(2, 8),), path, **BATCH | options)
    return model


def frozen():
    return Lambda(lambda x: x.reshape(int(x.shape[0]), -1).tanh())


def failed(convert_exports, script, **given):
    with pytest.raises(ConversionFailure) as caught:
        convert_exports(script, **FEW | given)
    return caught.value.result.targets["onnxruntime"]


def test_the_call_gives_the_module_the_opset_and_the_axes(convert_exports, folder):
    (result,) = convert_exports(
        lambda: export(opset_version=12), dims={"batch": (1, 9)}, examples=5
    )
    assert (result.name, result.opset, result.exporter) == ("model.onnx", 12, "legacy")
    assert result.artifacts["onnx"] == folder / "model.onnx"
    assert result.targets["paddle"].covered.ranges == {"batch": (1, 9)}
    assert failed(convert_exports, lambda: export(frozen())).frozen.dims == ("batch",)
    assert torch.onnx.export is imported_by_name


def test_the_file_is_checked_as_the_script_leaves_it(convert_exports):
    def script():
        export()
        edited(scaling("weight", 1.01))("model.onnx", "model.onnx")

    outcome = failed(convert_exports, script)
    assert (outcome.tool, outcome.node.op) == ("script", "Gemm")


@pytest.mark.parametrize("to", ["batch", 2])
def test_an_axis_is_dynamic_if_the_call_or_the_file_says_so(convert_exports, to):
    def change(model):
        model.graph.input[0].type.tensor_type.shape.dim[0].CopyFrom(
            onnx.TensorShapeProto.Dimension(**{"dim_param" if to == "batch" else "dim_value": to})
        )

    def script():
        export(frozen(), dynamic_axes=None) if to == "batch" else export()
        edited(change)("model.onnx", "model.onnx")

    assert failed(convert_exports, script).sizes == {"batch": 1}


def test_the_module_is_taken_as_it_was_at_each_export(convert_exports):
    model = nn.Linear(8, 8)

    def script():
        export(model, "first.onnx")
        model.load_state_dict(nn.Linear(8, 8).state_dict())
        export(model, "second.onnx")
        model.half()

    assert [each.name for each in convert_exports(script, **FEW)] == ["first.onnx", "second.onnx"]
    assert model.weight.dtype is torch.float16


def test_files_that_are_made_from_an_export_are_checked_too(convert_exports):
    def script():
        export()
        to_float16("model.onnx", "model_fp16.onnx")
        to_int8("model.onnx", "small.onnx")

    assert "compare=Cosine(0.99" in failed(convert_exports, script).message
    assert len(convert_exports(script, compare=Cosine(0.99), **FEW)) == 3
    assert len(convert_exports(script, files="model*", **FEW)) == 2


@pytest.mark.parametrize("way", ["moved", "buffer", "renamed input"])
def test_an_export_is_followed_to_where_it_ends_up(convert_exports, folder, way):
    def rename(model):
        model.graph.input[0].name = model.graph.node[0].input[0] = "image"

    def script():
        (folder / "out").mkdir(exist_ok=True)
        if way == "buffer":
            export(path=(buffer := io.BytesIO()))
            onnx.save(onnx.load_from_string(buffer.getvalue()), "out/final.onnx")
            return
        export(path="first.tmp")
        if way == "renamed input":
            edited(rename)("first.tmp", "first.tmp")
        shutil.move("first.tmp", "out/final.onnx")

    (result,) = convert_exports(script, **FEW)
    assert result.artifacts["onnx"] == folder / "out/final.onnx"
    assert result.targets["onnxruntime"].covered.sizes == 5


def test_each_of_several_exports_gets_the_dims_that_it_has(convert_exports):
    def script():
        export(path="a.onnx")
        export(path="b.onnx", dynamic_axes={"x": {0: "rows"}})

    results = convert_exports(script, dims={"batch": (1, 3), "rows": (2, 9)}, **FEW)
    ranges = [each.targets["onnxruntime"].covered.ranges for each in results]
    assert ranges == [{"batch": (1, 3)}, {"rows": (2, 9)}]
    with pytest.raises(UsageError, match="'seq', which no exported file has"):
        convert_exports(script, dims={"seq": (1, 3)}, **FEW)


def test_inputs_need_no_names_and_keywords_may_be_tensors(convert_exports):
    class Plain(nn.Module):
        def forward(self, unread, first, gain=2.0, second=None):
            return first * gain - second

    def script():
        args, kwargs = (torch.randn(3), torch.randn(3)), {"second": torch.randn(3)}
        imported_by_name(Plain(), args, "model.onnx", kwargs=kwargs, dynamo=False)

    assert convert_exports(script, **FEW)[0].ok


def test_a_trace_does_not_vouch_for_its_own_export(convert_exports):
    model, x = Lambda(lambda x: x / int(x.shape[0])).eval(), torch.randn(2, 8)

    def traced():
        export(torch.jit.freeze(torch.jit.trace_module(model, {"forward": x})))

    def loaded():
        torch.jit.trace(model, x).save("model.pt")
        export(torch.jit.load("model.pt"))

    assert failed(convert_exports, traced).stage == "values"
    (result,) = convert_exports(loaded, **FEW)
    assert "holds TorchScript" in result.targets["onnxruntime"].caveats[0]


def test_a_flag_on_the_class_is_taken_as_it_was_too(convert_exports):
    class Head(nn.Module):
        exporting = False

        def forward(self, x):
            return x.sigmoid() if self.exporting else x.tanh()

    def script():
        Head.exporting = True
        export(Head())
        Head.exporting = False

    assert convert_exports(script, **FEW)[0].ok
    assert not Head.exporting


def test_a_damaged_copy_fails_wherever_it_was_written(convert_exports, folder):
    def script():
        export()
        (deep := folder / "dist" / "v1" / "cpu").mkdir(parents=True)
        (deep / "final.onnx").write_bytes((folder / "model.onnx").read_bytes()[:200])

    outcome = failed(convert_exports, script)
    assert (outcome.stage, outcome.tool) == ("load", "script")


def test_an_input_that_holds_a_size_is_named_and_hides_no_refusal(convert_exports):
    def script(function):
        model = Lambda(lambda x, size: function(x).repeat(1, int(size * 2) - 16))
        torch.onnx.export(model, (torch.randn(2, 8), torch.tensor(9.0)), "m.onnx", **BATCH)

    with pytest.raises(UsageError, match="the example's values of input"):
        convert_exports(lambda: script(torch.tanh), **FEW)
    assert failed(convert_exports, lambda: script(torch.special.i0e)).stage == "export"


@needs_dynamo
def test_the_dynamo_exporter(convert_exports):
    model, x, batch = nn.Linear(8, 8).eval(), torch.randn(2, 8), torch.export.Dim("batch", max=9)

    def script():
        torch.onnx.export(model, (x,), "a.onnx", dynamic_shapes=({0: batch},))
        program = torch.export.export(model, (x,), dynamic_shapes={"input": {0: batch}})
        torch.onnx.export(program, output_names=["y"]).save("b.onnx")

    for result in convert_exports(script, **FEW):
        assert result.exporter == "dynamo"
        assert result.targets["onnxruntime"].covered.ranges == {"batch": (1, 9)}
    old = lambda: torch.onnx.export(nn.LayerNorm(8).eval(), (x,), "c.onnx", opset_version=9)  # noqa: E731
    assert "asks for opset 9" in failed(convert_exports, old).cause


def test_an_export_that_raises_is_a_failure_at_that_stage(convert_exports):
    outcome = failed(convert_exports, lambda: export(Lambda(torch.triu), opset_version=13))
    assert outcome.stage == "export"
    assert "opset_version=14, dynamo=False" in outcome.message


def test_a_script_that_leaves_nothing_is_an_error(convert_exports, folder):
    with pytest.raises(UsageError, match="exported nothing"):
        convert_exports(lambda: None, **FEW)
    with pytest.raises(UsageError, match="removed it"):
        convert_exports(lambda: (export(), (folder / "model.onnx").unlink()), **FEW)
    with pytest.raises(UsageError, match="exited with 3"):
        convert_exports(lambda: (export(), sys.exit(3)), **FEW)


SCRIPT = """
    import argparse, torch
    from beside import Model

    if __name__ == "__main__":
        parser = argparse.ArgumentParser()
        parser.add_argument("--gain", type=float, default=1)
        gain = parser.parse_args().gain
        torch.set_grad_enabled(False)
        torch.onnx.export(
            Model(gain), (torch.randn(2, 8),), "model.onnx", input_names=["x"],
            dynamic_axes={"x": {0: "batch"}}, opset_version=13, dynamo=False,
        )
"""
BESIDE = """
    import torch

    class Model(torch.nn.Linear):
        def __init__(self, gain):
            super().__init__(8, 8)
            self.gain = gain

        def forward(self, x):
            return super().forward(x) * (self.gain if torch.onnx.is_in_onnx_export() else 1)
"""


def test_the_command_and_the_test_that_it_prints(project, capsys):
    (tools := project.path / "tools").mkdir()
    (tools / "export.py").write_text(textwrap.dedent(SCRIPT))
    (tools / "beside.py").write_text(textwrap.dedent(BESIDE))
    run = [
        "run",
        str(tools / "export.py"),
        "--targets=onnxruntime",
        "--examples=4",
        "--dim=batch=1:7",
    ]
    assert main([*run, "--latency"]) == 0
    assert "model.onnx: onnxruntime passes: 5 inputs" in capsys.readouterr().out
    assert main([*run, "--", "--gain=1.001"]) == 1
    assert main([*run, "--", "--gain=much"]) == 2
    assert torch.is_grad_enabled()
    capsys.readouterr()
    lossy = ["--compare=snr:40", "--range=x=-1:1", "--print-test"]
    for gain, status in ((1.001, 0), (1.1, 1)):
        assert main([*run, *lossy, "--", f"--gain={gain}"]) == 0
        (project.path / "test_it.py").write_text(capsys.readouterr().out)
        assert project.run(ONLY_ORT).ret == status
        capsys.readouterr()


def test_a_pasted_call_keeps_its_opset_and_writes_no_file(convert_roundtrip, folder):
    result = convert_roundtrip(
        nn.GRU(8, 4),
        (torch.randn(2, 1, 8),),
        "model.onnx",
        kwargs={"hx": torch.randn(1, 1, 4)},
        export_params=True,
        verbose=False,
        opset_version=12,
        do_constant_folding=False,
        **BATCH | FEW,
    )
    assert result.opset == onnx.load(result.artifacts["onnx"]).opset_import[0].version == 12
    assert not list(folder.iterdir())


@needs_dynamo
def test_a_pasted_call_keeps_its_exporter(convert_roundtrip):
    shapes = {"input": {0: "batch"}}
    model, args = nn.Linear(8, 8), (torch.randn(2, 8),)
    result = convert_roundtrip(model, args, dynamo=True, dynamic_shapes=shapes, **FEW)
    assert result.exporter == "dynamo"
