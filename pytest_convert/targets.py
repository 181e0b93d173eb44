"""What the author of a backend imports. docs/extending.md is the manual."""

from pytest_convert.backends.artifact import Artifact, Note, NoteKind
from pytest_convert.backends.host import Package
from pytest_convert.backends.op_record import OpRecord
from pytest_convert.backends.repair import Repair
from pytest_convert.backends.runner import BadSetting, NoDevice
from pytest_convert.backends.target import Target

__all__ = [
    "Artifact",
    "BadSetting",
    "NoDevice",
    "Note",
    "NoteKind",
    "OpRecord",
    "Package",
    "Repair",
    "Target",
]
