"""Architectures for ten seconds of sound, as samples or as frames."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from benchmarks.verdicts.model import Model
from benchmarks.verdicts.models.blocks import Attention, Block, Permute, Residual, feed_forward
from benchmarks.verdicts.models.domains import ANY_AUDIO, AUDIO, MEL_FRAMES, WIDTH
from tests.engine import Lambda


def wav2vec() -> nn.Module:
    layers = [nn.Conv1d(1, 4, 10, 5, bias=False), nn.GroupNorm(4, 4), nn.GELU()]
    for before, after in ((4, 8), (8, 8), (8, WIDTH)):
        layers += [nn.Conv1d(before, after, 5, 4), nn.GELU()]
    return nn.Sequential(*layers, Permute(0, 2, 1), Block(heads=1), nn.Linear(WIDTH, 32))


def conformer() -> nn.Module:
    def branch(*layers: nn.Module) -> nn.Module:
        return Residual(nn.LayerNorm(WIDTH), *layers)

    gated = [nn.Conv1d(WIDTH, 2 * WIDTH, 1), nn.GLU(1)]
    depthwise = [nn.Conv1d(WIDTH, WIDTH, 15, padding=7, groups=WIDTH), nn.BatchNorm1d(WIDTH)]
    return nn.Sequential(
        nn.Conv1d(80, WIDTH, 5, 4),
        Permute(0, 2, 1),
        branch(feed_forward(nn.SiLU)),
        branch(Attention()),
        branch(Permute(0, 2, 1), *gated, *depthwise, nn.SiLU(), Permute(0, 2, 1)),
        nn.Linear(WIDTH, 32),
        nn.LogSoftmax(-1),
    )


def _statistics(x: Tensor) -> Tensor:
    return torch.cat([x.mean(-1), x.std(-1)], -1)


def speaker_embedding() -> nn.Module:
    frames = [nn.Conv1d(80, 8, 5), nn.ReLU(), nn.BatchNorm1d(8), nn.Conv1d(8, 8, 3, dilation=2)]
    return nn.Sequential(*frames, Lambda(_statistics), nn.Linear(16, 8))


def vocoder() -> nn.Module:
    layers: list[nn.Module] = [nn.Conv1d(80, 8, 7, padding=3)]
    for before, after, rate in ((8, 4, 10), (4, 2, 4)):
        block = Residual(nn.LeakyReLU(0.1), nn.Conv1d(after, after, 3, padding=3, dilation=3))
        layers += [nn.LeakyReLU(0.1), nn.ConvTranspose1d(before, after, 2 * rate, rate), block]
    return nn.Sequential(*layers, nn.ConvTranspose1d(2, 1, 4, 4), nn.Tanh())


class LogSpectrum(nn.Module):
    """A short-time Fourier transform written as a convolution, pooled into bands."""

    WINDOW = 400
    HOP = 160
    BINS = 16

    def __init__(self) -> None:
        super().__init__()
        cycles = torch.arange(self.BINS)[:, None] * torch.arange(self.WINDOW) / self.WINDOW
        waves = torch.cat([(2 * torch.pi * cycles).cos(), (2 * torch.pi * cycles).sin()])
        self.register_buffer("basis", (waves * torch.hann_window(self.WINDOW))[:, None] / 20)
        self.register_buffer("bands", torch.rand(6, self.BINS))

    def forward(self, x: Tensor) -> Tensor:
        parts = nn.functional.conv1d(x, self.basis, stride=self.HOP).square()
        power = parts[:, : self.BINS] + parts[:, self.BINS :]
        return (self.bands @ power).clamp(min=1e-4).log()


class Spectrogram(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(400))

    def forward(self, x: Tensor) -> Tensor:
        # The exporter takes only the deprecated, real form of the result.
        return torch.stft(x[:, 0], 400, 320, window=self.window, center=False, return_complex=False)


MODELS = [
    Model("wav2vec", wav2vec, ANY_AUDIO),
    Model("conformer", conformer, MEL_FRAMES),
    Model("speaker-embedding", speaker_embedding, MEL_FRAMES),
    Model("vocoder", vocoder, MEL_FRAMES),
    Model("stft", Spectrogram, AUDIO, paddle=False, dtypes=("float32",)),
    Model("log-spectrum", LogSpectrum, AUDIO),
]
