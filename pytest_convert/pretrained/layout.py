"""How a generative model is cut into graphs, and what each of them is declared to take."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from pytest_convert.core.errors import UsageError, describe, require_known
from pytest_convert.pretrained import declaration, graphs
from pytest_convert.pretrained.generation import ENCODED, PAST, positions
from pytest_convert.reference.module import ModuleReference
from pytest_convert.spec import Input, binding, values
from pytest_convert.spec.arguments import BY_OUTPUT, ModuleArguments
from pytest_convert.spec.signature import Case, Signature
from pytest_convert.spec.tensor import Tensor, declare

_BATCH, _BATCH_OF_AN_ENCODER = (1, 3), (1, 2)
_LONGEST_PROMPT = 32
_CALL_EXAMPLE = {"batch": 2, "seq": 3, "past": 5, "source": 7}
"""Sizes above 1, so that the trace takes no shortcut for one token or for an empty cache."""
_FRAMES = {"frames": (20, 100), "time": (2000, 8000), "height": (32, 128), "width": (32, 128)}
"""The ranges of the other dims that an encoder's input may have."""


@dataclass(frozen=True)
class Layout:
    steps: int
    prompts: Signature
    decoder: torch.nn.Module
    decoder_inputs: Mapping[str, Any]
    decoder_arguments: ModuleArguments
    encoder: torch.nn.Module | None
    encoder_arguments: ModuleArguments
    start: int
    """The token that the decoder of a model with an encoder is fed first."""

    @classmethod
    def of(cls, model: Any, arguments: ModuleArguments) -> Layout:
        assert arguments.steps is not None
        if arguments.kwargs or arguments.output_names:
            raise UsageError("generation has graphs of its own: drop `kwargs` and `output_names`")
        prompted = _prompted(model, arguments)
        prompts = Signature.build(
            declare(prompted.inputs),
            prompted.samples,
            prompted.dims,
            prompted.example,
            prompted.assume,
        )
        try:
            if model.config.is_encoder_decoder:
                return _with_encoder(model, prompted, prompts)
            return _decoder_only(model, prompted, prompts)
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(
                f"{type(model).__name__} does not run on a cache of plain keys and values: wrap "
                f"one step of it, and give `carry`.\n  {describe(error)}"
            ) from None


def _prompted(model: Any, arguments: ModuleArguments) -> ModuleArguments:
    """The arguments, as those of a prompt. `inputs` overrides entries."""
    steps = arguments.steps or 1
    limit = declaration.positions_of(model.config.get_text_config(decoder=True))
    found = declaration.read(model, arguments.dims, with_decoder=False)
    found.inputs.pop("token_type_ids", None)
    longest = min(_LONGEST_PROMPT, found.most.get("seq", _LONGEST_PROMPT))
    if limit is not None and steps > limit:
        raise UsageError(f"the model has {limit} positions, which is too few for {steps} steps")
    if not model.config.is_encoder_decoder:
        found.inputs["attention_mask"] = Input.mask(("batch", "seq"), side="left")
        longest = longest if limit is None else min(longest, limit - steps + 1)
    require_known("input", arguments.inputs, found.inputs)
    found.inputs |= arguments.inputs
    used = {dim for tensor in declare(found.inputs).values() for dim in tensor.dims}
    batch = _BATCH_OF_AN_ENCODER if model.config.is_encoder_decoder else _BATCH
    ranges = {"batch": batch, "seq": (1, longest), **_FRAMES}
    dims = {**{dim: ends for dim, ends in ranges.items() if dim in used}, **arguments.dims}
    return declaration.with_declaration(replace(arguments, dims=dims), found)


def _decoder_only(model: Any, prompted: ModuleArguments, prompts: Signature) -> Layout:
    decoder = graphs.Decoder(model)
    token = torch.zeros((1, 1), dtype=torch.long, device=model.device)
    with torch.no_grad():
        _, *cache = decoder(token, token + 1, token, ())
    if not cache:
        raise ValueError("it leaves such a cache empty")
    inputs = {
        "input_ids": _tokens(model, "seq"),
        "attention_mask": Input.mask(("batch", "past+seq"), side="left"),
        "position_ids": Input(("batch", "seq"), "int64", make=_last_positions),
    }
    longest, steps = prompts.space.highest["seq"], prompted.steps or 1
    dims = {"seq": (1, longest), "past": (0, longest + steps - 1)}
    declared = {**declare(inputs), PAST: _cache("past_key_values", cache, "past")}
    arguments = _of_a_step(prompted, prompts, dims, len(cache))
    return Layout(steps, prompts, decoder, declared, arguments, None, prompted, 0)


