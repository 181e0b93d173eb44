"""The manual's pages, with their code blocks and tables."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
_FENCED = re.compile(r"^ *(```+|~~~+)([^\n]*)\n(.*?)^ *\1$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __repr__(self):
        return f"{self.page}:{self.line}"

    @property
    def file(self):
        """The name that a comment on its first line gives it, if it stands for a file."""
        named = re.match(r"# (\w+\.\w+)\n", self.text)
        if named is None:
            return None
        return named[1]

    @property
    def is_test_module(self):
        return self.language == "python" and self.file is None and "\ndef test_" in self.text


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, containing=""):
    text = read(page)
    return [
        Block(page, text.count("\n", 0, found.start()) + 1, found[2], found[3])
        for found in _FENCED.finditer(text)
        if containing in found[3]
    ]


def block(page, containing):
    (found,) = blocks(page, containing)
    return found


def prose(page):
    return _FENCED.sub("", read(page))


def section(page, heading):
    """The prose under the first heading that starts with these words, up to the next heading."""
    parts = re.split(r"^#+ ", prose(page), flags=re.MULTILINE)
    return next(part for part in parts if part.startswith(heading))


def table(page, heading, number=0):
    """The rows of a section's table, each as a dict from a column's title to its text."""
    text = re.findall(r"(?:^\|.*\n)+", section(page, heading), re.MULTILINE)[number]
    titles, _, *rows = (
        [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in text.splitlines()
    )
    return [dict(zip(titles, row, strict=True)) for row in rows]


def quoted(text):
    """What stands between backticks."""
    return re.findall(r"`([^`]+)`", text)


def names(rows, column):
    """The first word of each quoted name in a column: `steps` of `steps=3`, and `f` of `f(x)`."""
    return {re.match(r"[\w./\[\]-]+", name)[0] for row in rows for name in quoted(row[column])}
