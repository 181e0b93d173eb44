"""Gives a fresh module weights that behave like trained ones.

PyTorch's initial weights shrink the signal at each layer, and its norms start as the identity. Both
would hide faults. So one ordinary input is run through the module, each convolution and linear
layer is rescaled to an output of unit spread, and each norm gets statistics near its input's.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.conv import _ConvNd


@torch.no_grad()
def make_realistic(module: nn.Module, inputs: Sequence[Tensor]) -> None:
    for parameter in module.parameters():
        if torch.all(parameter == 0):
            parameter.normal_(std=0.2)
        elif parameter.min() == parameter.max():
            parameter.mul_(torch.empty_like(parameter).uniform_(0.6, 1.4))
    hooks = []
    for layer in module.modules():
        if isinstance(layer, (nn.Linear, _ConvNd)):
            hooks.append(layer.register_forward_hook(_rescale))
        elif isinstance(layer, _NormBase) and layer.track_running_stats:
            hooks.append(layer.register_forward_pre_hook(_set_statistics))
    module(*inputs)
    for hook in hooks:
        hook.remove()


def _rescale(layer: nn.Module, _: tuple[Tensor, ...], output: Tensor) -> Tensor:
    # The root mean square, since the deviation of a few pooled values can be next to nothing.
    spread = output.square().mean().sqrt()
    for parameter in layer.parameters():
        parameter.div_(spread)
    return output / spread


def _set_statistics(norm: _NormBase, inputs: tuple[Tensor, ...]) -> None:
    channels = inputs[0].transpose(0, 1).flatten(1)
    # Half of each variance is the whole tensor's, since a channel may hold only a few values.
    variance = (channels.var(1) + channels.var()) / 2
    norm.running_mean.copy_(channels.mean(1) + 0.1 * variance.sqrt() * torch.randn_like(variance))
    norm.running_var.copy_(variance * torch.empty_like(variance).uniform_(0.7, 1.4))
