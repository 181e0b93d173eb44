"""The zoo on every optional route, with each known failure strict. Run it with `make routes`."""

import pytest

LITE, DIRECT = {"target": "paddle-lite"}, {"target": "pytorch2paddle"}
OPENVINO = {"target": "openvino"}
GRU = [
    ("torch.export freezes the length in a reshape", {"exporter": "dynamo", "stage": "run"}),
]
PACKED = [
    ("OpenVINO ignores an LSTM's lengths at dynamic sizes", {**OPENVINO, "stage": "values"}),
    ("pytorch2paddle has no packed sequences", {**DIRECT, "stage": "convert"}),
    ("torch.export cannot trace a packed sequence", {"exporter": "dynamo", "stage": "export"}),
]
CARN = [("Paddle-Lite's values differ from Paddle Inference's", {**LITE, "stage": "values"})]
KNOWN = {
    "bigru": [
        *GRU,
        ("Paddle-Lite cannot reshape to a scalar", {**LITE, "stage": "run"}),
        ("pytorch2paddle freezes the state's batch", {**DIRECT, "stage": "run"}),
    ],
    "bigru_h0": [
        *GRU,
        ("Paddle-Lite leaves a GRU's last state unwritten", {**LITE, "stage": "values"}),
        ("pytorch2paddle ignores a GRU's state", {**DIRECT, "stage": "values"}),
    ],
    "streaming_gru": [
        ("Paddle-Lite leaves a GRU's last state unwritten", {**LITE, "stage": "values"}),
    ],
    "bilstm": [*PACKED, ("Paddle-Lite crashes on an LSTM with lengths", {**LITE, "stage": "run"})],
    "bilstm_unsorted": [*PACKED, ("Paddle-Lite has no scatter on x86", {**LITE, "stage": "load"})],
    **dict.fromkeys(["carn", "carn_x3", "carn_x4"], CARN),
}


@pytest.fixture
def model(zoo_model, request):
    for reason, where in KNOWN.get(zoo_model.name, ()):
        request.applymarker(pytest.mark.convert_xfail(reason, **where))
    return zoo_model


@pytest.mark.convert_opsets(11)
def test_targets(convert_roundtrip, model):
    convert_roundtrip(model, targets=["paddle-dygraph", "paddle-lite", "pytorch2paddle"])


@pytest.mark.convert_opsets(11)
def test_openvino(convert_roundtrip, model):
    convert_roundtrip(model, targets=["openvino"])


@pytest.mark.convert_opsets(11)
def test_java(convert_roundtrip, model):
    convert_roundtrip(model, targets=["onnxruntime-java"])


@pytest.mark.convert_opsets(11)
def test_onnxsim(convert_roundtrip, model):
    convert_roundtrip(model, simplify=True, targets=["onnxruntime", "paddle"])


@pytest.mark.convert_opsets(18)
def test_dynamo(convert_roundtrip, model):
    convert_roundtrip(model, repairs="auto", targets=["onnxruntime", "paddle"])
