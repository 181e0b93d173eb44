"""This checkout against release 0.2.0, in turns, on the same tests and the same frameworks."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

from benchmarks.speed.timing import PYTEST, in_turns, seconds

RELEASE = "808015e"
ROOT = Path(__file__).parents[2]
SPEED = "benchmarks/speed"


def release(folder: Path) -> None:
    before, suite = folder / "before", folder / "suite"
    for place, part in ((before, "pytest_convert"), (suite, "models_zoo")):
        archive = folder / f"{part}.tar"
        subprocess.run(["git", "archive", "-o", archive, RELEASE, part], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, place)
    shutil.copytree(ROOT / SPEED, suite / SPEED)

    def compare(title: str, arguments: list[str], is_rerun: bool = False) -> None:
        commands = {}
        for name, code in (("0.2.0", before), ("now", ROOT)):
            cache = folder / f"cache-{name}" if is_rerun else "off"
            inside = ["env", f"--chdir={suite}", f"PYTHONPATH={code}"]
            commands[name] = [*inside, *PYTEST, *arguments, f"--convert-cache={cache}"]
            if is_rerun:
                seconds(commands[name])
        then, now = in_turns(commands).values()
        print(f"{title:24}{then:6.1f} s, now {now:6.1f} s: {then / now:.2f}x", flush=True)

    compare("0.2.0's zoo, rerun", ["models_zoo", "--opsets=9,11"], is_rerun=True)
    compare("ten small cells, rerun", [f"{SPEED}/suite.py", "--convert-examples=25"], is_rerun=True)
    for name in ("minilm", "resnet", "smollm2"):
        compare(name, [f"{SPEED}/real.py::test_{name}"])
