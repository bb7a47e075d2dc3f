"""What every classifier of either half must do."""

import numpy as np
from sklearn.base import clone

from forensic_core import model_file
from forensic_core.estimator import Classifier


def check_classifier(classifier, train, labels, test, take, tmp_path, tolerance=1e-4):
    """`take(inputs, rows)` selects rows. Returns the fitted copy."""
    settings = classifier.get_params()
    fitted = clone(classifier)
    assert fitted.fit(train, labels) is fitted
    assert fitted.get_params() == settings, "fitting changed a setting"
    assert list(fitted.classes_) == sorted(set(labels))

    scores = fitted.predict_proba(test)
    assert scores.shape == (len(test), len(fitted.classes_))
    assert (scores >= 0).all()
    answered = scores.any(axis=1)
    assert answered.any()
    np.testing.assert_allclose(scores[answered].sum(axis=1), 1, atol=1e-4)
    assert list(fitted.predict(test)[answered]) == list(
        fitted.classes_[scores[answered].argmax(axis=1)]
    )

    def same(other, expected, why):
        np.testing.assert_allclose(other, expected, atol=tolerance, err_msg=why)

    same(clone(classifier).fit(train, labels).predict_proba(test), scores, "not seeded")

    model_file.save(tmp_path / "model", fitted)
    loaded = model_file.load(tmp_path / "model", Classifier)
    assert loaded.get_params() == settings
    same(loaded.predict_proba(test), scores, "changed by saving and loading")

    for rows in (np.array([len(test) - 1]), np.arange(len(test))[::-2]):
        same(fitted.predict_proba(take(test, rows)), scores[rows], "depends on its batch")
    return fitted
