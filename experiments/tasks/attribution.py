"""The experiment of Goebel et al.: attack photos, train a detector, and test it on other photos."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

from attack_attribution import controls, corpus, figures, scoring
from attack_attribution.attacks.protocols import PROTOCOLS
from attack_attribution.classes import CLEAN, in_reading_order
from attack_attribution.corpus import Corpus
from attack_attribution.detector import Detector
from attack_attribution.images import photos
from experiments.cell import Cell, Data, Outcome
from experiments.records import RunRecord
from experiments.reporting.sections import Entry, Table, detail, number
from experiments.tasks._attribution import (
    SAMPLES,
    TrainingTask,
    attacked_corpus,
    photos_of,
    views_of,
)
from forensic_core import evaluation, plots, progress
from forensic_core.estimator import added_setting
from forensic_core.evaluation import Metrics
from forensic_core.predictions import Predictions

#: The most test images of each class in the t-SNE figure.
MAPPED_PER_CLASS = 25


@dataclass(kw_only=True)
class Attribution(TrainingTask):
    """The paper's Tables 2 to 6 for one detector, with a control of harmless images.

    Settings:
        test_views: Test images for each attack on each victim. None takes one of each test photo.
        test_size: Their side, in pixels.
        clean_views: Clean test images. None takes one of each test photo.
        rotate_views: Each attack takes the next of those views; otherwise all take the first ones.
        scored_on: `validation` scores on the validation photos, to choose a detector's settings.
        other_sources: Sets of clean photos from elsewhere, for the control.
    """

    headline: ClassVar[tuple[str, ...]] = (
        *("detection_balanced_accuracy", "unseen_detected"),
        *(f"{question}_balanced_accuracy" for question in [*scoring.QUESTIONS][1:]),
        *(
            f"{parameter}_{error}"
            for parameter in ("fgsm_step_size", "pgd_step_size", "pgd_steps")
            for error in ("rmse", "constant_rmse")
        ),
        *("auroc", "tpr_at_1_fpr", "fooled", "clean_flagged", "gaussian_noise_flagged"),
    )

    test_views: PositiveInt | None = None
    test_size: int = photos.PAPER_SIZE
    clean_views: PositiveInt | None = None
    rotate_views: bool = False
    scored_on: Literal["test", "validation"] = added_setting("test", before="test")
    other_sources: list[str] = field(default_factory=list)

    def run(self, cell: Cell) -> Outcome:
        if cell.data == Data(SAMPLES):
            progress.note(
                "This is a small demonstration, on tiles of ten photos that come with scikit-image "
                "and scikit-learn. For the real experiment, add data=imagenet profile=full."
            )
        others = {name: photos_of(Data(name)) for name in self.other_sources}
        split = photos.split(photos_of(cell.data))
        if self.scored_on == "validation":
            split = photos.Split(split.train, [], split.validation)
        train, test = self.training_corpus(cell.model, split), self._test_corpus(split)
        progress.note(f"The corpus is listed in {train.manifest} and {test.manifest.name}")
        detector: Detector = cell.model.fit(train, train.labels)

        protocol = PROTOCOLS[self.protocol]
        predictions = scoring.with_class_table(detector.predict_record(test))
        metrics = self._metrics(predictions, test) | _sizes(train, test)
        for name, images, origins in chain(
            controls.other_sources(others, self.test_size), controls.harmless_noise(test)
        ):
            answers = scoring.with_class_table(detector.predict_record(images))
            metrics |= evaluation.rate(
                f"{name}_flagged", scoring.flagged(answers, protocol), origins
            )

        details = _confusions(predictions, test) | _feature_map(detector, test, cell.seed)
        details["attacks"] = self._each_attack(predictions, test)
        name = cell.config["model"]["name"]
        pictures = {
            "confusion": plots.confusion_figure(details["confusion"], details["classes"], name),
            "tsne": figures.clusters_figure({name: (details["points"], details["point_labels"])}),
        }
        return Outcome(metrics, details, pictures, detector)

    @classmethod
    def report(cls, record: RunRecord) -> dict[str, Table]:
        rows: list[list[Entry | str]] = [
            [
                label,
                "yes" if label in record.details["classes"] else "no",
                number(metrics["detected_n"]),
                *(detail(record, metrics, name) for name in ("detected", "auroc", "tpr_at_1_fpr")),
            ]
            for label, metrics in record.details["attacks"].items()
        ]
        columns = ["Attack", "Trained on", "Images", "Flagged", "AUROC", "Caught at 1 %"]
        alarm = "This detector flags every clean image, so its rates of detection mean nothing."
        notes = [alarm] if record.metrics["clean_flagged"] == 1 else []
        return {"attacks": Table("Detection of each attack (%)", columns, rows, notes)}

    def _test_corpus(self, split: photos.Split) -> Corpus:
        attacked = views_of(split.test, self.test_size, self.test_views)
        clean = views_of(split.test, self.test_size, self.clean_views)
        jobs = (
            corpus.in_turn(clean, self.victims, self.grid(), len(attacked), self.corpus_seed)
            if self.rotate_views
            else self.jobs(attacked)
        )
        return attacked_corpus([*jobs, *map(corpus.Job, clean)])

    def _metrics(self, predictions: Predictions, test: Corpus) -> Metrics:
        protocol, truth, sources = PROTOCOLS[self.protocol], test.labels, test.column("photo")
        clean, alarms = truth == CLEAN, scoring.flagged(predictions, protocol)
        metrics = scoring.classification(predictions, truth, sources, protocol)
        return {
            **metrics,
            **{f"accuracy{end}": metrics[f"class_accuracy{end}"] for end in ("", "_low", "_high")},
            **scoring.estimation(predictions, truth, sources, protocol),
            **scoring.ranking(predictions, truth, sources),
            **scoring.success([record for record in test.records if record.attack]),
            **evaluation.rate("clean_flagged", alarms[clean], sources[clean]),
        }

    def _each_attack(self, predictions: Predictions, test: Corpus) -> dict[str, Metrics]:
        truth, sources = test.labels, test.column("photo")
        alarms, found = scoring.flagged(predictions, PROTOCOLS[self.protocol]), {}
        for label in in_reading_order(truth[truth != CLEAN]):
            rows, both = truth == label, np.isin(truth, [label, CLEAN])
            found[label] = evaluation.rate("detected", alarms[rows], sources[rows])
            found[label] |= scoring.ranking(predictions.take(both), truth[both], sources[both])
        return found


def _sizes(train: Corpus, test: Corpus) -> Metrics:
    learned, tested = (images.where(images.labels != CLEAN) for images in (train, test))
    return {
        "train_views": len(set(learned.column("original"))),
        "train_photos": len(set(learned.column("photo"))),
        "clean_train_photos": len(set(train.column("photo"))),
        "attacked_test_views": np.unique_counts(tested.labels).counts.max(),
        "attacked_test_photos": len(set(tested.column("photo"))),
    }


def _confusions(predictions: Predictions, test: Corpus) -> dict[str, Any]:
    truth, sources = test.labels, test.column("photo")
    right = predictions.labels == truth
    names = predictions.classes.names
    return {
        "classes": names,
        "confusion": evaluation.confusion_matrix(predictions, truth),
        "recalls": [
            evaluation.rate("recall", right[truth == n], sources[truth == n]) for n in names
        ],
    }


def _feature_map(detector: Detector, test: Corpus, seed: int) -> dict[str, Any]:
    truth = test.labels
    rows = np.concatenate(
        [np.flatnonzero(truth == n)[:MAPPED_PER_CLASS] for n in detector.classes_]
    )
    points = figures.project(detector.embed([test[row] for row in rows]), seed)
    return {"points": points.astype(float).round(1), "point_labels": truth[rows]}
