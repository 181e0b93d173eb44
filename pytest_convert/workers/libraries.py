"""What a worker's log says about NVIDIA's libraries, which runtimes print and do not raise."""

from __future__ import annotations

import re

_COMPLAINT = re.compile(
    r"lib[\w+-]+\.so[.\d]*: (?:cannot open shared object file|undefined symbol: \w+"
    r"|version \S+ not found)"
    r"|Unable to load any of \{[^}\n]*\}"
    r"|CUD(?:A|NN) failure \d+: [^;\n]*[^;\s]"
)


def complaints(log: str) -> list[str]:
    """Each library that would not load and each error of the driver, once."""
    return list(dict.fromkeys(_COMPLAINT.findall(log)))


def with_complaints(message: str, log: str) -> str:
    new = [complaint for complaint in complaints(log) if complaint not in message]
    return f"{message}. Its log says: {'; '.join(new)}" if new else message
