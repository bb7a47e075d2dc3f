"""The trained detector: pixels in, a verdict out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from attack_attribution.fingerprint import tiles
from attack_attribution.fingerprint.features import describe_image
from attack_attribution.fingerprint.network import Network
from attack_attribution.images.reading import to_bytes
from attack_attribution.scanning import estimates, pooling
from attack_attribution.scanning.verdict import UNKNOWN, Verdict
from forensic_core import model_file
from forensic_core.errors import UserError, parameter
from forensic_core.estimator import Method

SHIPPED = Path(__file__).with_name("scanner.safetensors")
#: The default share of false alarms, and the range that is allowed.
FPR, LOWEST_FPR, HIGHEST_FPR = 0.01, 0.001, 0.5
#: A family or victim less likely than this is called unknown.
NAMING_CONFIDENCE = 0.5
#: A flat image's values span at most this many grey levels in each channel.
FLAT_RANGE = 1
TOO_SMALL = f"The image is under {tiles.SMALLEST} pixels on a side, too small to judge."
TOO_FLAT = "The image is one flat colour, with no texture to judge."
TOO_COMPRESSED = "The image is compressed so strongly that an attack would no longer show."
TOO_CLOSE = "The image shows signs of an attack, but harmless noise can look the same."


@dataclass(kw_only=True)
class Scanner(Method):
    """Made by `recipe.training.Recipe.train`. Its fields are all that a model file holds."""

    network: Network
    #: The answers of the `family` and `victim` heads.
    names: dict[str, list[str]]
    #: What each head's pooled logits are multiplied by, so that its probabilities are calibrated.
    sharpness: dict[str, float]
    #: Added to the log-odds of an attack, after that.
    offset: float
    #: The probability from which an image is called adversarial.
    threshold: float

    def scan(self, pixels: np.ndarray, fpr: float = FPR) -> Verdict:
        """The verdict on (H, W, 3) grey levels."""
        return self.examine(pixels, fpr)[0]

    def examine_all(
        self, images: Sequence[np.ndarray], fpr: float = FPR
    ) -> list[tuple[Verdict, np.ndarray | None]]:
        return [self.examine(pixels, fpr) for pixels in images]

    def examine(self, pixels: np.ndarray, fpr: float = FPR) -> tuple[Verdict, np.ndarray | None]:
        """The verdict, and the (rows, columns) probability of an attack in each tile."""
        check_fpr(fpr)
        pixels = to_bytes(pixels)
        if min(pixels.shape[:2]) < tiles.SMALLEST:
            return Verdict("inconclusive", reason=TOO_SMALL), None
        if np.max(pixels.max(axis=0).max(axis=0) - pixels.min(axis=0).min(axis=0)) <= FLAT_RANGE:
            return Verdict("inconclusive", reason=TOO_FLAT), None
        logits = self.network.logits(describe_image(pixels))
        heat = self._probability(pooling.log_odds(logits["attacked"]))
        return self.judge(pooling.pool(logits)), heat

    def judge(self, pooled: dict[str, np.ndarray]) -> Verdict:
        probability = round(float(self._probability(pooling.log_odds(pooled["attacked"]))), 4)
        shares = {name: softmax(self.sharpness[name] * values) for name, values in pooled.items()}
        if probability >= self.threshold:
            attack, victim = (self._name(head, shares[head]) for head in ("family", "victim"))
            return _with_estimates(Verdict("adversarial", probability, attack, victim), shares)
        if probability > 0.5:
            return Verdict("inconclusive", probability, reason=TOO_CLOSE)
        if shares["compressed"][1] > 0.5:
            return Verdict("inconclusive", probability, reason=TOO_COMPRESSED)
        return Verdict("clean", probability)

    def _probability(self, odds: np.ndarray) -> np.ndarray:
        return expit(self.sharpness["attacked"] * odds + self.offset)

    def _name(self, head: str, shares: np.ndarray) -> str:
        return self.names[head][shares.argmax()] if shares.max() >= NAMING_CONFIDENCE else UNKNOWN


def load(path: Path = SHIPPED) -> Scanner:
    return model_file.load(path, Scanner)


def check_fpr(fpr: float) -> None:
    if not LOWEST_FPR <= fpr <= HIGHEST_FPR:
        raise UserError(
            f"{parameter('fpr')} must be a fraction from {LOWEST_FPR} to {HIGHEST_FPR}, not {fpr}."
        )


def _with_estimates(verdict: Verdict, shares: dict[str, np.ndarray]) -> Verdict:
    found = {name: estimates.summarise(name, shares[name]) for name in estimates.SCALES}
    if verdict.attack == "fgsm":
        found |= {"step_size": found["epsilon"], "steps": (1, (1, 1))}
    elif verdict.attack == "l2":  # it has no bound in grey levels
        found |= {"epsilon": None, "step_size": None}
    elif verdict.attack == UNKNOWN:
        found |= {"step_size": None, "steps": None}
    epsilon, step_size, steps = (None if item is None else item[0] for item in found.values())
    return replace(
        verdict,
        epsilon=epsilon,
        step_size=step_size,
        steps=None if steps is None else round(steps),
        intervals={name: None if item is None else item[1] for name, item in found.items()},
    )
