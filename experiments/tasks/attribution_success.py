"""How often the attacks fool their victim once they are saved with 8 bits."""

from dataclasses import asdict, dataclass
from typing import ClassVar

from attack_attribution import corpus, scoring
from attack_attribution.images import photos
from experiments.cell import Cell, Outcome
from experiments.tasks._attribution import GridTask, photos_of


@dataclass(kw_only=True)
class AttackSuccess(GridTask):
    headline: ClassVar[tuple[str, ...]] = ("fooled", "reached_target")

    def run(self, cell: Cell) -> Outcome:
        sources = photos.split(photos_of(cell.data)).test
        views = self.views(sources, self.test_size, self.test_views)
        records = [record for record in corpus.generate(self.jobs(views)).records if record.attack]
        by_label = {
            attack.label(victim): scoring.success(
                [r for r in records if r.victim == victim and r.attack == asdict(attack)]
            )
            for victim in self.victims
            for attack in self.grid()
        }
        return Outcome(scoring.success(records) | {"views": len(views)}, by_label)
