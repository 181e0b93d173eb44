"""Pretrained models, declared in words that release 0.2.0 knows too."""

import pytest
import transformers

from pytest_convert import Input

pytestmark = pytest.mark.convert_opsets(17)


def text(model):
    ids = Input(("batch", "seq"), dtype="int64", low=0, high=model.config.vocab_size - 1)
    inputs = {"input_ids": ids, "attention_mask": Input.mask(("batch", "seq"))}
    return {"inputs": inputs, "dims": {"batch": (1, 4), "seq": (1, 128)}, "repairs": "auto"}


def test_smollm2(convert_roundtrip):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).float()
    convert_roundtrip(model, kwargs={"use_cache": False}, **text(model))


def test_minilm(convert_roundtrip):
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    convert_roundtrip(model, **text(model))


def test_resnet(convert_roundtrip):
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    convert_roundtrip(
        model,
        inputs={"pixel_values": ("batch", 3, "height", "width")},
        dims={"batch": (1, 4), "height": (160, 320), "width": (160, 320)},
        repairs="auto",
    )
