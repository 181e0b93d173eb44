"""A rewrite changes no weight, and no output in ONNX Runtime, whatever the op's attributes."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_convert.backends.paddle.repairs import REPAIRS
from pytest_convert.backends.session import Session
from pytest_convert.graph import Graph
from pytest_convert.targets import Artifact

SEEDED = settings(derandomize=True, max_examples=20, deadline=None, database=None)
node = onnx.helper.make_node


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.fixture(scope="module")
def unchanged_by(shared_toolchain, tmp_path_factory):
    path = tmp_path_factory.mktemp("rewrites") / "model.onnx"

    def run(model, x):
        artifact = Artifact(Graph.save(model, path).path)
        with Session(
            shared_toolchain.target("onnxruntime"), artifact, "cpu", {"optimization": "none"}
        ) as session:
            return session.run({"x": x})

    def unchanged_by(name, nodes, x, opset=13, **weights):
        source = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [None] * x.ndim)
        tensors = [onnx.numpy_helper.from_array(np.asarray(w), n) for n, w in weights.items()]
        ends = [onnx.ValueInfoProto(name=output) for output in nodes[-1].output]
        graph = onnx.helper.make_graph(nodes, "g", [source], ends, tensors)
        opsets = [onnx.helper.make_opsetid("", opset)]
        model = ir.from_proto(onnx.helper.make_model(graph, ir_version=8, opset_imports=opsets))
        before, text = run(model, x), str(model)
        assert REPAIRS[name].applies(model)
        REPAIRS[name].rewrite(model)

        assert str(model) != text
        for want, got in zip(before, run(model, x), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=2e-6, strict=True)
        kept = [value.const_value.numpy().tobytes() for value in model.graph.initializers.values()]
        assert all(weight.tobytes() in kept for key, weight in weights.items() if key[0] == "w")

    return unchanged_by


@SEEDED
@given(st.sampled_from(["DCR", "CRD"]), st.integers(1, 3), st.tuples(*[st.integers(1, 3)] * 4))
def test_depth_to_space(unchanged_by, mode, block, shape):
    x = noise(shape[0], shape[1] * block**2, *shape[2:])
    unchanged_by(
        "depth-to-space", [node("DepthToSpace", ["x"], ["y"], blocksize=block, mode=mode)], x
    )


@settings(SEEDED, max_examples=80)
@given(
    st.data(),
    st.sampled_from(["MaxPool", "AveragePool"]),
    st.integers(1, 2),
    st.sampled_from([10, 13, 19]),
)
def test_pooling(unchanged_by, data, op, rank, opset):
    def each(low, high):
        return [data.draw(st.integers(low, high)) for _ in range(rank)]

    kernel = each(2, 4)
    pads = [data.draw(st.integers(0, size // 2)) for size in kernel * 2]
    given = {"kernel_shape": kernel, "strides": each(1, 4), "pads": pads, "ceil_mode": 1}
    if op == "MaxPool":
        given |= {"dilations": [1] * rank, "ceil_mode": data.draw(st.integers(0, 1))}
    else:
        given["count_include_pad"] = data.draw(st.integers(0, 1))
    unchanged_by("pooling", [node(op, ["x"], ["y"], **given)], noise(1, 2, *each(4, 9)) - 2, opset)


@SEEDED
@given(st.sampled_from([9, 11, 13, 18]), st.sampled_from([None, 0, 1, 2]))
def test_softmax(unchanged_by, opset, axis):
    op = "Softmax" if axis is None or (opset < 13 and axis == 0) else "LogSoftmax"
    unchanged_by("softmax", [node(op, ["x"], ["y"], axis=axis)], noise(2, 3, 4), opset)


@SEEDED
@given(st.integers(1, 4), st.integers(1, 3), st.integers(1, 2), st.integers(1, 2), st.booleans())
def test_convolutions(unchanged_by, kernel, stride, dilation, group, flag):
    x, shared = noise(2, 4, 7), {"kernel_shape": [kernel], "group": group}
    same = node("Conv", ["x", "w"], ["y"], auto_pad=["SAME_LOWER", "SAME_UPPER"][flag], **shared)
    unchanged_by("convolutions", [same], x, w=noise(2, 4 // group, kernel))
    more = {
        "strides": [stride],
        "dilations": [dilation],
        "pads": [1, int(flag)],
        "output_padding": [stride - 1],
    }
    unchanged_by(
        "convolutions",
        [node("ConvTranspose", ["x", "w"], ["y"], **shared, **more)],
        x,
        w=noise(4, 3, kernel),
    )


@SEEDED
@given(st.integers(-3, 2), st.sampled_from([1e-5, 0.5]), st.sampled_from(["none", "sum", "mean"]))
def test_function_bodies(unchanged_by, axis, number, reduction):
    x = noise(2, 3, 4)
    norm = node("LayerNormalization", ["x", "w"], ["y", "mean"], axis=axis, epsilon=number)
    unchanged_by("function-bodies", [norm], x, 17, w=noise(*x.shape[axis:]))
    unchanged_by("function-bodies", [node("Celu", ["x"], ["y"], alpha=0.5 + number)], x)
    loss = node(
        "SoftmaxCrossEntropyLoss",
        ["x", "labels"],
        ["y"],
        reduction=reduction,
        ignore_index=axis % 3,
    )
    unchanged_by("function-bodies", [loss], x, labels=np.arange(8).reshape(2, 4) % 3)


@SEEDED
@given(
    st.sampled_from(["Add", "Sub", "Mul", "Div", "Mod"]),
    st.integers(-9, 9),
    st.sampled_from([-4, 3]),
)
def test_fold_constants(unchanged_by, op, a, b):
    nodes = [
        node(op, ["a", "b"], ["c"]),
        node("Cast", ["c"], ["f"], to=1),
        node("Identity", ["w"], ["v"]),
    ]
    unchanged_by(
        "fold-constants",
        [*nodes, node("Sum", ["x", "f", "v"], ["y"])],
        noise(3),
        a=a,
        b=b,
        w=noise(1),
    )


def test_fold_constants_takes_every_form_of_constant(unchanged_by):
    nodes = [
        node("Constant", [], ["a"], value=onnx.numpy_helper.from_array(noise(3))),
        node("Constant", [], ["b"], value_float=2.0),
        node("Constant", [], ["shape"], value_ints=[3, 1]),
        node("Mul", ["a", "b"], ["c"]),
        node("Reshape", ["c", "shape"], ["d"]),
        node("Sum", ["x", "b", "d"], ["y"]),
    ]
    unchanged_by("fold-constants", nodes, noise(3))


@SEEDED
@given(st.permutations(["a", "b", "c"]), st.integers(0, 1))
def test_split_outputs_and_shared_weights(unchanged_by, order, axis):
    nodes = [node("Split", ["x"], ["a", "b", "c"], axis=axis), node("Concat", order, ["y"], axis=0)]
    unchanged_by("split-outputs", nodes, noise(3, 6))
    nodes = [node("PRelu", ["x", "w"], ["a"]), node("PRelu", ["a", "w"], ["y"])]
    unchanged_by("shared-weights", nodes, noise(3, 6), w=noise(6))


@SEEDED
@given(st.text("'\"\n(é中", min_size=1))
def test_safe_names(unchanged_by, text):
    nodes = [
        node("Neg", ["x"], [f"a'{text}"]),
        node("Sub", [f"a'{text}", "w.a"], ["b"]),
        node("Mul", ["b", "w_a"], ["y"]),
    ]
    unchanged_by("safe-names", nodes, noise(3), **{"w.a": noise(1), "w_a": noise(3)})
