"""Each newer way in, on a small model, on ten times its inputs, and on a pretrained one."""

from __future__ import annotations

from pathlib import Path

from benchmarks.speed.commands import CLI
from benchmarks.speed.timing import PYTEST, seconds

HERE = Path(__file__).parent
JAR = HERE.parents[2] / "build" / "onnxruntime-1.29.0.jar"
SIZES = (("small", 25), ("small", 250), ("large", 25))
"""A model, and its number of inputs or of steps."""


def ways(folder: Path) -> None:
    def test(name: str, *more: str, target: str = "onnxruntime") -> list[str]:
        given = [f"--convert-targets={target}", "--convert-cache=off", *more]
        return [*PYTEST, f"{HERE / 'suite.py'}::test_{name}", "--opsets=17", *given]

    print(f"{'':22}" + "".join(f"{size:>10} {count:<3}" for size, count in SIZES))
    script = [CLI, "run", str(HERE / "export.py"), "--targets=onnxruntime", "--seed=0"]
    rows = {
        "convert_roundtrip": test("plain"),
        "run": [
            *script,
            "--dim=batch=1:4",
            "--dim=seq=1:64",
            "--examples={count}",
            "--",
            str(folder),
        ],
        "compare, in int8": test("int8"),
        "steps": test("steps"),
        "OpenVINO": test("plain", target="openvino"),
        "Java": test("plain", f"--convert-java-classpath={JAR}", target="onnxruntime-java"),
        "four opsets": test("plain", "--opsets=14-17"),
        "four opsets, -n 2": test("plain", "--opsets=14-17", "-n2"),
    }
    for name, command in rows.items():
        print(f"{name:22}", end="")
        for size, count in SIZES:
            words = [word.replace("{count}", str(count)) for word in command]
            taken = seconds(words, SPEED_SIZE=size, SPEED_COUNT=str(count))
            print(f"{taken:12.1f} s", end="", flush=True)
        print()
