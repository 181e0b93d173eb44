"""The `openvino` target: the export converted to OpenVINO IR, and compiled for the CPU."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pytest_convert.backends.artifact import Artifact, Note, NoteKind, Settings
from pytest_convert.backends.openvino import errors
from pytest_convert.backends.target import Target
from pytest_convert.core.errors import StageError, UsageError
from pytest_convert.core.plain import is_whole
from pytest_convert.core.results import Stage

if TYPE_CHECKING:
    from pytest_convert.graph import Graph
    from pytest_convert.workers.worker import RemoteError

_REMOTE = Path(__file__).with_name("remote.py")


class OpenVino(Target):
    name = "openvino"
    title = "OpenVINO"
    packages = ("openvino",)
    installation = ("Install this package's `openvino` extra",)
    preload = ("pytest_convert.backends.openvino.remote",)
    converter = f"{_REMOTE}:convert"
    runtime = f"{_REMOTE}:Runner"
    settings = {"precision": ("f32", "bf16", "f16", "auto"), "threads": int}
    relaxations = ({"precision": "f32"},)
    tool = kernels = "openvino"
    converter_tool = "openvino-converter"
    optimizer = "openvino-precision"
    blame = {
        tool: "OpenVINO: in its conversion, its optimizations or its CPU kernels",
        converter_tool: "OpenVINO's converter",
        optimizer: "the lower precision that OpenVINO computed in: it is right in f32",
    }
    advice = {
        tool: "try another version of OpenVINO, or write that line with other ops",
        converter_tool: "write that line with other ops, or try another opset or a newer OpenVINO",
    }

    def adopt(self, graph: Graph, path: Path) -> Artifact:
        # OpenVINO reads ONNX too, which would pass with no IR checked.
        if path.suffix != ".xml":
            raise UsageError(f"`artifacts` names {path}, which is not the .xml of an OpenVINO IR")
        return super().adopt(graph, path)

    def check_settings(self, settings: Settings) -> None:
        super().check_settings(settings)
        threads = settings.get("threads", 0)
        if not is_whole(threads) or threads < 0:
            raise UsageError(f"setting 'threads' must be 0 or more, not {threads!r}")

    def notes(self, used: Settings) -> list[Note]:
        if not used:
            return []
        text = (
            f"deploy it with INFERENCE_PRECISION_HINT={used['precision']}, "
            "DYNAMIC_QUANTIZATION_GROUP_SIZE=0 and KV_CACHE_PRECISION=f32"
        )
        if used["default_precision"] != used["precision"]:
            text += f"; left to itself, OpenVINO picks {used['default_precision']} on this CPU"
        return [Note(text, NoteKind.CAVEAT)]

    def explain(self, kind: str, message: str) -> str:
        return errors.explain(message) or kind

    def failure(self, stage: Stage, error: RemoteError) -> StageError:
        kind, message = error.chain[0]
        return StageError(stage, self.explain(kind, message), suspects=errors.suspects(message))
