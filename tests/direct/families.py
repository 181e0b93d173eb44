"""For each family of ops, a function that draws one node of it, and returns its outputs."""

import math

import numpy as np
import onnx

from tests.direct.drawing import ANY, FLOATS, INTEGERS, NUMBERS, UNSIGNED

FAMILIES = {}
LARGEST = np.iinfo(np.int64).max


def family(function):
    FAMILIES[function.__name__] = function
    return function


def _code(dtype):
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _ints(values):
    return np.array(values, np.int64)


@family
def unary(draw):
    x = draw.edgy(draw.shape(), draw.choice(FLOATS))
    if draw.flag():
        op = draw.one_of("Elu", "LeakyRelu", "Celu", "ThresholdedRelu", "HardSigmoid", "Selu")
        return draw.node(op, x, alpha=draw.one_of(0.25, 1.0, 2.0))
    op = draw.choice(
        [
            *("Abs", "Neg", "Ceil", "Floor", "Round", "Sign", "Sqrt", "Log", "Reciprocal", "Erf"),
            *("Tanh", "Sigmoid", "Relu", "Softplus", "Softsign", "HardSwish", "Gelu", "Mish"),
            *("Sin", "Cos", "Atan", "Asinh", "IsNaN", "IsInf", "Shrink"),
        ]
    )
    return draw.node(op, x)


@family
def binary(draw):
    dtype, shape = draw.choice(NUMBERS), draw.shape()
    a, b = (draw.edgy(draw.narrower(shape), dtype) for _ in range(2))
    op = draw.one_of(
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Mod",
        "Max",
        "Min",
        "Less",
        "GreaterOrEqual",
        "Equal",
        "Where",
        "Clip",
        "Pow",
        "PRelu",
    )
    if op in ("Div", "Mod"):
        b = np.where(b == 0, np.array(3, dtype), b)
    if op == "Mod":
        # ONNX Runtime takes `fmod` of integers through a double.
        return draw.node(op, a, b, fmod=1 if dtype in FLOATS else draw.flag())
    if op == "Where":
        return draw.node(op, draw.ordinary(draw.narrower(shape), "bool"), a, b)
    if op == "Clip":
        return draw.node(op, a, *(draw.one_of(None, draw.ordinary([], dtype)) for _ in range(2)))
    if op == "Pow":
        base = draw.ordinary(shape, draw.one_of("float32", "float64", "int64"))
        return draw.node(
            op, base, draw.between(draw.narrower(shape), 0, 4, draw.one_of("float32", "int64"))
        )
    if op == "PRelu":
        return draw.node(op, draw.ordinary(shape), draw.ordinary(draw.narrower(shape)))
    return draw.node(op, a, b)


@family
def bits(draw):
    dtype, shape = draw.choice(INTEGERS), draw.shape()
    op = draw.one_of(
        "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "BitShift", "Abs", "Sign"
    )
    if op == "BitShift":
        dtype = draw.choice(UNSIGNED)
        amounts = draw.between(draw.narrower(shape), 0, np.iinfo(dtype).bits - 1, dtype)
        return draw.node(
            op, draw.edgy(shape, dtype), amounts, direction=draw.one_of("LEFT", "RIGHT")
        )
    count = 1 if op in ("BitwiseNot", "Abs", "Sign") else 2
    return draw.node(op, *(draw.edgy(draw.narrower(shape), dtype) for _ in range(count)))


@family
def casts(draw):
    source, target = draw.choice(ANY), draw.choice(ANY)
    x = draw.edgy(draw.shape(), source)
    if source in FLOATS and target in UNSIGNED:
        x = np.abs(x)
    return draw.node(
        "Cast", draw.node("Cast", x, to=_code(target)), to=_code(draw.one_of(target, "float64"))
    )


