"""A Markdown table that the user has edited is not replaced."""

from pathlib import Path

import pytest

from pytest_convert.cli import main

pytestmark = pytest.mark.usefixtures("warm_workers")
COMMAND = ["report", "report.json", "-o", "table.md"]
UNMARKED = r"""| test | a opset 15 cpu paddle | b file cuda onnxruntime |
| --- | --- | --- |
| test_p\[a\|b\] (head) | pass +1 | **FAIL values** |
| test_q | xfail convert |  |

- +1 repaired with gelu, lstm-lengths
- a: seed 1; python 3.11.7, torch 2.13.0+cpu
- b: seed 2; python 3.11.7
  - Versions changed: none
  - new: 9 outcomes
  - No regressions in 2 cells compared.
"""


def edits(table):
    for old in ("| pass", "onnxruntime", "python 3", "\n\n"):
        yield table.replace(old, f"{old} (ask Bob, flaky)", 1)
    yield table + "  - ask Bob\n"


@pytest.fixture
def table(project):
    project.write("def test_good(convert_roundtrip): convert_roundtrip(Good(), **X)")
    project.run("--convert-targets=onnxruntime")
    assert main(COMMAND) == 0
    return Path("table.md")


def test_only_an_untouched_table_is_replaced(table):
    ours = table.read_text()
    renamed = ours.replace("test_good", "test_good (ask Bob)")
    for edited in (*edits(ours), *edits(UNMARKED), renamed):
        table.write_text(edited)
        assert main(COMMAND) == 2
        assert table.read_text() == edited
    for untouched in (UNMARKED, ours, ours.replace("\n", "\r\n")):
        table.write_bytes(untouched.encode())
        assert main(COMMAND) == 0
        assert table.read_bytes() == ours.encode()
