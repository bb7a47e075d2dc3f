"""What a classifier's answers on edited copies say of an image.

Questioning costs five forward passes and a backward one. Restoring costs as many again at most.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from attack_attribution.images.reading import to_bytes
from attack_attribution.investigation import detail, edits
from attack_attribution.investigation.classifier import Classifier

#: Edits undo only part of an attack, so this share of the attacked logits is taken off theirs.
EXTRAPOLATION = 0.5
#: From this alignment on, the image holds a faint perturbation that mild edits undo.
FAINT_ATTACK = 4
#: From either of these on, a perturbation was made for this network and did not merely transfer.
OWN_ALIGNMENT, OWN_RESEMBLANCE = 6.5, 0.035
#: Of that resemblance, the share that allows for chance, which is greater in a smaller image.
CHANCE_SHARE = 0.8


@dataclass(frozen=True)
class Reaction:
    #: (classes,) on the image, and (copies, classes) on its mild copies.
    logits: np.ndarray
    copies: np.ndarray
    #: Of the image's detail with the gradient that leads from the rival class to the predicted one.
    alignment: float

    @property
    def prediction(self) -> int:
        return int(self.logits.argmax())

    @property
    def rival(self) -> int:
        return _best(self.copies.mean(axis=0), but=self.prediction)

    def loses(self, share: float) -> bool:
        """Whether the copies take this share of the prediction's lead over its rival."""
        both = (self.logits, self.copies.mean(axis=0))
        lead, left = (logits[self.prediction] - logits[self.rival] for logits in both)
        return bool(left <= (1 - share) * lead)

    @property
    def instability(self) -> float:
        """How far the image's answer lies from its copies', against how far theirs lie apart.

        A photo is just one more of its copies. With many classes, it scores near N(0, 1).
        """
        logits, copies = (x - x.mean(axis=-1, keepdims=True) for x in (self.logits, self.copies))
        usual, least = copies.mean(axis=0), 1e-3 * logits.std() + 1e-9
        shift = (logits - usual) / (np.sqrt(copies.var(axis=0, ddof=1).mean()) + least)
        risen = _best(usual - EXTRAPOLATION * logits, but=self.prediction)
        return float(
            4 * np.log(max(shift.std(), 0.5)) + 0.4 * (shift[self.prediction] - shift[risen])
        )


@dataclass(frozen=True)
class Restoration:
    prediction: int
    #: The evidence that the attack was made for this network. From 1 on, it was.
    ownership: float


@dataclass(frozen=True)
class Witness:
    """Images are as the classifier receives them."""

    #: Raise this when the same image would give other answers.
    version: ClassVar[int] = 1

    classifier: Classifier

    def question(self, pixels: np.ndarray) -> Reaction:
        copies = self.classifier.logits(edits.mild(to_bytes(pixels)))

        def lead(logits: Tensor) -> Tensor:
            prediction = int(logits.argmax())
            return logits[prediction] - logits[_best(copies.mean(axis=0), but=prediction)]

        logits, gradient = self.classifier.slope(pixels, lead)
        return Reaction(logits, copies, detail.alignment(pixels, gradient))

    def restore(self, pixels: np.ndarray, reaction: Reaction) -> Restoration:
        """For an attacked image only: it changes the answer on some honest ones."""
        restored = self._true_class(pixels, reaction)

        def objective(logits: Tensor) -> Tensor:
            """What attacks climb: away from the true class, or towards the one they reached."""
            reached = _log_odds(logits, reaction.prediction) * (restored != reaction.prediction)
            return reached - _log_odds(logits, restored)

        before = detail.denoised(pixels).clip(0, 255)
        resemblance = detail.resemblance(
            pixels - before, self.classifier.slope(before, objective)[1]
        )
        smallness = max(1, edits.USUAL_SIDE / np.sqrt(pixels.size / 3))
        needed = OWN_RESEMBLANCE * (1 + CHANCE_SHARE * (smallness - 1))
        return Restoration(
            restored,
            float(
                max(resemblance / needed, reaction.loses(1) * reaction.alignment / OWN_ALIGNMENT)
            ),
        )

    def _true_class(self, pixels: np.ndarray, reaction: Reaction) -> int:
        votes = reaction.copies.argmax(axis=1) == reaction.rival
        if reaction.alignment >= FAINT_ATTACK and votes.mean() > 0.5:
            return reaction.rival
        worn = self.classifier.logits(edits.harsh(to_bytes(pixels))).mean(axis=0)
        scores = worn - EXTRAPOLATION * reaction.logits
        # An attack that left the answer steady has often failed to change it.
        steadiness = np.clip(1.25 - reaction.instability / 2, 0, 1)
        scores[reaction.prediction] += steadiness * scores.std()
        return int(scores.argmax())


def _best(scores: np.ndarray, but: int) -> int:
    return int(np.where(np.arange(len(scores)) == but, -np.inf, scores).argmax())


def _log_odds(logits: Tensor, label: int) -> Tensor:
    others = logits.clone()
    others[label] = -np.inf
    return logits[label] - others.logsumexp(0)
