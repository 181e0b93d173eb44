"""The cells as a user writes them."""

from benchmarks.speed.ways.models import COUNT, IS_LARGE, VOCABULARY, Streamer, encoder
from pytest_convert import Cosine, Input

TEXT = {
    "inputs": {"ids": Input(("batch", "seq"), "int64", 0, VOCABULARY - 1)},
    "dims": {"batch": (1, 4), "seq": (1, 64)},
    "examples": COUNT,
}


def test_plain(convert_roundtrip):
    convert_roundtrip(encoder(), **TEXT)


def test_int8(convert_roundtrip):
    from onnxruntime.quantization import quantize_dynamic

    def quantize(source, destination):
        quantize_dynamic(source, destination, op_types_to_quantize=["MatMul"], reduce_range=True)

    convert_roundtrip(encoder(), transform=quantize, compare=Cosine(0.5), **TEXT)


def test_steps(convert_roundtrip):
    if IS_LARGE:
        import transformers

        model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
        convert_roundtrip(model, steps=COUNT)
    else:
        inputs = {"frame": ("batch", 40), "h0": ("batch", 128)}
        given = {"output_names": ["level", "hn"], "carry": {"h0": "hn"}, "steps": COUNT}
        convert_roundtrip(Streamer(), inputs=inputs, **given)
