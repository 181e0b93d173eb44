"""Chooses the mutants of one conversion: seeded attempts, of which the visible ones are kept."""

from __future__ import annotations

import hashlib
import json
import os
import random
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnxruntime

from benchmarks.verdicts import domain, mutations, screening
from benchmarks.verdicts.harness import Conversion
from benchmarks.verdicts.screening import Screen

KINDS_PER_CONVERSION = 4
_ATTEMPTS = 5
"""For each kind, until one is visible."""
_RARE_KINDS = {"wrong indices": 4, "small column": 1}
"""Few graphs have a place for these, so each that has gets this many beside its other kinds."""


@dataclass(frozen=True)
class Mutant:
    kind: str
    description: str
    graph: onnx.ModelProto


class Planter:
    def __init__(self, conversion: Conversion) -> None:
        self._conversion = conversion
        self._original = onnx.load(conversion.path)
        self._screen = Screen(self._original, conversion.model.domain, conversion.dtype)
        self._seed = f"{conversion.model.name} {conversion.dtype}"

    def mutants(self, cache: Path) -> list[Mutant]:
        """The cache holds which attempts were kept. It never holds a verdict of the plugin's."""
        path = cache / f"{self._key()}.json"
        if not path.exists():
            cache.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.getpid()}")
            partial.write_text(json.dumps(self._kept()))
            partial.replace(path)
        attempts = [self._attempt(*kept) for kept in json.loads(path.read_text())]
        return [mutant for mutant in attempts if mutant]

    def _key(self) -> str:
        digest = hashlib.sha256(self._conversion.path.read_bytes())
        for source in (__file__, domain.__file__, mutations.__file__, screening.__file__):
            digest.update(Path(source).read_bytes())
        digest.update(f"{self._seed}{self._conversion.model.domain}".encode())
        digest.update(onnxruntime.__version__.encode())
        return digest.hexdigest()[:32]

    def _kept(self) -> list[tuple[str, int]]:
        kinds = [kind for kind in mutations.KINDS if kind not in _RARE_KINDS]
        random.Random(self._seed).shuffle(kinds)
        kept: list[tuple[str, int]] = []
        for kind in kinds:
            if len(kept) < KINDS_PER_CONVERSION:
                kept += self._visible(kind, 1)
        for kind, count in _RARE_KINDS.items():
            kept += self._visible(kind, count)
        return kept

    def _visible(self, kind: str, count: int) -> list[tuple[str, int]]:
        """Up to `count` attempts at one kind, all visible and all different."""
        kept, tried = [], set()
        for number in range(count * _ATTEMPTS):
            mutant = self._attempt(kind, number)
            if mutant is None or mutant.description in tried:
                continue
            tried.add(mutant.description)
            if self._screen.is_visible(mutant.graph):
                kept.append((kind, number))
            if len(kept) == count:
                break
        return kept

    def _attempt(self, kind: str, number: int) -> Mutant | None:
        model = onnx.ModelProto()
        model.CopyFrom(self._original)
        rng = random.Random(f"{self._seed} {kind} {number}")
        slight = mutations.SLIGHT[self._conversion.dtype]
        site = mutations.Site(model.graph, rng, slight, self._screen.magnitudes)
        description = mutations.KINDS[kind](site)
        return Mutant(kind, description, model) if description else None
