"""What the direct converter refuses, what its program is like, and what is said of it."""

import collections
import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from pytest_convert import Input, Stage, Status
from pytest_convert.core.errors import StageError
from tests import architectures, faults, recurrent
from tests.direct import drawing, kit
from tests.engine import Lambda
from tests.verdicts.kit import graph

DIRECT = {"repairs": ["direct"], "examples": 6}


def parsed(text, opset=18):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.example": 1]>'
    return onnx.parser.parse_model(f"{header} g {text}")


@pytest.fixture
def run(shared_toolchain, tmp_path):
    def run(model, *feeds):
        (outputs,) = kit.in_paddle(shared_toolchain, tmp_path / "m", model, feeds)
        return outputs

    return run


def refusal(run, text, opset=18):
    with pytest.raises(StageError) as raised:
        run(parsed(text, opset), {"x": np.ones(2, np.float32)})
    assert raised.value.stage is Stage.CONVERT
    return raised.value.cause


def test_every_refused_node_is_named_at_once(run):
    text = """(float[2] x) => (float[2] y) <int64[2] pads = {0, 0}, bool yes = {1}> {
        a = com.example.Magic(x)  b = Tanh(a)  c = com.example.Magic(b)
        d = Pad<mode="mirror">(c, pads)  e = Cast<to=17>(x)
        y = If(yes) <then_branch = p () => (f) { f = Relu<slope=2.0>(d) },
                     else_branch = q () => (g) { g = Identity(d) }> }"""
    assert refusal(run, text).split("; ") == [
        "Magic a, c: ops of the domain com.example are not converted",
        "Pad d: mode='mirror' is not converted",
        "Cast e: Paddle has no float8e4m3fn tensors",
        "Relu f: ONNX has no attribute slope for it at opset 18",
    ]


@pytest.mark.parametrize(
    ("body", "opset", "reason"),
    [
        ("y = Shape<start=1>(x)", 13, "no attribute start for it at opset 13"),
        ("y = Gelu(x)", 17, "no such op at opset 17"),
        ("y = Relu(x)", 6, "opset 6 is older than 7"),
        ("y = Relu(x)", 999, "does not know opset 999"),
        ("y = Transpose<perm=[1,0]>(x)", 18, "Transpose y: there is no axis 1"),
        ("y = Add(x, nothing)", 18, "Add y: it reads 'nothing', which the graph does not define"),
        ("y = SequenceConstruct(x)", 18, "an output is not a tensor"),
        (
            "n = NonZero(x)  a = Constant<value_ints=[0]>()  s = Squeeze(n, a)  y = Reshape(x, s)",
            18,
            "not known until",
        ),
    ],
)
def test_it_never_guesses(run, body, opset, reason):
    assert reason in refusal(run, f"(float[2] x) => (float[2] y) {{ {body} }}", opset)


def test_a_function_of_the_models_own_gets_its_attributes(run):
    model = parsed("""(float[2] x) => (float[2] y) {
        a = com.example.Leaky<slope=0.5>(x)  y = com.example.Leaky(a) }
        <domain: "com.example", opset_import: ["": 18]>
        Leaky <slope: float = 0.25> (p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) }""")
    assert run(model, {"x": np.float32([-8, 3])})[0][0].tolist() == [-1, 3]


def test_random_ops_draw_anew_for_each_node_and_each_run(run):
    model = parsed("""(float[n] x) => (float[n] a, float[n] b, float[4000] c, float[n] d) {
        a = RandomNormalLike<mean=3.0, scale=2.0>(x)  b = RandomNormalLike<mean=3.0, scale=2.0>(x)
        c = RandomUniform<low=-2.0, high=-1.0, shape=[4000]>()  d = Bernoulli(x) }""")
    feeds = {"x": np.full(4000, 0.25, np.float32)}
    (a, b, c, d), again = run(model, feeds, feeds)
    assert [a.mean(), a.std(), c.mean(), d.mean()] == pytest.approx([3, 2, -1.5, 0.25], abs=0.15)
    assert c.min() >= -2
    assert c.max() <= -1
    assert not np.array_equal(a, b)
    assert not np.array_equal(c, again[2])


def ops_in(result, target="paddle"):
    program = json.loads((result.artifacts[target] / "model.json").read_text())["program"]
    return program["regions"][0]["blocks"][0]["ops"]


def ops_of(result):
    return collections.Counter(op["#"].removeprefix("1.") for op in ops_in(result))


def test_the_program_has_paddles_own_kernels_and_reads_each_shape_once(check):
    architecture = architectures.NAMED["minilm"]
    model = architecture.small()
    result = check(model, opset=14, targets="paddle", **DIRECT, **architecture.arguments(model))
    ops = ops_of(result)
    assert result.targets["paddle"].settings == {}
    assert [ops["layer_norm"], ops["gelu"], ops["softmax"], ops["erf"], ops["mean"]] == [
        3,
        1,
        1,
        0,
        0,
    ]
    read = [op["I"][0]["%"] for op in ops_in(result) if op["#"] == "1.shape64"]
    assert 0 < len(read) == len(set(read))


