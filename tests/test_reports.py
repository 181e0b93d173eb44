"""Each report, with names that would break it if they did not stay text."""

import copy
import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from pytest_convert.cli import main
from tests.conftest import ORT

pytestmark = pytest.mark.usefixtures("warm_workers")
NAMES = ["<script>document.title='ran'</script>", "a|b", "::error::", "line\n::error::two"]
PROBE = """<script>addEventListener("load", () => {
  const count = (selector) => [...document.querySelectorAll(selector)]
    .filter((element) => element.checkVisibility()).length;
  const found = {
    title: document.title, paper: getComputedStyle(document.body).backgroundColor,
    rows: count("tbody tr"), text: document.querySelector("tbody").innerText,
    crosses: count(".crosses"), wide: document.documentElement.scrollWidth > innerWidth,
    tallest: Math.max(...[...document.querySelectorAll("tbody tr")].map((r) => r.offsetHeight)),
    fetched: performance.getEntriesByType("resource").length,
  };
  document.querySelector("a.passed").click();
  found.opened = count("details.fine[open]");
  document.querySelector("#only").click();
  found.filtered = count("tbody tr");
  document.body.textContent = "FOUND" + JSON.stringify(found) + "END";
})</script>"""


@pytest.fixture
def reported(project, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.path))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project.path / "summary.md"))
    project.write(f"""
        def test_good(convert_roundtrip): convert_roundtrip(Good(), **X)
        @pytest.mark.parametrize("i", range(4))
        def test_bad(convert_roundtrip, i): convert_roundtrip(Frozen(), name={NAMES!r}[i], **X)
    """)
    project.result = project.run(ORT, "--convert-html=page.html", "--junitxml=junit.xml")
    return project


def test_junit_github_and_markdown(reported):
    properties = {
        p.get("name"): p.get("value") for p in ElementTree.parse("junit.xml").iter("property")
    }
    assert properties["convert.onnxruntime.status"] == "passed"
    assert properties["convert.a|b.onnxruntime.sizes"] == "batch=1"

    commands = [line for line in reported.result.outlines if line.lstrip().startswith("::")]
    assert len(commands) == 4
    assert all(
        re.match(r"::error file=test_it\.py,line=19,title=[^:,]+::ONNX", c) for c in commands
    )

    summary = (reported.path / "summary.md").read_text()
    rows = [line for line in summary.splitlines() if line.startswith("|")]
    assert [row.replace(r"\|", "").count("|") for row in rows] == [3] * 7
    assert "<" not in summary
    assert all(name in html.unescape(summary).replace("\\", "") for name in NAMES[:3])


def test_legs_merge_and_a_missing_or_failed_one_fails_the_check(reported, capsys):
    shutil.copy("report.json", "pinned.json")
    reported.run(ORT, "-k", "good", "--opsets=9")
    capsys.readouterr()
    assert main(["report", "pinned.json", "report.json"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "| test | pinned opset 15 onnxruntime | report opset 9 onnxruntime |"
    assert "| test_good | pass | pass |" in lines
    checks = [["report.json"], ["pinned.json", "report.json"], ["report.json", "absent.json"]]
    assert [main(["report", "--check", *legs]) for legs in checks] == [0, 1, 2]


def look(page, dark):
    probed = page.with_name("probed.html")
    probed.write_text(page.read_text() + PROBE)
    flags = [
        "headless",
        "disable-gpu",
        "no-first-run",
        "disable-background-networking",
        "disable-quic",
    ]
    flags += [
        "disable-component-update",
        "disable-sync",
        f"user-data-dir={page.parent / 'profile'}",
    ]
    flags += [f"blink-settings=preferredColorScheme={0 if dark else 1}", "dump-dom"]
    flags += ["no-sandbox"] * (os.geteuid() == 0)
    command = [shutil.which("chromium"), *(f"--{flag}" for flag in flags), probed.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("FOUND({.*})END", shown)[1]))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_in_a_browser(reported):
    large = copy.deepcopy(reported.report)
    large["cells"] = [
        {**c, "id": f"{n}{c['id']}", "opset": 7 + n % 14}
        for n in range(100)
        for c in large["cells"]
    ]
    (reported.path / "large.json").write_text(json.dumps(large))
    assert main(["report", "large.json", "-o", "large.html"]) == 0

    for name, times in (("page.html", 1), ("large.html", 100)):
        for dark, paper in ((False, "rgb(255, 255, 255)"), (True, "rgb(18, 22, 27)")):
            found = look(reported.path / name, dark)
            assert all(name in found["text"] for name in NAMES[:3])
            assert (found["title"], found["paper"]) == ("Conversions", paper)
            assert (found["rows"], found["filtered"]) == (5 * times, 4 * times)
            assert found["tallest"] < 120
            assert found["crosses"] >= 4 * times
            assert (found["opened"], found["fetched"], found["wide"]) == (1, 0, False)