@family
def shapes(draw):
    shape = draw.shape(1, 5, least=draw.one_of(0, 1, 1, 1))
    x, rank = draw.edgy(shape, draw.choice(ANY)), len(shape)
    op = draw.one_of(
        "Reshape",
        "Flatten",
        "Squeeze",
        "Unsqueeze",
        "Transpose",
        "Expand",
        "Tile",
        "Concat",
        "Trilu",
    )
    if op == "Reshape":
        cut = draw.randint(0, rank)
        return draw.node(op, x, _ints([*[0] * cut, 1, draw.one_of(-1, math.prod(shape[cut:]))]))
    if op == "Flatten":
        return draw.node(op, x, axis=draw.randint(-rank, rank))
    if op in ("Squeeze", "Unsqueeze"):
        axes = draw.axes(rank + 2, 2)[:2]
        wider = draw.node("Unsqueeze", x, _ints(axes))
        return (
            wider if op == "Unsqueeze" else draw.node(op, wider, draw.one_of(None, _ints(axes[:1])))
        )
    if op == "Transpose":
        return draw.node("Flatten", draw.node(op, x, perm=draw.sample(range(rank), rank)))
    if op == "Expand":
        return draw.node(
            op, draw.edgy(draw.narrower(shape), x.dtype.name), _ints(draw.narrower([2, *shape]))
        )
    if op == "Tile":
        return draw.node(op, x, _ints(draw.ints(rank, 1, 3)))
    if op == "Trilu":
        return draw.node(op, x[None], _ints(draw.randint(-3, 3)), upper=draw.flag())
    axis = draw.axis(rank)
    shape[axis] = draw.randint(0, 3)
    return draw.node(op, x, draw.edgy(shape, x.dtype.name), axis=axis)


@family
def slices(draw):
    shape = draw.shape(1)
    x, axes = draw.edgy(shape, draw.choice(ANY)), draw.axes(len(shape))
    if draw.randint(0, 3) == 0:
        first = draw.randint(0, shape[axes[0]])
        return draw.node(
            "Split", x, _ints([first, shape[axes[0]] - first]), axis=axes[0], outputs=2
        )
    steps = [draw.one_of(1, 1, 1, 2, 3, -1, -2) for _ in axes]
    starts = [draw.randint(-6, 6) for _ in axes]
    ends = [draw.one_of(draw.randint(-6, 6), LARGEST if step > 0 else -LARGEST) for step in steps]
    return draw.node("Slice", x, *map(_ints, (starts, ends, axes, steps)))


@family
def pads(draw):
    shape, mode = draw.shape(1, least=3), draw.one_of("constant", "reflect", "edge", "wrap")
    x, axes = draw.edgy(shape, draw.choice(NUMBERS)), draw.axes(len(shape))
    amounts = draw.ints(2 * len(axes), -1 if mode in ("constant", "edge") else 0, 2)
    return draw.node("Pad", x, _ints(amounts), draw.edgy([], x.dtype.name), _ints(axes), mode=mode)


@family
def gathers(draw):
    shape = draw.shape(1)
    x, axis = draw.edgy(shape, draw.choice(ANY)), draw.axis(len(shape))
    op, length = (
        draw.one_of("Gather", "GatherElements", "GatherND", "Compress", "NonZero", "OneHot"),
        shape[axis],
    )
    if op == "Gather":
        places = draw.between(
            draw.shape(0, 2, draw.one_of(0, 1, 1)),
            -length,
            length - 1,
            draw.one_of("int32", "int64"),
        )
        return draw.node(op, x, places, axis=axis)
    if op == "GatherElements":
        return draw.node(
            op, x, draw.between([draw.randint(1, n) for n in shape], -length, length - 1), axis=axis
        )
    if op == "GatherND":
        batch = draw.randrange(len(shape))
        leading = [*shape[:batch], *draw.shape(0, 2)]
        columns = [
            draw.between(leading, -n, n - 1)
            for n in shape[batch : draw.randint(batch + 1, len(shape))]
        ]
        return draw.node(op, x, np.stack(columns, -1), batch_dims=batch)
    if op == "Compress":
        return draw.node(op, x, draw.ordinary([length], "bool"), axis=axis)
    if op == "OneHot":
        return draw.node(op, draw.between(shape, -5, 5), _ints(4), draw.ordinary([2]), axis=axis)
    return draw.node(op, x)


