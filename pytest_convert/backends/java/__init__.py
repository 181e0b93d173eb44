"""ONNX Runtime, through its Java API in a JVM."""

from pytest_convert.core.errors import UsageError
from pytest_convert.core.options import Given, Option


def _class_path(given: Given) -> str:
    from pytest_convert.backends.java.jvm import absolute

    parts = given.value if isinstance(given.value, list) else [given.value]
    if not all(isinstance(part, str) and "\0" not in part for part in parts):
        raise UsageError(f"give a class path in quotes, or a list of paths, not {given.value!r}")
    return absolute([line for part in parts for line in str(part).splitlines()], given.folder)


TARGETS = ("target:OnnxRuntimeJava",)
CLASS_PATH = Option(
    "java-classpath",
    "PATH",
    "a Java class path that has ONNX Runtime's jar (default: CLASSPATH)",
    _class_path,
)
OPTIONS = (CLASS_PATH,)
