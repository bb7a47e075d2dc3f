"""The scikit-learn estimator protocol, without the second that importing scikit-learn takes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from forensic_core.errors import unknown
from forensic_core.predictions import ClassTable, Predictions

Inputs = TypeVar("Inputs")


@dataclass(kw_only=True)
class Method:
    """Anything chosen by name and configured by settings, which are its dataclass fields.

    What it learns goes in attributes ending in `_`, and is what a model file stores.
    """

    #: Raise this when a change alters results, so that recorded ones are run again.
    version: ClassVar[int] = 1

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self) if item.init}

    def set_params(self, **settings: Any) -> Self:
        known = self.get_params()
        for name, value in settings.items():
            if name not in known:
                raise unknown("setting", name, known)
            setattr(self, name, value)
        return self


@dataclass(kw_only=True)
class Classifier(Method, ABC, Generic[Inputs]):
    """A method that learns to name its inputs. No prediction depends on the rest of its batch."""

    seed: int = 0

    if TYPE_CHECKING:  # at run time an annotation here would make it a setting
        classes_: np.ndarray = field(init=False)

    @abstractmethod
    def fit(self, inputs: Inputs, labels: np.ndarray) -> Self:
        """Learn from (n,) string labels, and set `classes_` to their sorted distinct values."""

    @abstractmethod
    def predict_proba(self, inputs: Inputs) -> np.ndarray:
        """(n, classes) scores. A row sums to 1, or is all zero to abstain."""

    def predict_record(self, inputs: Inputs) -> Predictions:
        return Predictions.from_scores(ClassTable.of(self.classes_), self.predict_proba(inputs))

    def predict(self, inputs: Inputs) -> np.ndarray:
        """(n,) class names; an abstention is the empty string."""
        return self.predict_record(inputs).labels