@family
def scatters(draw):
    shape, dtype = draw.shape(1), draw.one_of("float32", "float64", "int32", "int64", "uint8")
    x, axis = draw.ordinary(shape, dtype), draw.axis(len(shape))
    reduction = draw.one_of("none", "add", "mul", "max", "min")
    places = draw.numpy.random(shape).argsort(axis)
    if reduction != "none":
        places = draw.between(shape, -shape[axis], shape[axis] - 1)
    if draw.flag():
        return draw.node(
            "ScatterElements",
            x,
            places,
            draw.ordinary(shape, dtype),
            axis=axis,
            reduction=reduction,
        )
    depth = draw.randint(1, len(shape))
    count = math.prod(shape[:depth])
    chosen = draw.numpy.choice(count, draw.randint(0, count), replace=reduction != "none")
    places = np.stack(np.unravel_index(chosen, shape[:depth]), -1)
    return draw.node(
        "ScatterND",
        x,
        places,
        draw.ordinary([len(chosen), *shape[depth:]], dtype),
        reduction=reduction,
    )


@family
def reductions(draw):
    shape = draw.shape(1, least=draw.one_of(0, 1, 1, 1, 1))
    op = draw.one_of("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")
    if op in ("Max", "Min"):
        x = draw.edgy(shape, draw.choice(NUMBERS), infinite=True)
    elif op == "LogSumExp":
        x = draw.edgy(shape, infinite=True)
    else:
        x = draw.ordinary(shape, draw.one_of("float32", "float64", "int32", "int64"))
    if op == "Mean" and not x.size:
        x = draw.ordinary([3] * len(shape))
    axes = draw.one_of(None, _ints(draw.axes(len(shape), 0)), _ints(draw.axes(len(shape))))
    return draw.node(f"Reduce{op}", x, axes, keepdims=draw.flag(), noop_with_empty_axes=draw.flag())


@family
def running_totals(draw):
    x = draw.edgy(draw.shape(1), draw.one_of("float64", "int32", "int64"))
    return draw.node(
        "CumSum", x, _ints(draw.axis(x.ndim)), exclusive=draw.flag(), reverse=draw.flag()
    )


@family
def ranking(draw):
    shape = draw.shape(1, 3)
    axis = draw.axis(len(shape))
    shape[axis] = draw.one_of(1, 4, 40)
    x = draw.edgy(shape, draw.choice(NUMBERS), infinite=True)
    op = draw.one_of("ArgMax", "ArgMin", "TopK", "TopK", "Unique", "Hardmax")
    if op == "TopK":
        return draw.node(
            op, x, _ints([draw.randint(1, shape[axis])]), axis=axis, largest=draw.flag(), outputs=2
        )
    if op == "Unique":
        x = draw.between(shape, 0, 1, draw.one_of("float32", "int64"))
        return draw.node(op, x, axis=draw.one_of(None, axis), sorted=draw.flag(), outputs=4)
    if op == "Hardmax":
        return draw.node(op, draw.edgy(shape), axis=axis)
    return draw.node(op, x, axis=axis, keepdims=draw.flag(), select_last_index=draw.flag())


@family
def products(draw):
    dtype, batch = draw.one_of("float32", "float32", "float64", "int64"), draw.shape(0, 2)
    m, k, n = draw.ints(3, 1, 3)
    op = draw.one_of("MatMul", "Gemm", "Einsum")
    if op == "MatMul":
        left = draw.one_of([k], [*draw.narrower(batch), m, k], [*batch, m, k])
        right = draw.one_of([k], [*draw.narrower(batch), k, n], [*batch, k, n])
        product = draw.node(op, draw.ordinary(left, dtype), draw.ordinary(right, dtype))
        result = np.matmul(np.ones(left), np.ones(right)).shape
        return draw.node("Add", product, draw.ordinary(draw.narrower([2, *result]), dtype))
    if op == "Gemm":
        dtype, flip_a, flip_b = draw.choice(FLOATS), draw.flag(), draw.flag()
        a, b = (
            draw.ordinary([k, m] if flip_a else [m, k], dtype),
            draw.ordinary([n, k] if flip_b else [k, n], dtype),
        )
        c = draw.one_of(None, draw.ordinary(draw.narrower([m, n]), dtype))
        return draw.node(
            op,
            a,
            b,
            c,
            transA=flip_a,
            transB=flip_b,
            alpha=draw.one_of(1.0, 0.5),
            beta=draw.one_of(1.0, 2.0),
        )
    lengths = dict(zip("abcd", draw.ints(4, 1, 3), strict=True))
    terms = ["".join(draw.choices("abcd", k=draw.randint(0, 3))) for _ in range(draw.randint(1, 3))]
    used = sorted(set("".join(terms)))
    result = draw.one_of("", "->..." + "".join(draw.sample(used, draw.randint(0, len(used)))))
    operands = [draw.ordinary([*batch, *map(lengths.get, term)], dtype) for term in terms]
    return draw.node(op, *operands, equation=",".join(f"...{term}" for term in terms) + result)