def test_static_sizes_leave_no_arithmetic_on_shapes(check):
    model = Lambda(lambda x: x.reshape(x.shape[0], x.shape[1] * x.shape[2] // 2, -1).tanh())
    result = check(model, targets="paddle", inputs={"x": ("n", 4, 6)}, **DIRECT)
    assert ops_of(result).keys() - {"p", "data", "fetch"} == {"full_int_array", "reshape", "tanh"}


def test_a_type_that_paddle_lacks_is_told_and_recorded(check, tmp_path):
    path = graph(tmp_path / "m.onnx", "g (uint32[n] x) => (uint32[n] y) { y = Mul(x, x) }", 18)
    inputs = {"x": Input(("n",), dtype="uint32", low=0, high=2**32 - 1)}
    result = check(path, targets="paddle", inputs=inputs, **DIRECT)
    assert result.targets["paddle"].caveats == (
        "Paddle has no uint32, so the model takes x as int64",
        "Paddle has no uint32, so the model gives y as int64",
    )
    manifest = json.loads((result.artifacts["paddle"] / "manifest.json").read_text())
    assert manifest["inputs"][0]["dtype"] == "int64"


def test_a_report_says_which_converter_a_pass_is_about(project):
    project.write("""
        def test_stock(convert_roundtrip): convert_roundtrip(Good(), **X)
        def test_ours(convert_roundtrip): convert_roundtrip(Good(), repairs=["direct"], **X)
    """)
    result = project.run("-v", "--convert-targets=paddle")
    result.stdout.fnmatch_lines(["*test_ours*converter direct", "*test_stock*converter x2paddle"])
    cells = project.report["cells"]
    assert [cell["targets"]["paddle"]["converter"] for cell in cells] == ["direct", "x2paddle"]


def test_its_fault_is_not_put_down_to_x2paddle(paddle, monkeypatch):
    faults.in_conversion(monkeypatch, faults.wrong_weight)
    model, given = recurrent.member("GRU", 1, 1, False, False)
    outcome = paddle(
        nn.Sequential(nn.Linear(3, 3), model),
        repairs=["gru"],
        inputs={"x": given["inputs"]["x"]},
        examples=4,
    )
    assert outcome.tool == "direct"
    assert outcome.node.op == "MatMul"
    assert "X2Paddle" not in outcome.message


def test_a_setting_is_all_that_is_named_where_the_converter_is_already_asked_for(paddle):
    model = Lambda(lambda x: x.log().clamp(0, 1))  # oneDNN's clip turns a NaN into a number.
    assert paddle(model, inputs={"x": ("n", 3)}, **DIRECT).fixed_by == ("no-onednn",)


TRAIN = """
import sys, paddle
layer = paddle.jit.load(sys.argv[1])
layer.train()
optimizer = paddle.optimizer.SGD(0.05, parameters=layer.parameters())
for _ in range(5):
    loss = layer(paddle.ones([5, 2, 3]))[0].square().mean()
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    print(float(loss))
assert not {"pytest_convert", "x2paddle", "onnx"} & set(sys.modules)
"""


def test_the_layer_that_is_handed_over_trains_with_paddle_alone(check):
    model, given = recurrent.member("GRU", 2, 1, False, False)
    result = check(model, targets="paddle-dygraph", repairs=["gru"], **{**given, "examples": 4})
    assert result.targets["paddle-dygraph"].status is Status.PASSED
    command = [sys.executable, "-c", TRAIN, result.artifacts["paddle-dygraph"] / "model"]
    losses = list(map(float, subprocess.check_output(command, text=True).split()))
    assert losses == sorted(set(losses), reverse=True)


def test_a_cut_that_leaves_nothing_needs_no_setting(paddle):
    model = Lambda(
        lambda x: torch.cat([x[:, :1], x[:, 1:].transpose(0, 2).softmax(0).transpose(0, 2)], 1)
    )
    outcome = paddle(model, inputs={"x": ("b", "n", 3)}, dims={"n": (1, 4)}, **DIRECT)
    assert outcome.message is None


def test_a_weight_that_is_rearranged_needs_no_setting(run):
    model = parsed("""(float[1,1,2] x) => (float[1,5,2] y)
        <float[1,2,2,2] w = {1, 2, 3, 4, 5, 6, 7, 8}, int64[3] shape = {1, 4, 2}> {
        t = Transpose<perm=[0, 2, 3, 1]>(w)  r = Reshape(t, shape)  y = Concat<axis=1>(x, r) }""")
    ((y,),) = run(model, {"x": np.zeros((1, 1, 2), np.float32)})
    assert y.ravel().tolist() == [0, 0, 1, 5, 2, 6, 3, 7, 4, 8]


def test_a_transposed_convolution_is_right_at_a_second_size(paddle):
    model, inputs = nn.ConvTranspose1d(256, 128, 16, 8, 4), {"x": (1, 256, "n")}
    outcome = paddle(model, inputs=inputs, dims={"n": (1, 50)}, repairs=["direct"], examples=20)
    assert outcome.message is None


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_a_nearest_resize_takes_onnxruntimes_pixel_at_every_size(run, rounding):
    model = parsed(f"""(float[n] x, int64[1] size) => (float[m] y) {{
        y = Resize<mode="nearest", nearest_mode="{rounding}">(x, , , size) }}""")
    pairs = [(old, new) for old in range(1, 33) for new in range(1, 33)]
    feeds = [{"x": np.arange(old, dtype="f"), "size": np.array([new])} for old, new in pairs]
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for (got,), arrays in zip(run(model, *feeds), feeds, strict=True):
        assert got.tolist() == session.run(None, arrays)[0].tolist()


def test_a_product_of_integers_is_exact(run):
    x = np.array([[2**31 + 1, 3]])
    model = parsed("(int64[n,2] x) => (int64[n,n] y) { t = Transpose(x)  y = MatMul(x, t) }")
    assert run(model, {"x": x})[0][0].tolist() == [[(2**31 + 1) ** 2 + 9]]


def test_ranking_what_a_filter_leaves_takes_nothing_too(paddle):
    def best(x):
        kept = x[x[:, 0] > 1]
        return kept.topk(2, 1)[1], kept[:, 1].sort()[1]

    assert (
        paddle(Lambda(best), inputs={"x": ("n", 3)}, **{**DIRECT, "examples": 20}).message is None
    )


@pytest.mark.parametrize(
    "model", [nn.Tanh(), nn.Linear(3, 3).half()], ids=["no weights", "float16"]
)
def test_a_layer_has_float32_weights_if_it_has_any(check, model):
    inputs = {"x": Input(("n", 3), "float16")}
    result = check(model, targets="paddle-dygraph", inputs=inputs, **DIRECT)
    assert result.targets["paddle-dygraph"].message is None
    assert '"0.t_f16"' not in json.dumps(
        [op for op in ops_in(result, "paddle-dygraph") if op["#"] == "p"]
    )


def test_norms_that_start_equal_train_apart(check):
    model = nn.Sequential(nn.LayerNorm(3), nn.Linear(3, 3), nn.LayerNorm(3))
    result = check(model, opset=17, targets="paddle-dygraph", inputs={"x": ("n", 3)}, **DIRECT)
    assert sum(op["#"] == "p" for op in ops_in(result, "paddle-dygraph")) == 6


def test_text_inside_a_graph_is_refused_by_paddle_alone(check, tmp_path):
    text = "g (int64[n] x) => (int64[n] y) { words = Cast<to=8>(x)  y = Cast<to=7>(words) }"
    inputs = {"x": Input(("n",), dtype="int64", low=0, high=99)}
    targets = check(graph(tmp_path / "m.onnx", text), inputs=inputs, **DIRECT).targets
    assert targets["onnxruntime"].status is Status.PASSED
    assert targets["paddle"].cause == "Cast words: Paddle has no string tensors"


@pytest.mark.parametrize(
    "body",
    [
        "p = MatMul(a, m)  y = Add(p, row)",
        "p = MatMul(a, w)  y = Add(p, v)",
        "p = Conv(image, k)  s = Reshape(v, channels)  y = Add(p, s)",
        "y = Conv(image, k, v)",
        "y = ConvTranspose(image, k, v)",
        "p = Conv(image, k)  e = Exp(v)  y = BatchNormalization(p, v, v, v, e)",
        "y = LayerNormalization(a, v, v)",
        "s = Reshape(v, slopes)  y = PRelu(image, s)",
    ],
)
def test_an_input_that_stands_for_a_weight_is_read_at_each_run(run, body):
    model = parsed(f"""(float[3,2] a, float[2,2] m, float[2] v, float[1,2,3,3] image) => (float y)
        <float[2,2] w = {{1, 2, 3, 4}}, float[2,2,1,1] k = {{1, 2, 3, 4}}, float[2] row = {{5, 6}},
        int64[4] channels = {{1, 2, 1, 1}}, int64[3] slopes = {{2, 1, 1}}> {{ {body} }}""")
    rng, shapes = (
        np.random.default_rng(0),
        {"a": (3, 2), "m": (2, 2), "v": 2, "image": (1, 2, 3, 3)},
    )
    feeds = [{name: rng.standard_normal(it, "f") for name, it in shapes.items()} for _ in range(2)]
    wanted = drawing.in_onnxruntime(model, feeds[1])
    assert kit.difference(run(model, *feeds)[1], wanted, 1e-4, 1e-5) is None


def test_tiny_floats_are_not_equal(run):
    model = parsed("""(float[4] x) => (bool[4] is_zero, bool[4] is_true, int64[3] places)
        <float zero = {0}, int64[1] k = {3}> {
        is_zero = Equal(x, zero)  is_true = Cast<to=9>(x)  values, places = TopK(x, k) }""")
    ((is_zero, is_true, places),) = run(model, {"x": np.float32([0, 1e-30, 1e-9, 1e-20])})
    assert is_zero.tolist() == [True, False, False, False]
    assert is_true.tolist() == [False, True, True, True]
    assert places.tolist() == [2, 3, 1]
