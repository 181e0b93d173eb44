"""Whether the zoo gives the same verdicts run after run, with fresh seeds.

python -m benchmarks.steady RUNS [pytest arguments]
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

verdicts = set()
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "report.json")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "models_zoo",
        "--opsets=9,11",
        "-n2",
        "--dist=worksteal",
    ]
    for run in range(int(sys.argv[1])):
        done = subprocess.run(
            [*command, f"--convert-json={path}", *sys.argv[2:]], capture_output=True, text=True
        )
        report = json.loads(path.read_text())
        outcomes = [(c["id"], t, o) for c in report["cells"] for t, o in c["targets"].items()]
        verdicts.add(tuple((cell, target, o["status"], o["stage"]) for cell, target, o in outcomes))
        closest = max(o["tolerance_used"] or 0 for *_, o in outcomes)
        print(
            f"run {run + 1}, seed {report['seed']}, closest {closest:.0%}:",
            f"{done.stdout.splitlines()[-1]}",
        )
        if done.returncode or len(verdicts) > 1:
            sys.exit(done.stdout)
print("Every run gave the same verdicts.")
