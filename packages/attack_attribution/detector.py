"""What every image detector is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from forensic_core.estimator import Classifier

#: Each is (height, width, 3) uint8, and they may differ in size.
Images: TypeAlias = Sequence[np.ndarray]


@dataclass(kw_only=True)
class Detector(Classifier[Images]):
    """Names the attack in an image. `attack_attribution.classes` says what its labels mean."""

    #: Whether it moves perturbations between photos. Only then can it learn from photos that were
    #: never attacked, without taking their content for a sign of being clean.
    transplants: ClassVar[bool] = False

    def embed(self, inputs: Images) -> np.ndarray:
        """(n, features) how the detector sees each image; by default, its log scores."""
        return np.log(self.predict_proba(inputs) + 1e-12)
