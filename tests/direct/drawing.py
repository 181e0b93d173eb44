"""Drawing a graph at random, with what ONNX Runtime and ONNX's own evaluator make of it."""

import contextlib
import random
import warnings

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

from tests.direct.kit import FORMS, Case

FLOATS = ("float32", "float32", "float32", "float64", "float16")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = (*SIGNED, *UNSIGNED)
NUMBERS = (*FLOATS, *INTEGERS)
ANY = (*NUMBERS, "bool")
_EDGES = (0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.5, 30.0, -30.0, 100.0, -100.0, 1e-3)
onnxruntime.set_default_logger_severity(4)


class Draw(random.Random):
    """A source of attributes and tensors, which also collects the nodes of one graph."""

    def __init__(self, seed):
        super().__init__(seed)
        self.numpy = np.random.default_rng(self.getrandbits(64))
        self.nodes, self.inputs, self.weights = [], {}, []
        self.opset = 21

    def one_of(self, *options):
        return self.choice(options)

    def flag(self):
        return self.randint(0, 1)

    def ints(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, least_rank=0, most_rank=4, least=1):
        return self.ints(self.randint(least_rank, most_rank), least, 5)

    def axis(self, rank):
        return self.randrange(-rank, rank)

    def axes(self, rank, least=1):
        chosen = self.sample(range(rank), self.randint(least, rank))
        return [axis - rank * self.flag() for axis in chosen]

    def narrower(self, shape):
        """A shape that broadcasts to this one."""
        return [self.one_of(size, size, 1) for size in shape[self.randint(0, len(shape)) :]]

    def ordinary(self, shape, dtype="float32"):
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.numpy.standard_normal(shape)).astype(dtype)
        return self.between(shape, -5 if dtype in SIGNED else 0, 1 if dtype == "bool" else 5, dtype)

    def between(self, shape, low, high, dtype="int64"):
        return np.asarray(self.numpy.integers(low, high, shape, endpoint=True)).astype(dtype)

    def edgy(self, shape, dtype="float32", infinite=False):
        """Ordinary values, with ties and the edges of the type among them."""
        if dtype == "bool":
            return self.ordinary(shape, dtype)
        if dtype in INTEGERS:
            limits = np.iinfo(dtype)
            edges = [limits.max, limits.max - 1, limits.min + 1, limits.max // 2 + 1]
        else:
            edges = [*_EDGES, np.inf, -np.inf, -np.inf] if infinite else _EDGES
        special = self.numpy.choice(np.array(edges, dtype), shape)
        return np.where(self.numpy.random(shape) < 0.5, special, self.ordinary(shape, dtype))

    def node(self, op, *operands, outputs=1, **attributes):
        """An operand is an earlier node's output, None, or an array that becomes an input."""
        names = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(
            onnx.helper.make_node(op, list(map(self.name, operands)), names, **attributes)
        )
        return names[0] if outputs == 1 else names

    def name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.asarray(operand)
        return name

    def weight(self, array):
        """An operand that is a weight in every form."""
        self.weights.append(
            onnx.numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}")
        )
        return self.weights[-1].name

    def model(self, outputs):
        inputs = [
            onnx.helper.make_tensor_value_info(
                n, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
            )
            for n, x in self.inputs.items()
        ]
        ends = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = onnx.helper.make_graph(self.nodes, "drawn", inputs, ends, self.weights)
        opsets = [onnx.helper.make_opsetid("", self.opset)]
        return onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)


def in_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def _in_reference(model, inputs):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return [np.asarray(y) for y in ReferenceEvaluator(model).run(None, inputs)]


def drawn(family, seed):
    """Each of the two has faults and gaps, so either one's answer is right. None if none runs."""
    draw = Draw(f"{family.__name__} {seed}")
    outputs = family(draw)
    model = draw.model([outputs] if isinstance(outputs, str) else outputs)
    answers = []
    for evaluate in (in_onnxruntime, _in_reference):
        with contextlib.suppress(Exception):
            answers.append(evaluate(model, draw.inputs))
    if not answers:
        return None
    is_half = any(x.dtype == np.float16 for x in draw.inputs.values())
    tolerance = (1e-2, 1e-2) if is_half else (1e-4, 2e-5)
    return Case(f"{family.__name__} {seed}", model, draw.inputs, answers, *tolerance)


def rows(family, seeds):
    """A case and a form for each seed at which either of the two runs the graph."""
    pairs = [(drawn(family, seed), FORMS[seed % len(FORMS)]) for seed in seeds]
    return [(case, form) for case, form in pairs if case is not None]
