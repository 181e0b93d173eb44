"""The inputs of a `transformers` model, read from its config and its `forward`."""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_convert.core.errors import UsageError
from pytest_convert.spec import Input
from pytest_convert.spec.arguments import ModuleArguments
from pytest_convert.spec.hints import Hints
from pytest_convert.spec.tensor import native_of

_BATCH = (1, 4)
_LONGEST_TEXT = 512
"""Rotary models name far longer limits, whose logits alone would fill the memory."""
_TEXT_EXAMPLE = {"seq": 7, "decoder_seq": 5}
_IMAGE_EXAMPLE = {"height": 64, "width": 96}
_SOUND_EXAMPLE = {"time": 4000}
_FRAMES_EXAMPLE = {"frames": 50}
_PIXELS = 3.0
"""The usual image processors give values within this distance of zero."""
_LOG_MEL = 1.5
"""The same for a log-mel spectrogram."""
_NOT_SERVED = re.compile(r"embeds|label|position|cache|past|^encoder_|mask|keep|type_ids")
"""Other ways to give the same input, what training needs, and what a model works out itself."""


@dataclass
class Declaration:
    inputs: dict[str, Input] = field(default_factory=dict)
    example: dict[str, int] = field(default_factory=lambda: {"batch": 2})
    most: dict[str, int] = field(default_factory=dict)
    """How far a dim is to reach, as long as the model takes that and it is affordable."""


def is_pretrained(model: object) -> bool:
    return any(
        kind.__name__ == "PreTrainedModel" and kind.__module__.startswith("transformers.")
        for kind in type(model).__mro__
    )


def generates(model: Any, arguments: ModuleArguments) -> bool:
    """Whether the test asks for the model's own generation."""
    is_asked = arguments.steps is not None and arguments.args is None and not arguments.carry
    return is_asked and is_pretrained(model) and bool(model.can_generate())


def widened(model: Any, arguments: ModuleArguments) -> Any | None:
    """A float32 copy of a bfloat16 model whose graphs we declare, and else None.

    Many checkpoints load in bfloat16, for which the runtimes have next to no kernels.
    """
    is_ours = generates(model, arguments) or not (arguments.inputs or arguments.args is not None)
    if not is_ours or not is_pretrained(model) or native_of(model.dtype) != "bfloat16":
        return None
    return copy.deepcopy(model).float()


def parameters_of(model: Any) -> Collection[str]:
    return inspect.signature(model.forward).parameters.keys()


def completed(model: Any, arguments: ModuleArguments) -> tuple[ModuleArguments, Hints]:
    """The arguments, with what the test has left out of a `transformers` model's declaration."""
    if not is_pretrained(model) or arguments.args is not None:
        return arguments, Hints()
    if "use_cache" in parameters_of(model) and not arguments.carry:
        arguments = replace(arguments, kwargs={"use_cache": False, **arguments.kwargs})
    if arguments.inputs:
        return arguments, Hints()
    found = read(model, arguments.dims, with_decoder=True)
    if arguments.samples:
        if not set(arguments.samples[0]) <= set(found.inputs):
            return arguments, Hints()
        found.inputs = {
            name: it for name, it in found.inputs.items() if name in arguments.samples[0]
        }
    return with_declaration(arguments, found), Hints(most=found.most)


def unfed(model: Any, arguments: ModuleArguments) -> list[str]:
    """The tensors that `forward` takes and was not given, less those that serving never passes."""
    parameters = inspect.signature(model.forward).parameters
    tensors = [name for name, each in parameters.items() if "Tensor" in str(each.annotation)]
    return [n for n in tensors if n not in arguments.inputs and not _NOT_SERVED.search(n)]


def with_declaration(arguments: ModuleArguments, found: Declaration) -> ModuleArguments:
    """The test's own `dims` and `example` win."""
    used = {axis for declared in found.inputs.values() for axis in declared.shape}
    dims = {"batch": _BATCH, **arguments.dims}
    example = {dim: size for dim, size in found.example.items() if dim in used and dim not in dims}
    example = {**example, **(arguments.example or {})}
    return replace(arguments, inputs=found.inputs, dims=dims, example=example)