def _with_encoder(model: Any, prompted: ModuleArguments, prompts: Signature) -> Layout:
    encoder, decoder = graphs.Encoder(model, list(prompts.inputs)), graphs.CrossDecoder(model)
    reference = ModuleReference(encoder, binding.bind(encoder, prompts.inputs, {}), ())
    ends = [prompts.space.nearest(end) for end in (prompts.space.lowest, prompts.space.highest)]
    with reference.borrowed(), torch.no_grad():
        arrays = (prompts.arrays(Case.at({**end, "batch": 1})) for end in ends if end)
        small, large = (
            list(reference.forward(reference.tensors(each)).values()) for each in arrays
        )
    steps, least, most = prompted.steps or 1, small[0].shape[2], large[0].shape[2]
    source = "source" if least < most else most
    declared = {
        **declare({"input_ids": _tokens(model, 1)}),
        PAST: _cache("past_key_values", small, "past"),
        ENCODED: _cache("encoder_key_values", small, source),
    }
    if "attention_mask" in prompts.inputs:
        declared |= declare({"attention_mask": Input.mask(("batch", source))})
    dims = {"past": (0, steps - 1)} | ({"source": (least, most)} if least < most else {})
    own = replace(
        prompted,
        inputs={name: _ordinary(declared) for name, declared in prompted.inputs.items()},
        steps=None,
        output_names=list(_names("encoder_key_values", len(small))),
        **_without_named_outputs(prompted),
    )
    arguments = _of_a_step(prompted, prompts, dims, len(small))
    return Layout(steps, prompts, decoder, declared, arguments, encoder, own, _start(model))


def _of_a_step(
    prompted: ModuleArguments, prompts: Signature, dims: Mapping[str, Any], cached: int
) -> ModuleArguments:
    """The arguments for one call of the decoder, which returns that many keys and values."""
    dims = {"batch": (1, prompts.space.highest.get("batch", 1)), **dims}
    return replace(
        prompted,
        inputs={},
        samples=(),
        assume=None,
        dims=dims,
        example={dim: size for dim, size in _CALL_EXAMPLE.items() if dim in dims},
        output_names=["logits", *_names("present", cached)],
    )


def _ordinary(declared: Any) -> Any:
    """A sound or an image, with ordinary values alone.

    An encoder magnifies its rounding on silence or on one colour, which takes minutes to measure.
    The decoder's cell runs it on those too, and judges the scores that follow.
    """
    tensor = Tensor.declared("input", declared)
    if tensor.dtype.kind != "f" or tensor.make is not None:
        return declared
    return replace(
        declared if isinstance(declared, Input) else Input(declared),
        make=lambda rng, sizes, _: values.generate(tensor, sizes, 0, 0, rng),
    )


def _without_named_outputs(arguments: ModuleArguments) -> dict[str, Any]:
    """What is stated of the decoder's `logits` says nothing of the encoder."""
    stated = {name: getattr(arguments, name) for name in BY_OUTPUT}
    return {name: None for name, value in stated.items() if isinstance(value, Mapping)}


def _tokens(model: Any, length: int | str) -> Input:
    size = model.config.get_text_config(decoder=True).vocab_size
    return Input(("batch", length), "int64", 0, size - 1)


def _last_positions(rng: Any, sizes: Mapping[str, int], earlier: Mapping[str, Any]) -> Any:
    return positions(earlier["attention_mask"])[:, sizes["past"] :]


def _cache(prefix: str, like: Sequence[torch.Tensor], length: int | str) -> tuple[Tensor, ...]:
    return tuple(
        Tensor.declared(
            name, Input(("batch", tensor.shape[1], length, tensor.shape[3]), tensor.dtype)
        )
        for name, tensor in zip(_names(prefix, len(like)), like, strict=True)
    )


def _names(prefix: str, count: int) -> Iterator[str]:
    for layer, kind in itertools.product(range(count // 2), ("key", "value")):
        yield f"{prefix}.{layer}.{kind}"


def _start(model: Any) -> int:
    for config, name in itertools.product(
        (model.generation_config, model.config), ("decoder_start_token_id", "bos_token_id")
    ):
        if isinstance(token := getattr(config, name, None), int):
            return token
    raise UsageError("the model's config names no `decoder_start_token_id`: set one")
