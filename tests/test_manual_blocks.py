"""Every code block of the manual, run as it is printed.

A page's blocks run in order, in one empty project. A block whose first line is a comment with a
file's name is written to that file. Python that defines tests goes to pytest, and other Python runs
as a script. Each command of an `sh` block must succeed. The walkthrough also has `diff` blocks,
which edit a file, and `console` blocks, whose output must match.

Commands that need the network, or that take minutes, are checked as far as they can be without it.
"""

import argparse
import itertools
import linecache
import os
import re
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import torch
import transformers
from packaging.requirements import Requirement

from models_zoo.carn import CarnM
from pytest_convert.backends import registry
from pytest_convert.cli import main, upgrade
from tests.conftest import ORT
from tests.manual import PAGES, ROOT, block, blocks, prose
from tests.test_transformers import build

WALKTHROUGH = "docs/walkthrough.md"
INSTALL = block("README.md", "pip install")
EXCERPTS = [block("README.md", "def test_encoder"), block("README.md", "The fault is in")]
UPGRADES = blocks("docs/gate.md", "pytest-convert try")
NOT_RUN = [INSTALL, *EXCERPTS, *UPGRADES]


def export(model, **inputs):
    """Writes model.onnx. Each input is given as its example and its dynamic axes."""
    torch.onnx.export(
        model,
        tuple(example for example, _ in inputs.values()),
        "model.onnx",
        input_names=list(inputs),
        dynamic_axes={name: dict(enumerate(axes)) for name, (_, axes) in inputs.items()},
        opset_version=15,
        dynamo=False,
    )


class MaskedEmbedding(torch.nn.Embedding):
    def forward(self, input_ids, attention_mask):
        return super().forward(input_ids) * attention_mask[..., None]


def a_file_of_text(request):
    ones = torch.ones(2, 3, dtype=torch.int64), ["batch", "seq"]
    export(MaskedEmbedding(30522, 2), input_ids=ones, attention_mask=ones)


def a_file_of_80_features(request):
    export(torch.nn.Linear(80, 4), x=(torch.randn(2, 80), ["batch"]))


def an_export_script(request):
    Path("export.py").write_text(block("docs/scripts.md", "# export.py").text)


def a_suite_with_a_failure(request):
    test = "def test_it(convert_roundtrip): convert_roundtrip(Frozen(), **X)"
    request.getfixturevalue("project").write(test)


def a_checkpoint(request):
    torch.save(CarnM().state_dict(), "carn_m.pth")


def a_tiny_language_model(request):
    """It stands in for the pretrained one, which `make shipping` checks."""
    tiny = build("LlamaForCausalLM")
    request.getfixturevalue("monkeypatch").setattr(
        transformers.AutoModelForCausalLM, "from_pretrained", lambda *_, **__: tiny
    )


def a_stand_in_gpu(request):
    Path("gpu.json").write_text("{}")
    patch = request.getfixturevalue("monkeypatch")
    patch.setenv("PYTHONPATH", str(ROOT / "tests/fake_gpu"), os.pathsep)
    patch.setenv("FAKE_GPU", str(Path("gpu.json").absolute()))
    patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def nothing(request):
    pass


RUN = {
    "README.md": (an_export_script, [ORT]),
    "docs/converter.md": (a_file_of_80_features, []),
    "docs/cuda.md": (a_stand_in_gpu, [ORT, "--convert-device=cuda"]),
    "docs/gate.md": (a_suite_with_a_failure, [ORT]),
    "docs/precision.md": (nothing, []),
    "docs/reference.md": (nothing, [ORT]),
    "docs/repairs.md": (a_file_of_text, []),
    "docs/routes.md": (a_file_of_80_features, []),
    "docs/scripts.md": (nothing, [ORT]),
    "docs/steps.md": (a_tiny_language_model, []),
    "docs/zoo.md": (a_checkpoint, [ORT]),
}
"""For each page, what it takes for granted, and the options that it is run with."""
FEW = ["--convert-examples=3", "--convert-seed=0"]


def runnable(page):
    return [
        each
        for each in blocks(page)
        if each not in NOT_RUN and (each.file or each.language in ("python", "sh"))
    ]


def commands(block):
    lines = block.text.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True) for line in lines]


def run_tests(project, modules, options):
    files = {f"test_line_{each.line}.py": each.text for each in modules}
    for name, text in files.items():
        Path(name).write_text(text)
    count = sum(len(re.findall(r"^def test_", text, re.MULTILINE)) for text in files.values())
    project.run(*files, *options).assert_outcomes(passed=count)


def run_command(project, words, options):
    program, verb, *rest = words
    if program == "pytest":
        assert project.run(verb, *rest, *options).ret == 0
        return
    assert program == "pytest-convert"
    assert main([verb, *(option.replace("--convert-", "--") for option in options), *rest]) == 0


