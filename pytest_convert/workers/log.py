"""What a worker printed. Runtimes print their trouble with NVIDIA's libraries, and go on."""

from __future__ import annotations

import mmap
import os
import re
import tempfile

_COMPLAINT = re.compile(
    r"lib[\w+-]+\.so[.\d]*: (?:cannot open shared object file|undefined symbol: \w+"
    r"|version \S+ not found)"
    r"|Unable to load any of \{[^}\n]*\}"
    r"|CUD(?:A|NN) failure \d+: [^;\n]*[^;\s]"
)


class Log:
    """A file for a process to print to."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def fileno(self) -> int:
        return self._file.fileno()

    def tail(self, most: int = 1 << 16) -> str:
        size = os.fstat(self.fileno()).st_size
        if not size:
            return ""
        # Mapped, since the process shares this file's position, and a read would move it.
        with mmap.mmap(self.fileno(), size, access=mmap.ACCESS_READ) as printed:
            return printed[-most:].decode(errors="replace")

    def close(self) -> None:
        self._file.close()


def complaints(log: str) -> list[str]:
    """Each library that would not load and each error of the driver, once."""
    return list(dict.fromkeys(_COMPLAINT.findall(log)))


def with_complaints(message: str, log: str) -> str:
    new = [complaint for complaint in complaints(log) if complaint not in message]
    return f"{message}. Its log says: {'; '.join(new)}" if new else message
