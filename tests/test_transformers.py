"""Models of `transformers`, with no wrapper and no declaration. They are tiny and untrained."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
import transformers

from pytest_convert import UsageError
from tests.verdicts.kit import exporting

SMALL = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
}
TEXT = {**SMALL, "vocab_size": 50, "max_position_embeddings": 40}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
MODELS = {
    "BertModel": TEXT,
    "RobertaForSequenceClassification": TEXT,
    "ViTForImageClassification": {**SMALL, "image_size": 16, "patch_size": 8},
    "ResNetModel": {"embedding_size": 4, "hidden_sizes": [4, 8], "depths": [1, 1]},
    "Wav2Vec2ForCTC": {
        **SMALL,
        **{"conv_dim": [8, 8], "conv_stride": [20, 10], "conv_kernel": [20, 10]},
        **{"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2},
    },
    "LlamaForCausalLM": {**TEXT, **TOKENS, "num_key_value_heads": 1, "initializer_range": 0.3},
    "MistralForCausalLM": {
        **{**TEXT, **TOKENS, "num_key_value_heads": 1},
        **{"sliding_window": 4, "initializer_range": 0.3},
    },
    "GPT2LMHeadModel": {
        **{"n_embd": 16, "n_head": 2, "n_layer": 2, "n_positions": 40, "vocab_size": 50},
        **{**TOKENS, "initializer_range": 0.3},
    },
    "T5ForConditionalGeneration": {
        **{"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 1, "num_heads": 2, "vocab_size": 50},
        **{"decoder_start_token_id": 0, "eos_token_id": None},
    },
    "WhisperForConditionalGeneration": {
        **{"d_model": 16, "num_mel_bins": 4, "max_source_positions": 10, "vocab_size": 50},
        **{f"{part}_layers": 1 for part in ("encoder", "decoder")},
        **{f"{part}_attention_heads": 2 for part in ("encoder", "decoder")},
        **{f"{part}_ffn_dim": 16 for part in ("encoder", "decoder")},
        **{**TOKENS, "decoder_start_token_id": 1, "max_target_positions": 40, "init_std": 0.3},
    },
}


def build(name):
    kind = getattr(transformers, name)
    return kind(kind.config_class(**MODELS[name])).eval()


@pytest.mark.parametrize(
    ("name", "dim", "ends"),
    [
        ("BertModel", "seq", (1, 40)),
        ("RobertaForSequenceClassification", "seq", (1, 38)),
        ("ViTForImageClassification", "batch", (1, 4)),
        ("ResNetModel", "width", (1, 384)),
        ("Wav2Vec2ForCTC", "time", (200, 16000)),
        ("LlamaForCausalLM", "seq", (1, 40)),
        ("WhisperForConditionalGeneration", "decoder_seq", (1, 40)),
    ],
)
def test_the_config_gives_the_inputs_and_their_ranges(ort, name, dim, ends):
    outcome = ort(build(name), opset=17, examples=8)
    assert outcome.status == "passed", outcome.message
    assert outcome.covered.ranges[dim] == ends
    assert "no input for" not in str(outcome.caveats)


def test_an_input_that_the_config_does_not_tell_is_named(ort):
    model = transformers.LayoutLMModel(transformers.LayoutLMConfig(**TEXT))
    assert "no input for bbox" in ort(model, opset=17, examples=2).caveats[0]
    model = transformers.BertForMultipleChoice(transformers.BertConfig(**TEXT))
    with pytest.raises(UsageError, match="If it takes others, declare them"):
        ort(model, opset=17)


def test_a_fault_in_the_last_row_of_a_table_is_within_reach(ort):
    model = build("BertModel")

    def clamp(_, args):
        return args[0].clamp(max=48) if exporting() else args[0]

    model.embeddings.word_embeddings.register_forward_pre_hook(clamp)
    assert ort(model, {"diagnosis": False}, opset=17, examples=8).stage == "values"


@pytest.mark.parametrize("name", ["LlamaForCausalLM", "WhisperForConditionalGeneration"])
def test_generation_gives_the_same_tokens_and_hands_its_graphs_over(check, tmp_path, name):
    result = check(
        build(name), {"keep": tmp_path / "kept"}, opset=17, steps=8, repairs="auto", examples=3
    )
    assert result.ok
    for outcome in result.targets.values():
        assert (outcome.tokens.same, outcome.tokens.steps) == (True, 8)
    manifests = [json.loads(path.read_text()) for path in tmp_path.glob("kept/*/*/manifest.json")]
    assert len(manifests) == (2 if "Whisper" in name else 1)
    assert any(each.get("carry", {}).get("past_key_values.0.key") for each in manifests)


@pytest.mark.parametrize(
    "name", ["GPT2LMHeadModel", "MistralForCausalLM", "T5ForConditionalGeneration"]
)
def test_the_graphs_alone_generate_what_the_model_does(check, name):
    model = build(name)
    result = check(model, opset=17, steps=10, examples=3, targets="onnxruntime")
    assert result.ok
    ids, mask = torch.randint(2, 50, (2, 5)), torch.tensor([[1, 1, 1, 1, 1], [0, 0, 1, 1, 1]])
    wanted = model.generate(ids, attention_mask=mask, max_new_tokens=10, do_sample=False)[:, -10:]

    def run(part, feeds):
        session = onnxruntime.InferenceSession(result.artifacts[part])
        outputs = session.run(None, {each.name: feeds[each.name] for each in session.get_inputs()})
        return dict(zip((each.name for each in session.get_outputs()), outputs, strict=True))

    feeds, tokens = {"input_ids": ids.numpy(), "attention_mask": mask.numpy()}, []
    if model.config.is_encoder_decoder:
        feeds |= run("encoder-onnx", feeds) | {"input_ids": np.zeros((2, 1), np.int64)}
    for each in onnxruntime.InferenceSession(result.artifacts["onnx"]).get_inputs():
        if each.name.startswith("past"):
            feeds[each.name] = np.zeros((2, each.shape[1], 0, each.shape[3]), np.float32)
    for _ in range(10):
        places = np.maximum(feeds["attention_mask"].cumsum(1) - 1, 0)
        outputs = run("onnx", feeds | {"position_ids": places[:, -feeds["input_ids"].shape[1] :]})
        tokens.append(outputs.pop("logits").argmax(1))
        feeds |= {name.replace("present", "past_key_values"): it for name, it in outputs.items()}
        feeds["input_ids"] = tokens[-1][:, None]
        if not model.config.is_encoder_decoder:
            feeds["attention_mask"] = np.pad(feeds["attention_mask"], [(0, 0), (0, 1)], "edge")
    assert np.stack(tokens, 1).tolist() == wanted.tolist()


def with_positions(change):
    """A Llama whose export rotates its keys by other positions."""

    def hook(_, args, kwargs):
        if exporting():
            kwargs["position_ids"] = change(kwargs["position_ids"])
        return args, kwargs

    model = build("LlamaForCausalLM")
    model.model.rotary_emb.register_forward_pre_hook(hook, with_kwargs=True)
    return model


def test_a_fault_in_the_cache_s_positions_is_named_with_its_step(ort):
    model = with_positions(lambda places: places.clamp(max=11))
    outcome = ort(model, opset=17, steps=20, dims={"seq": (1, 1)}, examples=3)
    assert outcome.sizes == {"batch": 1, "seq": 1, "steps": 13}
    assert "output logits at step 13" in outcome.cause
    assert outcome.tool == "exporter"
    assert outcome.tokens.step >= 13


def test_prompts_are_padded_on_the_left(ort):
    model = build("GPT2LMHeadModel")

    def ignoring(_, args, kwargs):
        if exporting():
            kwargs["attention_mask"] = kwargs["attention_mask"].clamp(min=1)
        return args, kwargs

    model.register_forward_pre_hook(ignoring, with_kwargs=True)
    assert ort(model, {"diagnosis": False}, opset=17, steps=2, examples=4).stage == "values"


def test_other_tokens_under_a_criterion_are_told_and_do_not_fail(ort):
    model = build("LlamaForCausalLM")
    model.lm_head.register_forward_hook(lambda *seen: seen[2].roll(1, -1) if exporting() else None)
    outcome = ort(model, opset=17, steps=4, examples=2, compare=lambda want, got: True)
    assert outcome.status == "passed"
    assert (outcome.tokens.same, outcome.tokens.step) == (False, 1)


@pytest.mark.parametrize("steps", [None, 2])
def test_a_model_in_bfloat16_is_checked_as_a_float32_copy(ort, steps):
    model = build("LlamaForCausalLM").bfloat16()
    assert "a float32 copy" in ort(model, opset=17, steps=steps, examples=2).caveats[0]
    assert model.dtype is torch.bfloat16


def test_more_steps_than_positions_are_refused(ort):
    with pytest.raises(UsageError, match="40 positions"):
        ort(build("GPT2LMHeadModel"), steps=41)
