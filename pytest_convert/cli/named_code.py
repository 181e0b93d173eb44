"""Criteria and functions as a command line names them, each with the code of a test."""

from __future__ import annotations

import ast
import keyword
import os
import pkgutil
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_convert.core.errors import UsageError, describe
from pytest_convert.spec.criteria import KINDS

Imports = frozenset[tuple[str, str]]
"""Each is a module, and a name in it."""
_KINDS = {kind.__name__.lower(): kind for kind in KINDS}


@dataclass(frozen=True)
class Code:
    value: Any
    text: str
    imports: Imports = frozenset()

    @classmethod
    def of(cls, value: Any, *names: str) -> Code:
        """A value whose `repr` makes it, given these names of ours."""
        return cls(value, repr(value), ours(*names))

    @classmethod
    def by_name(cls, items: Mapping[str, Code]) -> Code:
        text = ", ".join(f"{name!r}: {code.text}" for name, code in items.items())
        imports = frozenset(each for code in items.values() for each in code.imports)
        return cls({name: code.value for name, code in items.items()}, f"{{{text}}}", imports)


def ours(*names: str) -> Imports:
    return frozenset(("pytest_convert", name) for name in names)


def import_lines(codes: Iterable[Code]) -> str:
    names: dict[str, list[str]] = {}
    for module, name in sorted({each for code in codes for each in code.imports}):
        names.setdefault(module, []).append(name)
    lines = [f"from {module} import {', '.join(names[module])}\n" for module in names]
    return "".join([*lines, "\n\n"]) if lines else ""


def function(option: str, text: str) -> Code:
    """`module:function`, where the module may lie in the working folder."""
    module, _, name = text.strip().partition(":")
    module = module.removesuffix(".py")
    words = [*module.split("."), name]
    if not all(word.isidentifier() and not keyword.iskeyword(word) for word in words):
        raise UsageError(f"cannot read {option} {text}: write it as MODULE:FUNCTION")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = pkgutil.resolve_name(f"{module}:{name}")
    except Exception as error:
        raise UsageError(f"cannot import {option} {text}: {describe(error)}") from None
    return Code(found, name, frozenset([(module, name)]))


def criteria(texts: Sequence[str]) -> Code:
    """One criterion for all outputs, or one for each output that is named."""
    named = {}
    for text in texts:
        output, equals, rest = text.partition("=")
        if not equals or "(" in output:
            if len(texts) > 1:
                raise UsageError("with several --compare, give each its output: logits='TopK(5)'")
            return _criterion(text.strip())
        named[output.strip()] = _criterion(rest.strip())
    return Code.by_name(named)


def _criterion(text: str) -> Code:
    """As a test writes it, or as `cosine:0.99`, which a shell leaves alone."""
    found = re.fullmatch(r"(\w+)(?:\((.*)\)|:(.*))?", text)
    kind = _KINDS.get(found[1].lower()) if found else None
    if found is None or kind is None:
        if ":" in text:
            return function("--compare", text)
        raise UsageError(
            f"unknown criterion {text!r}: use Cosine(0.99), SNR(30), TopK(5), Unordered() or "
            "MODULE:FUNCTION"
        )
    try:
        call = ast.parse(f"f({found[2] or found[3] or ''})", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise ValueError("it must be one call")
        keywords = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
        return Code.of(kind(*map(ast.literal_eval, call.args), **keywords), kind.__name__)
    except (SyntaxError, ValueError, TypeError) as error:
        raise UsageError(f"cannot read --compare {text}: {describe(error)}") from None
