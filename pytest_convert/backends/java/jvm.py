"""Compiling OrtWorker.java, and the command that starts it.

This file needs only the standard library, since reproducers get a copy.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().with_name("OrtWorker.java")
ENVIRONMENT = {"LC_ALL": "C.UTF-8", "ORT_DISABLE_TELEMETRY": "1"}
"""A JVM reads paths in its locale's encoding, so under the C locale it opens only ASCII ones."""
_JAR = "the jar of com.microsoft.onnxruntime:onnxruntime, 1.18 or newer"
_JDK = "a JDK, 11 or newer"
_FLAGS = (
    "-XX:TieredStopAtLevel=1",  # The work is native, so start-up matters more than the JIT.
    "-XX:-UsePerfData",  # Its file goes to /tmp, and stays there if the JVM is killed.
    "-XX:+SuppressFatalErrorMessage",  # A crash ends in a signal, with no banner or hs_err file.
    "-Djava.io.tmpdir=.",
)
_TIMEOUT = 300
"""Seconds for each step of the build, which takes about one."""


class Worker(NamedTuple):
    command: Sequence[str]
    """To be run with `ENVIRONMENT`, in an empty folder."""
    class_path: str
    versions: Mapping[str, str]


class NoJdk(Exception):
    """There is no JVM, or none that can compile the worker."""


class NoJar(Exception):
    """The class path has no ONNX Runtime that works."""


def absolute(class_paths: Iterable[str], folder: Path) -> str:
    """Join class paths into one that means the same in any working folder."""
    parts = [part.strip() for part in class_paths if part.strip()]
    entries = [entry for part in parts for entry in part.split(os.pathsep)]
    return os.pathsep.join(str(folder.absolute() / os.path.expanduser(e)) for e in entries)


def build(class_path: str, folder: Path) -> Worker:
    """Compile the worker into an empty folder, and start it once to learn the versions."""
    java = _find_java()
    if not class_path:
        raise NoJar(f"needs {_JAR}, and has no class path")
    _compile(java, class_path, folder)
    started = _run([*_command(java, class_path, folder), "--versions"], folder)
    if started.returncode:
        cause = _printed(started)[-1]
        raise NoJar(f"needs {_JAR}, and cannot start the one in {class_path}: {cause}")
    # That JVM unpacked the jar's native libraries here, which spares every later one the time.
    unpacked = [path.parent for path in folder.glob("*/*onnxruntime4j_jni*")]
    flags = [f"-Donnxruntime.native.path={path}" for path in unpacked]
    command = _command(java, class_path, folder, flags)
    return Worker(command, class_path, json.loads(started.stdout))


def _find_java() -> str:
    if home := os.environ.get("JAVA_HOME"):
        java = shutil.which("java", path=os.path.join(home, "bin"))
        absence = f"JAVA_HOME is {home}, which has no bin/java"
    else:
        java = shutil.which("java")
        absence = "there is no java on PATH"
    if java is None:
        raise NoJdk(f"needs {_JDK}, and {absence}")
    return os.path.abspath(java)


def _compile(java: str, class_path: str, folder: Path) -> None:
    # The compiler takes over its JVM's class path, in which `java` has expanded each `dir/*`.
    compiler = [java, *_FLAGS, "-cp", class_path, "-m", "jdk.compiler/com.sun.tools.javac.Main"]
    # Nothing else on the class path is compiled or run. Inline concatenation starts faster.
    flags = ["-sourcepath", ".", "-proc:none", "-XDstringConcat=inline", "-nowarn"]
    compiled = _run([*compiler, *flags, "-d", ".", str(SOURCE)], folder)
    if not compiled.returncode:
        return
    modules = _run([java, *_FLAGS, "--list-modules"], folder)
    if modules.returncode:
        raise NoJdk(f"needs {_JDK}, and {java} is older or does not start: {_printed(modules)[0]}")
    if b"jdk.compiler" not in modules.stdout:
        raise NoJdk(f"needs {_JDK}, and {java} is a JRE, which has no compiler")
    entries = [entry.removesuffix("*") for entry in class_path.split(os.pathsep)]
    if missing := [entry for entry in entries if not os.path.exists(entry)]:
        raise NoJar(f"needs {_JAR}, and there is no {' or '.join(missing)}")
    cause = _printed(compiled)[0].rpartition("error: ")[2]
    raise NoJar(f"needs {_JAR}, and does not find it in {class_path} ({cause})")


def _command(java: str, class_path: str, folder: Path, flags: Sequence[str] = ()) -> list[str]:
    classes = os.pathsep.join([str(folder), class_path])
    command = [java, *_FLAGS, *flags, "-cp", classes]
    if sys.platform == "win32":
        return [*command, "-XX:+DisplayVMOutputToStderr", "-Xlog:disable", SOURCE.stem]
    # The JVM, its agents and native code print to descriptor 1, some of them before `main`, and
    # Java cannot redirect that. So the shell moves the messages to a descriptor of their own.
    redirect = ["/bin/sh", "-c", 'exec "$@" 3>&1 1>&2', "sh"]
    return [*redirect, *command, "-Dreplies=/dev/fd/3", SOURCE.stem]


def _run(command: Sequence[str], folder: Path) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env=os.environ | ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT,
        )
    except OSError as error:
        raise NoJdk(f"needs {_JDK}, and cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise NoJdk(f"needs {_JDK}, and this one did not answer in {_TIMEOUT} s") from None


def _printed(process: subprocess.CompletedProcess[bytes]) -> list[str]:
    """The lines of a failed command, without the JVM's notices of options in the environment."""
    lines = (process.stderr + process.stdout).decode(errors="replace").splitlines()
    said = [line.strip() for line in lines if line.strip() and "Picked up " not in line]
    return said or [f"it exited with status {process.returncode}"]
