"""Whatever its attributes, shapes, types and values, a node gives what ONNX says.

`python -m benchmarks.direct families` draws many more.
"""

import onnx
import pytest

from tests.direct import drawing, kit
from tests.direct.families import FAMILIES

SEEDS = range(18)
ONCE_WRONG = {
    "binary": [122, 126],
    "convolutions": [82, 85, 181],
    "empty_tensors": [41, 50],
    "networks": [3, 18, 26, 35, 77, 105, 108, 149, 188, 379],
    "products": [19, 25, 47, 1138],
    "recurrences": [32, 38],
    "reductions": [1099],
    "shapes": [20, 36],
    "slices": [115, 155],
}
"""Seeds that meet a fault of Paddle's which the converter works round."""


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family(shared_toolchain, tmp_path, name):
    rows = drawing.rows(FAMILIES[name], dict.fromkeys([*SEEDS, *ONCE_WRONG.get(name, ())]))
    assert len(rows) >= len(SEEDS) * 0.8
    faults = []
    for index, batch in enumerate(kit.batches(rows, 32)):
        folder, settings = tmp_path / str(index), kit.WITH_AND_WITHOUT_ONEDNN
        found = kit.verdicts(shared_toolchain, folder, batch, settings=settings)
        for (case, form), (_, why) in zip(batch, found, strict=True):
            if why:
                faults.append(f"{case.name}, {form}: {why}\n{onnx.printer.to_text(case.model)}")
    assert faults == []
