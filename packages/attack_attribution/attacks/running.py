"""Running a batch of families against one network, and keeping the stops on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from attack_attribution.attacks.adapter import Goal
from attack_attribution.attacks.family import Family, Position
from forensic_core import training


@dataclass
class Run:
    """One image under one family. An image larger than the victim's input is resized for it."""

    family: Family
    #: (side, side, 3) float32 grey levels.
    clean: np.ndarray
    goal: Goal = "untargeted"
    #: Whether that resize averages all pixels, or reads only the nearest four.
    antialias: bool = True
    change: np.ndarray = field(init=False)

    def move(self, change: np.ndarray) -> None:
        bound = self.family.epsilon or 255
        change = change.clip(-bound, bound).astype(np.float32)
        # What one photo clips away, the next may have room for.
        self.change = (
            change if self.family.roams else (self.clean + change).clip(0, 255) - self.clean
        )


def advance(
    rng: Generator, network: nn.Module | None, runs: Sequence[Run], side: int
) -> Iterator[tuple[int, int]]:
    """Take all steps, yielding (row, steps done) whenever `runs[row].change` is worth keeping.

    `network` is shown images of `side` px. It is a classifier or, if it gives planes and not
    logits, an encoder.
    """
    for run in runs:
        run.move(run.family.start(rng, run.clean))
    objective = _Objective(rng, network, runs, side) if network else None
    for step in range(1, max(run.family.steps for run in runs) + 1):
        rows = [row for row, run in enumerate(runs) if step <= run.family.steps]
        slopes = objective.slopes(rows) if objective else [(runs[r].change, 0.0) for r in rows]
        for row, (gradient, lead) in zip(rows, slopes, strict=True):
            run = runs[row]
            at = Position(run.clean, run.change, gradient, lead, step)
            run.move(run.family.step(rng, at))
            if run.family.keeps(at):
                yield row, step


class _Objective:
    def __init__(self, rng: Generator, network: nn.Module, runs: Sequence[Run], side: int) -> None:
        self._rng, self._network, self._runs, self._side = rng, network, runs, side
        with torch.no_grad():
            shown = [self._resized(run, _tensor(run.clean)) for run in runs]
            self._answers = network(torch.cat(shown) / 255).float()
        self._random = rng.integers(self._answers.shape[1], size=len(runs)).tolist()

    def slopes(self, rows: Sequence[int]) -> list[tuple[np.ndarray, float]]:
        """Each row's gradient in its change, and its lead."""
        changes = [_tensor(self._runs[row].change).requires_grad_() for row in rows]
        photos = [self._photo(row) for row in rows]
        shown = []
        for row, photo, change in zip(rows, photos, changes, strict=True):
            run, image = self._runs[row], _tensor(self._runs[photo].clean) + change
            shown.append(run.family.present(self._rng, self._resized(run, image)))
        batch = (torch.cat(shown) / 255).contiguous(memory_format=torch.channels_last)
        outputs = self._network(batch).float()
        values, leads = zip(*map(self._value, rows, photos, outputs), strict=True)
        gradients = torch.autograd.grad(torch.stack(values).sum(), changes)
        arrays = (gradient[0].permute(1, 2, 0).cpu().numpy() for gradient in gradients)
        return list(zip(arrays, leads, strict=True))

    def _photo(self, row: int) -> int:
        """The row whose photo this row's step is taken on."""
        run = self._runs[row]
        if not run.family.roams:
            return row
        alike = [i for i, other in enumerate(self._runs) if other.clean.shape == run.clean.shape]
        return int(self._rng.choice(alike))

    def _resized(self, run: Run, image: Tensor) -> Tensor:
        if image.shape[-1] == self._side:
            return image
        return functional.interpolate(image, self._side, mode="bilinear", antialias=run.antialias)

    def _value(self, row: int, photo: int, output: Tensor) -> tuple[Tensor, float]:
        run = self._runs[row]
        if output.ndim > 1:
            return self._distance(run.goal, output, row), -np.inf
        label = (
            int(self._answers[photo].argmax()) if run.goal == "untargeted" else self._random[row]
        )
        rival = output.scatter(0, torch.tensor([label], device=output.device), -torch.inf)
        sign = 1 if run.goal == "targeted" else -1
        lead = sign * (output[label] - rival.max())
        # The log-odds slope the same way as the cross-entropy, and never flatten to zero.
        odds = sign * (output[label] - rival.logsumexp(0))
        return lead if run.family.uses_lead else odds, lead.item()

    def _distance(self, goal: Goal, code: Tensor, row: int) -> Tensor:
        """Cloaks draw an image's code towards nothing or another image's, or away from its own."""
        if goal == "away":
            return (code - 0.99 * self._answers[row]).square().sum()
        return -(code - (goal == "targeted") * self._answers[row - 1]).square().sum()


def _tensor(pixels: np.ndarray) -> Tensor:
    return torch.tensor(pixels, device=training.device()).permute(2, 0, 1)[None]
