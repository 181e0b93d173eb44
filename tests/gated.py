"""What this repository's upgrade gate runs: the zoo and the corpus, with no failure marked.

The baselines in .github/baselines know which cells fail. Run it with `make leg-pinned`.
"""

import pytest

from tests.cases import CASES


@pytest.mark.convert_opsets(9, 11)
def test_zoo(convert_roundtrip, zoo_model):
    convert_roundtrip(zoo_model)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.convert_opsets(c.opset)) for n, c in CASES.items()]
)
def test_corpus(convert_roundtrip, name):
    convert_roundtrip(CASES[name].build(), **CASES[name].arguments)
