"""A runtime that gives each op that sums to a real GPU kernel: cuDNN's, cuBLAS's or PyTorch's.

It reaches them through PyTorch, so it needs no runtime's GPU build. A float16 node runs in
float16 there. Each kernel's parameters are named as the op's inputs and attributes are.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.verdicts.simulated.interpreter import Array, Interpreter, Step


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    group: int = 1,
    auto_pad: bytes = b"NOTSET",
    output_padding: Sequence[int] | None = None,
    transposed: bool = False,
) -> Tensor | None:
    rank = x.ndim - 2
    pads = pads or [0] * 2 * rank
    if auto_pad != b"NOTSET" or pads[:rank] != pads[rank:]:
        return None
    steps, gaps, extra = (
        strides or [1] * rank,
        dilations or [1] * rank,
        output_padding or [0] * rank,
    )
    return torch.convolution(x, weight, bias, steps, pads[:rank], gaps, transposed, extra, group)


def conv_transpose(*operands: Tensor, **attributes: Any) -> Tensor | None:
    return conv(*operands, **attributes, transposed=True)


def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    return torch.addmm(c, a.T if transA else a, b.T if transB else b, alpha=alpha, beta=beta)


def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    return functional.batch_norm(x, mean, variance, scale, bias, bool(training_mode), eps=epsilon)


def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor | None:
    if x[0, 0].numel() == 1:  # PyTorch refuses it.
        return None
    return functional.instance_norm(x, weight=scale, bias=bias, eps=epsilon)


def layer_norm(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, axis: int = -1, epsilon: float = 1e-5
) -> Tensor:
    return functional.layer_norm(x, x.shape[axis:], scale, bias, epsilon)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return x.softmax(axis)


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    return x.log_softmax(axis)


def reduce_mean(x: Tensor, axes: Sequence[int] | None = None, keepdims: int = 1) -> Tensor:
    return x.mean(axes, keepdim=bool(keepdims))


def global_average_pool(x: Tensor) -> Tensor:
    return reduce_mean(x, list(range(2, x.ndim)))


KERNELS: Mapping[str, Callable[..., Tensor | None]] = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Gemm": gemm,
    "MatMul": torch.matmul,
    "BatchNormalization": batch_norm,
    "InstanceNormalization": instance_norm,
    "LayerNormalization": layer_norm,
    "Softmax": softmax,
    "LogSoftmax": log_softmax,
    "ReduceMean": reduce_mean,
    "GlobalAveragePool": global_average_pool,
}


class Gpu(Interpreter):
    device = "cuda"

    def __init__(self, path: str, device: str, settings: Mapping[str, Any]) -> None:
        super().__init__(path, device, settings)
        # Timing every algorithm, as ONNX Runtime does by default, brings in Winograd's and the FFT.
        torch.backends.cudnn.benchmark = True

    def run_step(self, step: Step, operands: Sequence[Any]) -> list[Array]:
        if step.op in KERNELS and operands[0].dtype.kind == "f" and operands[0].size:
            tensors = [None if x is None else torch.tensor(x, device=self.device) for x in operands]
            result = KERNELS[step.op](*tensors, **step.attributes)
            if result is not None:
                return [np.asarray(result.cpu(), order="C")]
        return super().run_step(step, operands)
