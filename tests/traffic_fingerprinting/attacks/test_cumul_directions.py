from dataclasses import replace

import numpy as np
from toy_pages import visit_pages

from traffic_fingerprinting.attacks import ATTACKS


def test_it_is_cumul_with_the_sizes_hidden():
    train, test = visit_pages(range(3), 8), visit_pages(range(3), 3, seed=1)
    settings = {"cost": 2.0**11, "gamma": 0.5}
    blind = ATTACKS.create("cumul_directions", **settings).fit(train, train.labels)
    on_cells = ATTACKS.create("cumul", **settings).fit(train.as_cells(), train.labels)
    resized = replace(test, sizes=np.sign(test.sizes) * 77)
    np.testing.assert_array_equal(
        blind.predict_proba(resized), on_cells.predict_proba(test.as_cells())
    )
