"""The signatures of the fixtures. Annotate a test's argument with one, and an editor shows it.

docs/reference.md says what each argument means, and `arguments.py` checks them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from pytest_convert.core.results import Result, Sizes
from pytest_convert.spec import Dim
from pytest_convert.spec.arguments import Compare, Transform
from pytest_convert.spec.zoo import ZooModel

if TYPE_CHECKING:
    import torch


class ConvertRoundtrip(Protocol):
    def __call__(
        self,
        model: torch.nn.Module | ZooModel,
        inputs: Any = None,
        f: object = None,
        *,
        args: Any = None,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        dynamic_axes: Mapping[str, Any] | None = None,
        dynamic_shapes: Any = None,
        opset_version: int | None = None,
        dynamo: bool | None = None,
        export: Mapping[str, Any] | None = None,
        dims: Mapping[str, tuple[int, int] | Dim] | None = None,
        example: Sizes | None = None,
        kwargs: Mapping[str, Any] | None = None,
        assume: Callable[[Sizes], bool] | None = None,
        samples: Sequence[Mapping[str, Any]] | None = None,
        examples: int | None = None,
        targets: str | Sequence[str] | None = None,
        repairs: str | Sequence[str] | None = None,
        atol: float | Mapping[str, float] | None = None,
        rtol: float | Mapping[str, float] | None = None,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        simplify: bool = False,
        transform: Transform | None = None,
        compare: Compare = None,
        carry: Mapping[str, str] | None = None,
        steps: int | None = None,
        fix_random: bool = False,
        name: str | None = None,
        **options: Any,
    ) -> Result:
        """Export a module, and check each target against it at generated sizes.

        The arguments of a call of `torch.onnx.export` may be pasted as they are: its `args` then
        stand where `inputs` does, nothing is written to `f`, and the rest are `options`.

        Raises `ConversionFailure` if a target differs, and `UsageError` for a mistake in the test.
        """


class ConvertOnnx(Protocol):
    def __call__(
        self,
        path: str | os.PathLike[str],
        *,
        inputs: Mapping[str, Any] | None = None,
        reference: torch.nn.Module | None = None,
        artifacts: Mapping[str, str | os.PathLike[str]] | None = None,
        dims: Mapping[str, tuple[int, int] | Dim] | None = None,
        example: Sizes | None = None,
        kwargs: Mapping[str, Any] | None = None,
        assume: Callable[[Sizes], bool] | None = None,
        samples: Sequence[Mapping[str, Any]] | None = None,
        examples: int | None = None,
        targets: str | Sequence[str] | None = None,
        repairs: str | Sequence[str] | None = None,
        atol: float | Mapping[str, float] | None = None,
        rtol: float | Mapping[str, float] | None = None,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        simplify: bool = False,
        transform: Transform | None = None,
        compare: Compare = None,
        carry: Mapping[str, str] | None = None,
        steps: int | None = None,
        fix_random: bool = False,
        name: str | None = None,
    ) -> Result:
        """Check each target on an existing .onnx file, at generated sizes.

        Raises `ConversionFailure` if a target differs, and `UsageError` for a mistake in the test.
        """


class ConvertExports(Protocol):
    def __call__(
        self,
        function: Callable[[], object] | str | os.PathLike[str],
        *,
        argv: Sequence[object] | None = None,
        files: str | Sequence[str] | None = None,
        inputs: Mapping[str, Any] | None = None,
        dims: Mapping[str, tuple[int, int] | Dim] | None = None,
        assume: Callable[[Sizes], bool] | None = None,
        samples: Sequence[Mapping[str, Any]] | None = None,
        examples: int | None = None,
        targets: str | Sequence[str] | None = None,
        repairs: str | Sequence[str] | None = None,
        atol: float | Mapping[str, float] | None = None,
        rtol: float | Mapping[str, float] | None = None,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        simplify: bool = False,
        transform: Transform | None = None,
        compare: Compare = None,
        carry: Mapping[str, str] | None = None,
        steps: int | None = None,
        fix_random: bool = False,
        name: str | None = None,
    ) -> list[Result]:
        """Run a function or a script, and check each file that it exports against its module.

        Raises `ConversionFailure` if a target differs, and `UsageError` for a mistake in the test.
        """