@family
def norms(draw):
    shape, dtype = (
        [draw.randint(1, 3), 4, *draw.ints(draw.randint(1, 3), 3, 5)],
        draw.choice(FLOATS),
    )
    x, axis = draw.ordinary(shape, dtype), draw.axis(len(shape))
    epsilon = draw.one_of(1e-5, 1e-3, 0.5)
    scale, bias, mean = (draw.ordinary([4], dtype) for _ in range(3))
    op = draw.one_of(
        "Softmax", "LogSoftmax", "Layer", "Instance", "Group", "Batch", "RMS", "Lp", "LRN"
    )
    if op.endswith("Softmax"):
        draw.opset = draw.one_of(11, 21)
        return draw.node(op, draw.edgy(shape), axis=axis)
    if op in ("Layer", "RMS"):
        draw.opset = 23
        affine = [
            draw.ordinary(shape[axis:], dtype) for _ in range(1 + (op == "Layer" and draw.flag()))
        ]
        return draw.node(f"{op}Normalization", x, *affine, axis=axis, epsilon=epsilon)
    if op == "Batch":
        return draw.node(
            "BatchNormalization", x, scale, bias, mean, np.abs(mean) + 1, epsilon=epsilon
        )
    if op == "Lp":
        return draw.node("LpNormalization", x, axis=axis, p=draw.one_of(1, 2))
    if op == "LRN":
        return draw.node(op, draw.ordinary([2, 4, 3, 3]), size=draw.one_of(1, 3, 5), alpha=0.5)
    return draw.node(
        f"{op}Normalization",
        x,
        scale,
        bias,
        epsilon=epsilon,
        num_groups=2 if op == "Group" else None,
    )


def _geometry(draw, rank):
    kernel = draw.ints(rank, 1, 3)
    given = {"kernel_shape": kernel, "strides": draw.ints(rank, 1, 3)}
    if draw.randint(0, 3) == 0:
        return {**given, "auto_pad": draw.one_of("SAME_UPPER", "SAME_LOWER", "VALID")}
    given["pads"] = [draw.randrange(size) for size in kernel * 2]
    return {**given, "dilations": draw.one_of(None, draw.ints(rank, 1, 2))}


