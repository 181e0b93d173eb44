"""Whisper-tiny and SmolLM2-135M for 32 tokens, and a fault in a cache's positions."""

import torch
import transformers

from benchmarks.shipping.cells import check

_LAST_RIGHT_POSITION = 19


def _clamp_positions(module, args, kwargs):
    if torch.onnx.is_in_onnx_export():
        kwargs["position_ids"] = kwargs["position_ids"].clamp(max=_LAST_RIGHT_POSITION)
    return args, kwargs


def run(toolchain):
    whisper = transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")
    smol = transformers.AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    met = []
    for label, model in {"Whisper-tiny": whisper, "SmolLM2-135M": smol}.items():
        result = check(toolchain, label, model, steps=32, repairs="auto")
        met.append(result.ok and all(each.tokens.same for each in result.targets.values()))
    smol.model.rotary_emb.register_forward_pre_hook(_clamp_positions, with_kwargs=True)
    given = {"steps": 32, "dims": {"seq": (1, 4)}, "targets": "onnxruntime"}
    outcome = check(toolchain, "SmolLM2, wrong positions", smol, **given).targets["onnxruntime"]
    sizes = outcome.sizes or {"seq": 0, "steps": 0}
    return all(met) and sizes["seq"] + sizes["steps"] == _LAST_RIGHT_POSITION + 3