def read(model: Any, dims: Collection[str], with_decoder: bool) -> Declaration:
    """`dims` are those that the test names. Without the decoder, it is the encoder's inputs."""
    parameters, found = parameters_of(model), Declaration()
    main = model.main_input_name
    # A model of text and images, such as CLIP, has a config for each.
    is_joint = hasattr(model.config, "text_config") and not model.can_generate()
    for name, reader in _READERS.items():
        if name in parameters and (name == main or is_joint):
            reader(model, dims, found)
    if not found.inputs:
        raise UsageError(
            f"{type(model).__name__} takes `{main}`, whose shape its config does not tell: "
            "declare it in `inputs`, or give `args`"
        )
    if with_decoder and "decoder_input_ids" in parameters:
        _text(model.config.get_text_config(decoder=True), parameters, "decoder_", found)
    return found


def positions_of(config: Any) -> int | None:
    """The size of its position table, where it names one."""
    names = ("max_position_embeddings", "max_target_positions", "n_positions")
    return next(filter(None, (getattr(config, name, None) for name in names)), None)


def _tokens(model: Any, dims: Collection[str], found: Declaration) -> None:
    config, parameters = getattr(model.config, "text_config", model.config), parameters_of(model)
    _text(getattr(config, "encoder", config), parameters, "", found)
    if "token_type_ids" in parameters and getattr(config, "type_vocab_size", 0) > 1:
        found.inputs["token_type_ids"] = Input(
            ("batch", "seq"), "int64", 0, config.type_vocab_size - 1
        )


def _text(config: Any, parameters: Collection[str], prefix: str, found: Declaration) -> None:
    dim = f"{prefix}seq"
    found.inputs[f"{prefix}input_ids"] = Input(("batch", dim), "int64", 0, config.vocab_size - 1)
    if f"{prefix}attention_mask" in parameters:
        found.inputs[f"{prefix}attention_mask"] = Input.mask(("batch", dim))
    found.most[dim] = min(positions_of(config) or _LONGEST_TEXT, _LONGEST_TEXT)
    found.example[dim] = min(_TEXT_EXAMPLE[dim], found.most[dim])


def _pixels(model: Any, dims: Collection[str], found: Declaration) -> None:
    """A config that names an image size fixes it, unless the test gives those dims a range."""
    config = getattr(model.config, "vision_config", getattr(model.config, "encoder", model.config))
    size = getattr(config, "image_size", None)
    sizes = size if isinstance(size, (list, tuple)) else (size, size)
    axes = [
        dim if n is None or dim in dims else n for dim, n in zip(_IMAGE_EXAMPLE, sizes, strict=True)
    ]
    shape = ("batch", getattr(config, "num_channels", 3), *axes)
    found.inputs["pixel_values"] = Input(shape, model.dtype, -_PIXELS, _PIXELS)
    found.example |= _IMAGE_EXAMPLE


def _sound(model: Any, dims: Collection[str], found: Declaration) -> None:
    config = model.config
    if hasattr(config, "num_mel_bins"):  # A spectrogram, though it goes by this name.
        shape = ("batch", config.max_length, config.num_mel_bins)
        found.inputs["input_values"] = Input(shape, model.dtype, -_LOG_MEL, _LOG_MEL)
        return
    found.inputs["input_values"] = Input(("batch", "time"), model.dtype, -1.0, 1.0)
    found.example |= _SOUND_EXAMPLE


def _features(model: Any, dims: Collection[str], found: Declaration) -> None:
    config = model.config
    shape: tuple[int | str, ...]
    if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
        shape = ("batch", config.num_mel_bins, 2 * config.max_source_positions)  # Stride 2.
    elif hasattr(config, "input_feat_per_channel"):
        shape = ("batch", "frames", config.input_feat_per_channel * config.input_channels)
    elif hasattr(config, "feature_projection_input_dim"):
        shape = ("batch", "frames", config.feature_projection_input_dim)
    else:
        return
    found.inputs["input_features"] = Input(shape, model.dtype, -_LOG_MEL, _LOG_MEL)
    found.example |= _FRAMES_EXAMPLE


_READERS: Mapping[str, Callable[[Any, Collection[str], Declaration], None]] = {
    "input_ids": _tokens,
    "pixel_values": _pixels,
    "input_values": _sound,
    "input_features": _features,
}
