"""The manual's links, names and tables, against the code."""

import contextlib
import dataclasses
import inspect
import io
import json
import re
from importlib import metadata

import pytest

import pytest_convert
from pytest_convert import ConvertOnnx, ConvertRoundtrip, Outcome, Stage, Unordered
from pytest_convert.backends import registry
from pytest_convert.cli import main
from pytest_convert.compare.tolerance import LIMITS
from pytest_convert.core import options
from pytest_convert.core.changes import ChangeKind
from pytest_convert.core.config import DEFAULT_TARGETS, Config
from pytest_convert.engine import message
from pytest_convert.engine.gate import baseline
from pytest_convert.engine.gate.extent import Extent
from pytest_convert.plugin import flags
from pytest_convert.reports.document import Report
from pytest_convert.spec.zoo import discover
from pytest_convert.targets import Target
from tests import zoo_routes
from tests.engine import Lambda
from tests.manual import PAGES, ROOT, names, prose, quoted, read, section, table

REFERENCE = "docs/reference.md"
ZOO = discover(["models_zoo"])


def fields(kind):
    return {field.name for field in dataclasses.fields(kind)}


def parameters(function):
    listed = inspect.signature(function).parameters.values()
    return {each.name for each in listed if each.kind is not each.VAR_KEYWORD} - {"self"}


def help_of(*command):
    with contextlib.redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit):
        main([*command, "--help"])
    return printed.getvalue()


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    name, _, anchor = link.partition("#")
    path = ROOT / page
    if name:
        path = path.parent / name
    if anchor:
        return path.is_file() and anchor in anchors(path)
    return path.exists()


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(page, link)] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[\w+\]\((.*?)\)", section("README.md", "Docs"), re.MULTILINE)
    assert sorted(listed) == PAGES[1:]


def test_the_readme_s_figures_are_among_the_measurements():
    def numbers(text):
        return set(re.findall(r"\b\d[\d,.]*\d\b", text))

    assert numbers(section("README.md", "Figures")) <= numbers(read("docs/measurements.md"))


def mentioned(pattern):
    return {name for page in PAGES for name in re.findall(pattern, read(page))}


def test_each_option_that_is_mentioned_exists():
    assert mentioned(r"--convert-([a-z-]+)") == {option.name for option in flags.EVERY_OPTION}


def test_each_make_target_that_is_mentioned_exists():
    rules = re.findall(r"^([\w./ -]+):(?!=)", read("Makefile"), re.MULTILINE)
    assert mentioned(r"`make ([\w./-]+)") <= set(" ".join(rules).split())


def test_each_extra_that_is_mentioned_exists():
    extras = metadata.metadata("pytest-convert").get_all("Provides-Extra")
    assert mentioned(r"`(\w+)` extra") <= set(extras)


def test_each_path_that_is_mentioned_exists():
    paths = mentioned(r"`((?:tests|\.github)/[\w./]+)`")
    paths |= {f"pytest_convert/{path}" for path in mentioned(r"`(backends/[\w./]+)`")}
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_table_of_options():
    rows = table(REFERENCE, "Options")
    spelled = {f"--convert-{option.name}" for option in flags.EVERY_OPTION}
    assert names(rows, "option") == {*spelled, "--opsets", "--device"}


@pytest.mark.parametrize(
    ("option", "default"),
    [
        ("--convert-opsets", options.DEFAULT_OPSET),
        ("--convert-targets", ",".join(DEFAULT_TARGETS)),
        ("--convert-max-input-mb", Config.memory >> 20),
        ("--convert-max-slowdown", options.DEFAULT_MAX_SLOWDOWN),
    ],
)
def test_an_option_s_default(option, default):
    (row,) = [row for row in table(REFERENCE, "Options") if option in quoted(row["option"])]
    assert row["default"] == f"`{default}`"


def test_the_table_of_commands():
    rows = table(REFERENCE, "The `pytest-convert` command")
    assert names(rows, "command") == set(re.findall(r"^ {4}(\w+)", help_of(), re.MULTILINE))


@pytest.mark.parametrize(
    ("command", "own"),
    [("run", {"--file", "--print-test"}), ("check", {"--print-test"}), ("convert", set())],
)
def test_the_table_of_the_commands_options(command, own):
    taken = set(re.findall(r"^  (--[\w-]+)", help_of(command), re.MULTILINE))
    assert names(table(REFERENCE, "Options of"), "option") == taken - own


def test_the_table_of_convert_roundtrip():
    rows = table(REFERENCE, "`convert_roundtrip")
    assert names(rows, "argument") == parameters(ConvertRoundtrip.__call__)


def test_the_table_of_convert_onnx():
    own = parameters(ConvertOnnx.__call__) - parameters(ConvertRoundtrip.__call__)
    assert names(table(REFERENCE, "`convert_onnx"), "argument") == own - {"path"}


def test_the_table_of_markers():
    declared = {line.partition("(")[0] for line in flags.MARKERS}
    assert names(table(REFERENCE, "Markers"), "marker") == declared


def test_the_stages():
    (row,) = [row for row in table(REFERENCE, "Terms") if row["term"] == "stage"]
    assert quoted(row["meaning"]) == list(Stage)


def test_the_table_of_targets():
    rows = table(REFERENCE, "Targets")
    listed = {row["target"].strip("`"): row["on by default"] == "yes" for row in rows}
    assert listed == {name: name in DEFAULT_TARGETS for name in registry.built_in()}


