"""Runs model.onnx in ONNX Runtime for Java, for reproduce.py.

Set CLASSPATH to try another jar than the one that case.json names.
"""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

HERE = Path(__file__).resolve().parent


def run(case: Any, feeds: Any, ran: Any, cannot_tell: Any) -> Any:
    jvm, wire = (SimpleNamespace(**runpy.run_path(str(HERE / f))) for f in ("jvm.py", "wire.py"))
    class_path = jvm.absolute([os.environ.get("CLASSPATH") or case["class_path"]], Path())
    with tempfile.TemporaryDirectory() as folder:
        try:
            worker = jvm.build(class_path, Path(folder))
        except jvm.NoJdk as error:
            cannot_tell(f"this script {error}. Install one and point JAVA_HOME at it")
        except jvm.NoJar as error:
            cannot_tell(f"this script {error}. Name the jar in CLASSPATH")
        print("With", ", ".join(f"{name} {version}" for name, version in worker.versions.items()))
        with subprocess.Popen(
            worker.command,
            cwd=folder,
            env=os.environ | jvm.ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as process:
            return _outputs(wire, process, case, feeds)


def _outputs(wire: Any, process: Any, case: Any, feeds: Any) -> Any:
    channel = wire.Streams(process.stdout, process.stdin)

    def call(function: str, arrays: Any = (), **arguments: Any) -> Any:
        try:
            wire.send(channel, {"function": function, "arguments": arguments}, arrays)
            reply, outputs = wire.receive(channel)
        except (EOFError, OSError):
            sys.exit(f"FAULT: the JVM ended with status {process.wait()} in `{function}`")
        if "errors" in reply:
            sys.exit(f"FAULT: {': '.join(reply['errors'][0])}")
        return reply["value"], outputs

    loaded, _ = call("load", path=str(HERE / "model.onnx"), device="cpu", settings=case["settings"])
    names = loaded["inputs"]
    _, outputs = call("run", [feeds[name] for name in names], names=names)
    call("unload")
    by_name = dict(zip(loaded["outputs"], outputs, strict=True))
    return [by_name[name] for name in case["outputs"]]
