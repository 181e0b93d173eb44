"""Steps that make a graph lose something, as users write them."""

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel


def to_int8(source, destination):
    quantization.quantize_dynamic(source, destination, weight_type=quantization.QuantType.QUInt8)


def to_float16(source, destination, **options):
    half = OnnxModel(convert_float_to_float16(onnx.load(source), **options))
    half.topological_sort()
    onnx.save(half.model, destination)


def edited(change, after=None):
    """A transform that hands `change` the model, once `after` has transformed it."""

    def transform(source, destination):
        if after is not None:
            after(source, destination)
        model = onnx.load(destination if after else source)
        change(model)
        onnx.save(model, destination)

    return transform


def scaling(part, factor, number=0):
    """Multiplies one of the weights whose names hold `part`."""

    def change(model):
        weight = [each for each in model.graph.initializer if part in each.name][number]
        array = onnx.numpy_helper.to_array(weight)
        weight.CopyFrom(onnx.numpy_helper.from_array(np.asarray(array * factor), weight.name))

    return change
