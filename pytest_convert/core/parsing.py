"""Values as people type them on a command line or in an ini file."""

from __future__ import annotations

import math
import re
import tempfile
from pathlib import Path

from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.core.known import DEVICES, EXPORTERS
from pytest_convert.core.results import Sizes

OPSETS = range(7, 21)
"""Those that every supported torch exports. A newer torch's dynamo exporter goes further."""
_LONGEST_NUMBER = 18
"""More digits than these do not fit numpy's integers."""
_LONGEST_WAIT = 1e6
"""In seconds. `poll` takes no more than 2**31 milliseconds."""


def words(text: str) -> list[str]:
    if not (found := [word for word in re.split(r"[,\s]+", text) if word]):
        raise UsageError("the list is empty")
    return list(dict.fromkeys(found))


def names(kind: str, text: str, known: tuple[str, ...]) -> tuple[str, ...]:
    require_known(kind, words(text), known)
    return tuple(words(text))


def packages(text: str) -> list[str]:
    found = words(text) if text else []
    for name in found:
        if not all(part.isidentifier() for part in name.split(".")):
            raise UsageError(f"{name!r} is no package's name: write it as you would import it")
    return found


def devices(text: str) -> tuple[str, ...]:
    return names("device", text.lower(), (*DEVICES, "auto"))


def opsets(text: str) -> tuple[int, ...]:
    found: list[int] = []
    for word in words(re.sub(r"\s*-\s*", "-", text)):
        if not (match := re.fullmatch(r"(\d+)(?:-(\d+))?", word)):
            raise UsageError(f"cannot read the opset {word!r}: write it as 9,11 or 9-13")
        low, high = require_opset(whole(match[1])), require_opset(whole(match[2] or match[1]))
        if low > high:
            raise UsageError(f"{word} is an empty range: write the lower opset first")
        found += range(low, high + 1)
    return tuple(sorted(set(found)))


def require_opset(opset: object) -> int:
    if isinstance(opset, int) and opset in OPSETS:
        return opset
    from torch.onnx._constants import ONNX_MAX_OPSET

    if not isinstance(opset, int) or not OPSETS[0] <= opset <= ONNX_MAX_OPSET:
        raise UsageError(f"unknown opset {opset!r}: torch exports {OPSETS[0]} to {ONNX_MAX_OPSET}")
    return opset


def sizes(text: str) -> Sizes:
    pairs = [
        re.fullmatch(r"\s*(\S.*?)\s*=\s*(\d+)\s*", part) for part in text.strip(",").split(",")
    ]
    if not all(pairs):
        raise UsageError(f"cannot read {text!r}: write it as batch=3,seq=17")
    return {pair[1]: whole(pair[2]) for pair in pairs if pair}


def whole(text: str) -> int:
    if not text.isdecimal():
        raise UsageError(f"give a whole number, 0 or more, not {text!r}")
    if len(text) > _LONGEST_NUMBER:
        raise UsageError(f"{text:.30} is too large: give at most {_LONGEST_NUMBER} digits")
    return int(text)


def switch(text: str) -> bool:
    """On or off, in any of the words that pytest takes for a boolean."""
    if text.lower() in ("on", "true", "t", "yes", "y", "1"):
        return True
    if text.lower() in ("off", "false", "f", "no", "n", "0"):
        return False
    raise UsageError(f"unknown value {text!r}: use one of on, off")


def seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return min(float(text), _LONGEST_WAIT)
    except ValueError:
        pass
    raise UsageError(f"give a number of seconds above 0, not {text!r}")


def ratio(text: str) -> float:
    """Infinite for "off"."""
    if text.lower() == "off":
        return math.inf
    try:
        if float(text) > 1:
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"give a ratio above 1, such as 1.25, or off, not {text!r}")


def writable_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise UsageError(f"cannot write in {path} ({error.strerror}): choose another") from None
    return path


def writable_file(path: Path) -> Path:
    if path.is_dir():
        raise UsageError(f"{path} is a folder: name a file")
    if path.is_file() or not path.exists():
        writable_folder(path.parent)
    return path


def exporters(text: str) -> tuple[str, ...]:
    found = names("exporter", text, (*EXPORTERS, "both"))
    return EXPORTERS if "both" in found else found