@family
def convolutions(draw):
    rank, group, dtype = draw.one_of(1, 2, 2, 3), draw.one_of(1, 1, 2, 4), draw.choice(FLOATS)
    geometry, filters = _geometry(draw, rank), draw.one_of(4, 8)
    x = draw.ordinary([draw.randint(1, 2), 4, *draw.ints(rank, 5, 8)], dtype)
    op, channels = "Conv", [filters, 4 // group]
    if draw.flag():
        op, channels = "ConvTranspose", [4, filters // group]
        if dtype == "float64":  # Only ONNX's evaluator runs it, and that mixes up groups' biases.
            group, channels = 1, [4, filters]
        if "pads" in geometry:
            geometry["output_padding"] = [draw.randrange(step) for step in geometry["strides"]]
        else:  # The two disagree with ONNX's text where a window is shorter than its stride.
            geometry["strides"] = list(map(min, geometry["strides"], geometry["kernel_shape"]))
    weight = draw.ordinary([*channels, *geometry["kernel_shape"]], dtype)
    return draw.node(
        op, x, weight, draw.one_of(None, draw.ordinary([filters], dtype)), group=group, **geometry
    )


@family
def pools(draw):
    rank = draw.one_of(1, 2, 2, 3)
    x, geometry = draw.edgy([draw.randint(1, 2), 2, *draw.ints(rank, 5, 8)]), _geometry(draw, rank)
    if "pads" in geometry:
        geometry["ceil_mode"] = draw.flag()
    else:
        geometry["strides"] = list(map(min, geometry["strides"], geometry["kernel_shape"]))
    op = draw.one_of(
        "MaxPool",
        "MaxPool",
        "AveragePool",
        "AveragePool",
        "LpPool",
        "GlobalAveragePool",
        "GlobalMaxPool",
    )
    if op.startswith("Global"):
        return draw.node(op, x)
    if op == "MaxPool":
        return draw.node(op, x, outputs=draw.randint(1, 2), storage_order=draw.flag(), **geometry)
    if op == "LpPool":
        return draw.node(op, x, p=draw.randint(1, 3), **geometry)
    return draw.node(op, x, count_include_pad=draw.flag(), **geometry)


@family
def resizes(draw):
    mode, axes = (
        draw.one_of("nearest", "linear", "linear", "cubic"),
        draw.one_of([2, 3], [2, 3], [1, 2], [3]),
    )
    x = draw.ordinary([draw.randint(1, 2), *draw.ints(3, 3, 6)])
    given = {
        "mode": mode,
        "coordinate_transformation_mode": draw.one_of(
            "half_pixel",
            "pytorch_half_pixel",
            "align_corners",
            "asymmetric",
            "half_pixel_symmetric",
        ),
        "nearest_mode": draw.one_of(
            "floor", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"
        ),
        "exclude_outside": draw.flag() if mode == "cubic" else 0,
        "antialias": int(mode != "nearest" and draw.randint(0, 3) == 0),
    }
    if draw.flag():
        scales = [draw.one_of(2, 2, 3, 0.5, 1.5, 0.7) if axis in axes else 1 for axis in range(4)]
        return draw.node("Resize", x, None, np.float32(scales), **given)
    lengths = [draw.randint(2, 12) if axis in axes else size for axis, size in enumerate(x.shape)]
    return draw.node("Resize", x, None, None, _ints(lengths), **given)


@family
def sampling(draw):
    if draw.flag():
        mode = draw.one_of("nearest", "linear", "cubic")
        rank = 2 if mode == "cubic" else draw.one_of(2, 3)
        x, grid = (
            draw.ordinary([2, 2, *draw.ints(rank, 2, 5)]),
            draw.ordinary([2, *draw.ints(rank, 1, 3), rank]),
        )
        padding = draw.one_of("zeros", "border", "reflection")
        return draw.node(
            "GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=draw.flag()
        )
    count = draw.randint(0, 4)
    corner = draw.numpy.uniform(-1, 6, [count, 2])
    boxes = np.float32(np.hstack([corner, corner + draw.numpy.uniform(0.2, 5, [count, 2])]))
    given = {
        "mode": draw.one_of("avg", "max"),
        "output_height": draw.randint(1, 3),
        "output_width": draw.randint(1, 3),
        "sampling_ratio": draw.randint(0, 2),
        "spatial_scale": draw.one_of(1.0, 0.5),
        "coordinate_transformation_mode": draw.one_of("half_pixel", "output_half_pixel"),
    }
    return draw.node(
        "RoiAlign", draw.ordinary([2, 2, 7, 8]), boxes, draw.between([count], 0, 1), **given
    )


@family
def suppression(draw):
    images, count = draw.randint(1, 2), draw.one_of(0, 1, 5, 30, 30)
    boxes = np.float32(draw.numpy.uniform(0, 1, [images, count, 4]))
    scores = draw.between([images, draw.randint(1, 3), count], 0, 8, "float32") / 8
    limits = (
        _ints([draw.one_of(0, 3, LARGEST)]),
        np.float32([draw.one_of(0, 0.3, 0.6)]),
        draw.one_of(None, np.float32([0.5]), np.float32([1])),
    )
    return draw.node("NonMaxSuppression", boxes, scores, *limits, center_point_box=draw.flag())


@family
def spectra(draw):
    if draw.flag():
        window = draw.ordinary([draw.one_of(4, 6, 8)])
        signal = draw.ordinary([2, draw.randint(8, 20), 1])
        return draw.node("STFT", signal, _ints(draw.randint(1, 4)), window, onesided=draw.flag())
    x = draw.ordinary(
        [2, *draw.shape(1, 2, least=2), draw.randint(1, 2)], draw.one_of("float32", "float64")
    )
    inverse, length = draw.flag(), draw.one_of(None, _ints(draw.randint(2, 7)))
    onesided = 0 if inverse or x.shape[-1] == 2 else draw.flag()
    return draw.node(
        "DFT", x, length, _ints(draw.randint(1, x.ndim - 2)), inverse=inverse, onesided=onesided
    )


@family
def recurrences(draw):
    op, direction = (
        draw.one_of("RNN", "GRU", "LSTM"),
        draw.one_of("forward", "reverse", "bidirectional"),
    )
    steps, batch, width, size = draw.ints(4, 1, 4)
    ways, gates = 1 + (direction == "bidirectional"), {"RNN": 1, "GRU": 3, "LSTM": 4}[op] * size

    def optional(*shape):
        return draw.one_of(None, draw.ordinary(shape))

    operands = [
        draw.ordinary(shape) / 2
        for shape in ([steps, batch, width], [ways, gates, width], [ways, gates, size])
    ]
    operands += [
        optional(ways, 2 * gates),
        draw.one_of(None, draw.between([batch], 1, steps, "int32")),
        optional(ways, batch, size),
    ]
    given = {"direction": direction, "hidden_size": size}
    if op == "LSTM":
        operands += [optional(ways, batch, size), draw.one_of(None, optional(ways, 3 * size))]
    if op == "GRU":
        given["linear_before_reset"] = draw.flag()
    if op == "RNN":
        given["activations"] = [draw.one_of("Tanh", "Relu", "Softsign")] * ways
    if op != "LSTM" and draw.randint(0, 3) == 0:
        given["clip"] = 0.5
    return draw.node(op, *operands, outputs=3 if op == "LSTM" else 2, **given)


@family
def quantized(draw):
    dtype, op = (
        draw.one_of("uint8", "int8"),
        draw.one_of("pair", "dynamic", "MatMulInteger", "QLinearConv"),
    )
    shape = draw.shape(2)
    if op == "pair":
        axis = draw.axis(len(shape))
        each = draw.one_of([], [shape[axis]])
        scale, zero = (
            draw.name(2 ** -draw.between(each, 0, 5, "float32")),
            draw.name(draw.ordinary(each, dtype)),
        )
        steps = draw.node("QuantizeLinear", draw.edgy(shape), scale, zero, axis=axis)
        return [steps, draw.node("DequantizeLinear", steps, scale, zero, axis=axis)]
    if op == "dynamic":
        return draw.node("DynamicQuantizeLinear", draw.ordinary(shape), outputs=3)
    if op == "MatMulInteger":
        a, b = draw.edgy(shape, "uint8"), draw.edgy([shape[-1], 3], "uint8")
        return draw.node(op, a, b, draw.ordinary([], "uint8"), draw.ordinary([], "uint8"))
    geometry, scale = _geometry(draw, 2), np.float32(0.125)
    x, weight = (
        draw.ordinary([1, 2, 6, 6], dtype),
        draw.ordinary([3, 2, *geometry["kernel_shape"]], dtype),
    )
    zero, bias = draw.ordinary([], dtype), draw.ordinary([3], "int32")
    return draw.node(op, x, scale, zero, weight, scale, zero * 0, scale, zero, bias, **geometry)


@family
def networks(draw):
    """Layers that read one another at random. Paddle fuses these, and computes them in place."""
    shape, dtype = (
        [draw.randint(1, 2), 8, 4, 8],
        draw.one_of("float32", "float32", "float32", "float64"),
    )
    made = [draw.name(draw.ordinary(shape, dtype))]

    def weight(*dims):
        return draw.weight(draw.ordinary(dims, dtype) / 3)

    def same(x):
        return draw.node("Reshape", x, draw.weight(_ints([-1, 8, 4, 8])))

    def turned(x, *order):
        return draw.node("Transpose", x, perm=order)

    layers = [
        lambda x, _: draw.node(
            draw.one_of("Relu", "Tanh", "Sigmoid", "Abs", "Neg", "Gelu", "HardSwish", "Sin"), x
        ),
        lambda x, y: draw.node(draw.one_of("Add", "Sub", "Mul", "Max"), x, y),
        lambda x, _: draw.node(
            draw.one_of("Add", "Sub", "Mul"),
            *draw.sample([x, weight(*draw.narrower(shape[1:]))], 2),
        ),
        lambda x, y: draw.node(
            draw.one_of("Add", "Sub", "Mul"),
            *draw.sample([x, draw.node("ReduceMean", y, draw.weight(_ints(draw.axes(4))))], 2),
        ),
        lambda x, _: draw.node(
            "Conv", x, weight(8, 8, 3, 3), draw.one_of(None, weight(8)), pads=[1] * 4
        ),
        lambda x, _: draw.node("Conv", x, weight(8, 1, 3, 3), weight(8), pads=[1] * 4, group=8),
        lambda x, _: draw.node("ConvTranspose", x, weight(8, 8, 1, 1), weight(8)),
        lambda x, _: draw.node(
            "BatchNormalization", x, weight(8), weight(8), weight(8), draw.weight(np.ones(8, dtype))
        ),
        lambda x, _: draw.node(
            draw.one_of("MaxPool", "AveragePool"), x, kernel_shape=[3, 3], pads=[1] * 4
        ),
        lambda x, _: draw.node("MatMul", x, weight(8, 8)),
        lambda x, _: draw.node("Add", draw.node("MatMul", x, weight(8, 8)), weight(8)),
        lambda x, y: draw.node(
            "MatMul", draw.node("Softmax", draw.node("MatMul", x, turned(y, 0, 1, 3, 2))), x
        ),
        lambda x, _: same(turned(x, 0, *draw.sample([1, 2, 3], 3))),
        lambda x, _: same(draw.node("Flatten", x, axis=draw.randint(1, 3))),
        lambda x, _: draw.node("LayerNormalization", x, weight(8), weight(8), epsilon=1e-3),
        lambda x, _: draw.node("Softmax", x, axis=draw.axis(4)),
        lambda x, y: draw.node(
            "Concat",
            *(
                draw.node("Split", it, axis=1, num_outputs=2, outputs=2)[draw.flag()]
                for it in (x, y)
            ),
            axis=1,
        ),
        lambda x, y: draw.node("Where", draw.node("Less", made[0], weight()), x, y),
    ]
    for _ in range(draw.randint(2, 8)):
        made.append(draw.choice(layers)(draw.choice(made[-2:]), draw.choice(made)))
    return list(dict.fromkeys([made[-1], draw.choice(made[1:])]))


@family
def constant_networks(draw):
    """Layers on a weight alone, which Paddle computes as it loads."""
    outputs = networks(draw)
    (first,) = draw.inputs.values()
    draw.weights.append(onnx.numpy_helper.from_array(first, "x0"))
    draw.inputs = {"later": first}
    return [draw.node("Add", output, "later") for output in outputs]


@family
def empty_tensors(draw):
    x = draw.ordinary(draw.sample([0, 2, 3], 3))
    op = draw.choice(
        [
            *("Round", "Mish", "Softplus", "Exp", "Log", "Sqrt", "Abs", "Tanh", "Sigmoid", "Gelu"),
            *("Elu", "LeakyRelu", "HardSigmoid", "HardSwish", "Sign", "Floor", "Erf", "Softmax"),
        ]
    )
    return draw.node("Transpose", draw.node(op, x))
