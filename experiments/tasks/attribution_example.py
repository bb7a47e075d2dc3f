"""One photo before and after a strong attack, as the front ends show it."""

from dataclasses import dataclass

from matplotlib.figure import Figure

from attack_attribution import corpus, figures, protocols
from attack_attribution.images import photos
from experiments.cell import Cell, Data, Outcome, Task

#: SpaceX released this launch photo into the public domain, so the figure may be published.
PHOTO = "rocket.jpg"


@dataclass(kw_only=True)
class AttributionExample(Task):
    """The paper's Figure 3, for PGD with this step size (in grey levels) and number of steps."""

    protocol: str = "released"
    victim: str = "resnet50"
    step_size: float = 3
    steps: int = 16

    def fingerprint(self, data: Data) -> str:
        return _photo().digest

    def run(self, cell: Cell) -> Outcome:
        attacked = self._pair().records[1]
        metrics = {"linf": attacked.linf, "l2": attacked.l2, "fooled": float(bool(attacked.fooled))}
        return Outcome(metrics, figures={"front_ends": self.figure()})

    def figure(self) -> Figure:
        pair = self._pair()
        return figures.front_ends_figure(dict(zip(pair.labels, pair, strict=True)))

    def _pair(self) -> corpus.Corpus:
        """The clean photo and the attacked one."""
        row = {"family": "pgd", "step_size": self.step_size, "steps": self.steps}
        attacks = protocols.grid(self.protocol, [row])
        return corpus.generate(corpus.every_attack([photos.View(_photo())], [self.victim], attacks))


def _photo() -> photos.Photo:
    return next(photo for photo in photos.samples() if photo.path.name == PHOTO)