def run_script(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_block(project, block, options):
    if block.file:
        Path(block.file).write_text(block.text)
    elif block.language == "python":
        run_script("-c", block.text)
    else:
        for words in commands(block):
            run_command(project, words, options)


def edit(diff):
    _, name, _, *lines = diff.text.splitlines(keepends=True)
    before = "".join(line[1:] for line in lines if not line.startswith("+"))
    after = "".join(line[1:] for line in lines if not line.startswith("-"))
    path = Path(name.split()[1])
    assert before in path.read_text()
    path.write_text(path.read_text().replace(before, after))
    linecache.clearcache()


def steady(output):
    """The output, less what depends on the machine: versions, times and floats' last digits."""
    output = re.sub(r"(?m)^(convert: seed \d+;).*", r"\1 VERSIONS", output)
    output = re.sub(r" in \d+\.\d+s.*", " in TIME", output)
    output = re.sub(r"used \d+% of", "used SHARE of", output)
    output = re.sub(r"\d+\.\d+(e-\d+)?", lambda number: f"{float(number[0]):.2g}", output)
    return [line.rstrip() for line in output.strip().splitlines()]


def test_the_walkthrough_prints_what_its_page_shows(project, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    statuses = []
    for step in blocks(WALKTHROUGH):
        if step.file:
            Path(step.file).write_text(step.text)
            continue
        if step.language == "diff":
            edit(step)
            continue
        command, _, shown = step.text.partition("\n")
        _, program, *arguments = shlex.split(command)
        if program == "python":
            printed = run_script(*arguments)
        else:
            assert program == "pytest"
            run = project.pytester.runpytest_inprocess(*arguments)
            statuses.append(run.ret)
            printed = run.stdout.str().replace(str(project.path), "/path/to/project")
        assert steady(printed) == steady(shown), step
    assert statuses == [1, 0, 0, 0, 1]


@pytest.mark.parametrize("excerpt", EXCERPTS, ids=repr)
def test_the_readme_s_example_is_the_walkthrough_s(excerpt):
    walkthrough = "".join(step.text for step in blocks(WALKTHROUGH))
    assert [line for line in excerpt.text.splitlines() if f"{line}\n" not in walkthrough] == []


def test_the_readme_installs_an_extra_that_has_the_default_targets():
    *pip, wanted = commands(INSTALL)[0]
    assert pip == ["pip", "install"]
    extra = {"extra": re.fullmatch(r"\.\[(\w+)\]", wanted)[1]}
    needs = map(Requirement, metadata.requires("pytest-convert"))
    names = {need.name for need in needs if need.marker and need.marker.evaluate(extra)}
    assert names >= {"onnxruntime", "paddlepaddle", "x2paddle"}


def test_the_readme_s_first_run_is_that_of_make_zoo():
    """`make test` runs the zoo at those opsets too."""
    _, words = commands(INSTALL)
    recipe = subprocess.check_output(["make", "--dry-run", "zoo", "ARGS="], cwd=ROOT, text=True)
    assert f".venv/bin/{shlex.join(words)}" in [line.strip() for line in recipe.splitlines()]


@pytest.mark.parametrize(
    "words", [words for each in UPGRADES for words in commands(each)], ids=shlex.join
)
def test_a_command_that_installs_releases_names_a_package_of_a_target(words):
    """test_upgrade.py and test_latency.py run these commands on a made-up package."""
    parser = argparse.ArgumentParser()
    upgrade.register(parser.add_subparsers())
    given = parser.parse_args(list(itertools.takewhile(lambda word: word != "--", words[1:])))
    (requirement,) = vars(given).get("requirements") or [given.package]
    targets = registry.built_in().values()
    assert requirement.name in {name for target in targets for name in target.package_names()}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("page", RUN)
def test_a_page_s_blocks_run(project, request, page):
    prepare, options = RUN[page]
    prepare(request)
    assert runnable(page)
    for are_tests, group in itertools.groupby(runnable(page), lambda each: each.is_test_module):
        if are_tests:
            run_tests(project, group, [*FEW, *options])
        else:
            for each in group:
                run_block(project, each, [*FEW, *options])


def is_used(file):
    """Whether pytest finds it, or another block of its page names it."""
    if file.file == "pytest.ini" or file.file.startswith("test_"):
        return True
    return any(each != file for each in blocks(file.page, Path(file.file).stem))


@pytest.mark.parametrize("page", PAGES)
def test_every_block_is_under_test(page):
    covered = list(NOT_RUN)
    if page == WALKTHROUGH:
        covered += blocks(page)
    if page in RUN:
        covered += runnable(page)
    assert [each for each in blocks(page) if each not in covered] == []
    assert [each for each in blocks(page) if each.file and not is_used(each)] == []
    assert not re.search("```|~~~", prose(page)), "a block is not closed"
