"""The manual's recipes, run as they are printed."""

import re
import shlex

import pytest
import transformers

from pytest_convert.cli import main
from tests.manual import blocks
from tests.test_transformers import build


@pytest.mark.parametrize("page", ["docs/scripts.md", "docs/precision.md", "docs/steps.md"])
def test_a_page_s_recipes_pass(project, monkeypatch, page):
    """A tiny model stands in for the pretrained one, which `make shipping` checks."""
    tiny = build("LlamaForCausalLM")
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", lambda *_, **__: tiny)
    tests = []
    for block in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (project.path / named[1]).write_text(block)
        else:
            tests.append(block)
    (project.path / "test_page.py").write_text("\n\n".join(tests))
    project.run("--convert-examples=3").assert_outcomes(passed=len(tests))
    for line in "".join(blocks(page, "sh")).splitlines():
        assert main(shlex.split(line)[1:]) == 0
