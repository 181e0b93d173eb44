"""The base of the enums that reports and messages show as plain words."""

from enum import Enum


class Word(str, Enum):
    def __str__(self) -> str:
        return str(self.value)
