"""A classifier's answers, kept in the cache, so that a new scanner is quickly judged."""

from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import numpy as np

from attack_attribution import victims
from attack_attribution.investigation.witness import Reaction, Restoration, Witness
from forensic_core import cache
from forensic_core.files import atomic


class Remembering(Witness):
    def prediction(self, pixels: np.ndarray) -> int:
        (logits,) = self._recall("logits", pixels, lambda: self.classifier.logits([pixels]))
        return int(logits.argmax())

    def question(self, pixels: np.ndarray) -> Reaction:
        ask = super().question
        logits, copies, alignment = self._recall("question", pixels, lambda: astuple(ask(pixels)))
        return Reaction(logits, copies, float(alignment))

    def restore(self, pixels: np.ndarray, reaction: Reaction) -> Restoration:
        ask = super().restore
        label, ownership = self._recall("restore", pixels, lambda: astuple(ask(pixels, reaction)))
        return Restoration(int(label), float(ownership))

    def _recall(self, what: str, pixels: np.ndarray, ask: Callable[[], Any]) -> list[np.ndarray]:
        key = cache.key(what, pixels, victims.identity(self.classifier.name), self.version)
        file = cache.cache_dir("incident", "answers") / f"{key}.npz"
        if not file.exists():
            answers = ask()
            with atomic(file) as draft:
                np.savez(draft, *answers)
        with np.load(file) as stored:
            return list(stored.values())
