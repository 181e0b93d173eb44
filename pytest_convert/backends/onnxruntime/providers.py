"""The `providers` setting: which execution providers a session gets, and with what options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_convert.backends.artifact import Settings
from pytest_convert.backends.runner import BadSetting

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_ON_CUDA = (CUDA, "TensorrtExecutionProvider", "NvTensorRTRTXExecutionProvider")
"""Those that need an NVIDIA GPU, and so a `cuda` cell. The rest run in a `cpu` one."""
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
"""An exhaustive search would run again at each new size."""


@dataclass(frozen=True)
class Provider:
    name: str
    options: Mapping[str, str] = field(default_factory=dict)

    @property
    def needs_cuda(self) -> bool:
        return self.name in _ON_CUDA

    @property
    def uses_tf32(self) -> bool:
        return self.name == CUDA and self.options["use_tf32"].lower() not in ("0", "false")

    @property
    def argument(self) -> str | tuple[str, dict[str, str]]:
        """As `InferenceSession` takes it."""
        return (self.name, dict(self.options)) if self.options else self.name


def of(settings: Settings, device: str) -> list[Provider]:
    """A session's providers, in order. Raises `BadSetting` if the setting is malformed."""
    asked = settings.get("providers", [CUDA, CPU] if device == "cuda" else [CPU])
    if not isinstance(asked, (list, tuple)) or not asked:
        raise BadSetting(f"setting 'providers' must be a list of one or more, not {asked!r}")
    providers = [_parsed(entry) for entry in asked]
    names = [provider.name for provider in providers]
    if len(set(names)) < len(names):
        raise BadSetting(f"setting 'providers' names a provider twice: {', '.join(names)}")
    return providers


def _parsed(entry: Any) -> Provider:
    match entry:
        case str(name):
            options = {}
        case [str(name), Mapping() as given] if all(map(_is_option, given.items())):
            options = {key: str(value) for key, value in given.items()}
        case _:
            raise BadSetting(
                "each of 'providers' must be a name, or a pair of a name and a dict of options "
                f"whose values are text, numbers or bools, not {entry!r}"
            )
    return Provider(name, _CUDA_OPTIONS | options if name == CUDA else options)


def _is_option(item: tuple[object, object]) -> bool:
    key, value = item
    return isinstance(key, str) and isinstance(value, (str, int, float))


def require_fit(providers: Sequence[Provider], device: str) -> None:
    """Raise `BadSetting` unless the providers work on the device that the cell is named after."""
    on_cuda = [provider.name for provider in providers if provider.needs_cuda]
    if device != "cuda" and on_cuda:
        raise BadSetting(
            f"{on_cuda[0]} needs a GPU, and GPUs are hidden in a cpu cell. Use --device cuda, and "
            'keep this test to it with @pytest.mark.convert_devices("cuda")'
        )
    if device == "cuda" and not providers[0].needs_cuda:
        raise BadSetting(
            f"'providers' starts with {providers[0].name}, so a pass would say nothing about CUDA. "
            'Put a GPU provider first, or mark this test @pytest.mark.convert_devices("cpu")'
        )