@pytest.mark.parametrize("target", ["onnxruntime", "onnxruntime-java", "openvino", "paddle"])
def test_the_table_of_settings(target):
    rows = [row for row in table(REFERENCE, "Settings") if target in quoted(row["target"])]
    settings = registry.built_in()[target].settings
    assert names(rows, "setting") == set(settings)
    listed = {word for row in rows for word in re.findall(r'`"(\w+)"`', row["values"])}
    assert listed == {word for kind in settings.values() if type(kind) is tuple for word in kind}


def test_the_table_of_criteria():
    exported = {name: getattr(pytest_convert, name) for name in pytest_convert.__all__}
    criteria = {name for name, kind in exported.items() if kind.__module__ == Unordered.__module__}
    assert names(table("docs/precision.md", "Criteria"), "criterion") == criteria


def test_the_table_of_unordered():
    assert names(table("docs/precision.md", "Detections"), "argument") == parameters(Unordered)


def test_the_table_of_a_failure_s_lines():
    source = inspect.getsource(message)
    labels = re.findall(r'(?:yield |yield from \(\(|index else )"([a-z ]+)",', source)
    rows = table("docs/failures.md", "Reading a failure")
    assert {label for row in rows for label in quoted(row["line"])} == set(labels)


def test_the_table_of_changes():
    rows = table("docs/gate.md", "Gating upgrades")
    listed = {row["change"]: row["fails the run"] == "yes" for row in rows}
    assert listed == {str(kind): kind.regression for kind in ChangeKind}


@pytest.mark.parametrize(
    ("page", "heading", "number", "keys"),
    [
        ("docs/gate.md", "The file", 0, {"format", *fields(baseline.Baseline)}),
        ("docs/gate.md", "The file", 1, fields(baseline.StoredResult)),
        ("docs/gate.md", "The file", 2, fields(Extent)),
        ("docs/reports.md", "JSON", 0, {"format", *fields(Report)}),
        ("docs/reports.md", "JSON", 1, fields(Outcome)),
    ],
)
def test_a_table_of_a_file_s_keys(page, heading, number, keys):
    assert names(table(page, heading, number), "key") == keys


def test_the_table_of_the_manifest(check):
    given = {"inputs": {"x": ("n", 2)}, "carry": {"x": "0"}, "steps": 2, "examples": 2}
    result = check(Lambda(lambda x: x.tanh()), targets="openvino", **given)
    manifest = json.loads((result.artifacts["openvino"] / "manifest.json").read_text())
    assert names(table("docs/repairs.md", "Handing over"), "key") == set(manifest)


def power(text):
    """The value of a power such as `2⁻⁹`, which may have a factor before it."""
    factor, base, exponent = re.fullmatch(r"(?:(\d)\D)?(\d+)⁻(.+)", text).groups(default="1")
    digits = exponent.translate(str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789"))
    return int(factor) * int(base) ** -int(digits)


@pytest.mark.parametrize("name", LIMITS)
def test_the_table_of_tolerances(name):
    rows = table("docs/tolerance.md", "Each element", 1)
    (row,) = [row for row in rows if row["computed in"].startswith(name)]
    assert power(row["floor"]) == LIMITS[name].floor * LIMITS[name].room
    assert power(row["cap"]) == pytest.approx(LIMITS[name].cap)


def by_model(rows, column):
    return {name: row for row in rows for name in quoted(row[column])}


def test_the_zoo_s_repairs():
    rows = by_model(table("docs/zoo.md", "The zoo"), "name")
    listed = {name: quoted(row["repairs"]) for name, row in rows.items()}
    assert listed == {name: list(each.arguments.get("repairs", ())) for name, each in ZOO.items()}


def test_which_of_the_zoo_fail_without_repairs():
    rows = by_model(table("docs/zoo.md", "The zoo"), "name")
    failing = {name for name, row in rows.items() if row["with X2Paddle alone"] != "passes"}
    assert failing == {name for name, model in ZOO.items() if model.stock_failures}


@pytest.mark.parametrize("name", ZOO)
def test_the_table_of_the_zoo_on_each_route(name):
    row = by_model(table("docs/routes.md", "The zoo on each route"), "model")[name]
    del row["model"]
    listed = {route.strip("`"): quoted(text)[0] for route, text in row.items() if text != "pass"}
    known = [where for _, where in zoo_routes.KNOWN.get(name, ())]
    assert listed == {each.get("target") or each["exporter"]: each["stage"] for each in known}


def test_the_table_of_layers_is_in_the_order_that_the_linter_holds():
    layers = re.search(r"^layers = \[(.*?)\]", read("pyproject.toml"), re.MULTILINE | re.DOTALL)[1]
    lowest_first = reversed(re.findall(r'"(.*)"', layers))
    height = {name: n for n, layer in enumerate(lowest_first) for name in layer.split(" | ")}
    rows = table("docs/extending.md", "Architecture")
    paths = [path for row in rows for path in quoted(row["in `pytest_convert/`"])]
    listed = [path.removesuffix("/").removesuffix(".py") for path in paths]
    assert set(listed) == set(height)
    assert listed == sorted(listed, key=height.get)


def test_the_table_of_a_target_s_members():
    members = {*dir(Target), *inspect.get_annotations(Target)}
    assert names(table("docs/extending.md", "A target"), "member") <= members
