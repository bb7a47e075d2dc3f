import numpy as np
import pytest

from traffic_fingerprinting import datasets
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.identification import Identifier


@pytest.fixture(scope="session")
def lab():
    """A model of fifteen lab pages, later visits to them, and later visits to the other pages."""
    (split,) = datasets.splits("lab_tls")
    sites = np.unique(split.train.labels)[:15]
    learned = split.train.take(np.isin(split.train.labels, sites))
    known = np.isin(split.test.labels, sites)
    model = Identifier(attack=ATTACKS.create("ngram"), folds=4).fit(learned)
    return model, split.test.take(known), split.test.take(~known)
