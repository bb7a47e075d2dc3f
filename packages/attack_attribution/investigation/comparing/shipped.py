"""What the attributor that comes with Telltrace is trained on: the shipped scanner's attacks.

`python -m attack_attribution.investigation.comparing.shipped` trains it again, in place.
"""

from collections.abc import Sequence

from attack_attribution import shipped, training
from attack_attribution.images import photos
from attack_attribution.images.photos import Photo
from attack_attribution.investigation.comparing.attributor import Attributor
from attack_attribution.investigation.comparing.comparison import SHIPPED
from attack_attribution.investigation.comparing.examples import examples
from forensic_core import catalogue, model_file


def retrain(source: Sequence[Photo]) -> Attributor:
    learned, _ = training.sample_attacks(photos.split(source), shipped.VICTIMS | shipped.STRANGERS)
    return Attributor().fit(examples(learned))


if __name__ == "__main__":
    model_file.save(SHIPPED, retrain(photos.find(catalogue.locate("imagenet"))))
