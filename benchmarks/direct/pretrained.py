"""Pretrained models that X2Paddle cannot convert, checked in Paddle and handed over."""

from __future__ import annotations

import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pytest_convert import Input
from pytest_convert.engine.toolchain import Toolchain
from tests import engine
from tests.engine import Lambda

Checked = tuple[Any, dict[str, Any]]


def _wav2vec2() -> Checked:
    from transformers import Wav2Vec2ForCTC

    model = Lambda(
        lambda self, sound, mask: self.model(sound, attention_mask=mask).logits,
        model=Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h"),
    )

    def mask(
        rng: Any, sizes: Any, _: Any
    ) -> Any:  # The model needs one frame, which is 400 samples.
        lengths = rng.integers(400, sizes["time"], (sizes["batch"], 1), endpoint=True)
        return np.arange(sizes["time"]) < lengths

    inputs = {
        "sound": ("batch", "time"),
        "mask": Input(("batch", "time"), dtype="int64", make=mask),
    }
    return model, {"inputs": inputs, "dims": {"batch": (1, 2), "time": (2000, 16000)}}


def _detr() -> Checked:
    from transformers import DetrForObjectDetection

    def detect(self: Any, pixels: torch.Tensor) -> Any:
        found = self.model(pixels)
        return found.logits, found.pred_boxes

    model = Lambda(detect, model=DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50"))
    dims = {"batch": (1, 2), "height": (96, 224), "width": (96, 224)}
    return model, {"inputs": {"pixels": ("batch", 3, "height", "width")}, "dims": dims}


def _whisper() -> Checked:
    from transformers import WhisperForConditionalGeneration

    def decode(self: Any, mel: torch.Tensor, ids: torch.Tensor) -> Any:
        mask = torch.ones_like(ids)  # Without one it takes a path that cannot be exported.
        return self.model(
            mel, decoder_input_ids=ids, decoder_attention_mask=mask, use_cache=False
        ).logits

    model = Lambda(
        decode, model=WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    )
    ids = Input(("batch", "seq"), dtype="int64", low=0, high=51864)
    mel = Input(("batch", 80, 3000), low=-1.5, high=1.5)
    return model, {"inputs": {"mel": mel, "ids": ids}, "dims": {"batch": (1, 2), "seq": (2, 16)}}


def _piper() -> Checked:
    from huggingface_hub import hf_hub_download

    path = hf_hub_download(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    )
    inputs = {
        "input": Input((1, "phonemes"), dtype="int64", low=0, high=150),
        "input_lengths": Input((1,), dtype="int64", make=lambda rng, sizes, _: [sizes["phonemes"]]),
        # The noise of the sound, the speed, and the noise of the durations.
        "scales": Input((3,), make=lambda rng, *_: [0, rng.uniform(0.8, 1.2), 0]),
    }
    return Path(path), {"inputs": inputs, "dims": {"phonemes": (2, 30)}}


MODELS: dict[str, Callable[[], Checked]] = {
    "wav2vec2-base": _wav2vec2,
    "DETR-ResNet-50": _detr,
    "Whisper-tiny": _whisper,
    "Piper": _piper,
}


def hand_over(toolchain: Toolchain) -> bool:
    met, config = [], toolchain.config
    for name, load in MODELS.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder, begun = Path(scratch), time.perf_counter()
            toolchain.config = replace(config, keep=folder / "kept")
            model, given = load()
            result = engine.check(
                toolchain,
                folder,
                model,
                opset=17,
                repairs="auto",
                examples=8,
                targets="paddle",
                **given,
            )
            outcome = result.targets["paddle"]
            if outcome.stage:
                print(f"{name} fails at {outcome.sizes}: {outcome.cause}")
            else:
                manifest = json.loads((result.artifacts["paddle"] / "manifest.json").read_text())
                print(f"{name} is handed over, with settings {manifest['settings']};", end=" ")
                seconds = time.perf_counter() - begun
                print(f"{outcome.tolerance_used:.0%} of its tolerance, {seconds:.0f} s")
            met.append(result.ok)
    toolchain.config = config
    return all(met)
