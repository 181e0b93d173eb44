"""ONNX's operator tests, with their operands as constants and as inputs, and at dynamic sizes.

Rows go through the converter in batches, so a test is a share of the table, and names each row of
it that fails. A known failure is a row too, and must still fail in the same way.

Each case takes one of the forms, by its name. With ALL_FORMS=1, as in `make direct`, it takes all.
"""

import os
import re
import zlib

import pytest

from tests.direct import kit, operators

SHARES = 8
RANDOM = "it draws other random numbers than numpy"
KNOWN = [
    # The names, the forms, the verdict, and why.
    ("image_decoder_.*", kit.FORMS, "refused", "Paddle Inference decodes no images"),
    ("dequantizepacked_.*", kit.FORMS, "refused", "the op has no function yet"),
    ("scatter(nd|_elements)_mean.*", kit.FORMS, "refused", "that reduction has no function yet"),
    ("bitcast_.*float.*", kit.FORMS, "refused", "Paddle Inference cannot read a float's bits"),
    ("gemm_linear_empty_batch_.*", ["dynamic"], "refused", "oneDNN throws on an empty batch"),
    ("bernoulli.*", kit.FORMS, "wrong", RANDOM),
    ("training_dropout(_default)?(_mask)?", kit.FORMS, "wrong", RANDOM),
    (
        "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
        kit.FORMS,
        "wrong",
        "it counts places beyond the padding, where ONNX Runtime and PyTorch do not",
    ),
]


def expected(case, form):
    for names, forms, verdict, _ in KNOWN:
        if form in forms and re.fullmatch(names, case.name):
            return verdict
    return "passed"


def forms_of(case):
    if os.environ.get("ALL_FORMS") or any(re.fullmatch(row[0], case.name) for row in KNOWN):
        return kit.FORMS
    return [kit.FORMS[zlib.crc32(case.name.encode()) % len(kit.FORMS)]]


@pytest.mark.parametrize("share", range(SHARES))
def test_the_table(shared_toolchain, tmp_path, share):
    rows = [(case, form) for case in operators.cases().values() for form in forms_of(case)]
    refused = [row for row in rows if expected(*row) == "refused"]
    others = [row for row in rows if expected(*row) != "refused"]
    batches = [*kit.batches(others, 32), *([row] for row in refused)]
    surprises = []
    for index, batch in enumerate(batches[share::SHARES]):
        found = kit.verdicts(shared_toolchain, tmp_path / str(index), batch)
        for (case, form), (verdict, why) in zip(batch, found, strict=True):
            if verdict != expected(case, form):
                surprises.append(f"{case.name} with {form} is {verdict}: {why}")
    assert surprises == []


@pytest.mark.parametrize("names", [row[0] for row in KNOWN])
def test_a_known_failure_is_in_the_table(names):
    assert any(re.fullmatch(names, name) for name in operators.cases())
