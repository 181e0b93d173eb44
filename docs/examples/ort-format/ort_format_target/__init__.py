"""A target for the `.ort` format, which ONNX Runtime's mobile builds load."""

from pathlib import Path

from pytest_convert.targets import Target

WORKER = Path(__file__).with_name("worker.py")


class OrtFormat(Target):
    name = "ort-format"
    title = "ORT format"
    packages = ("ort-format-target", "onnxruntime")
    preload = ("onnxruntime",)
    converter = f"{WORKER}:convert"
    runtime = f"{WORKER}:Model"
    settings = {"threads": int}
