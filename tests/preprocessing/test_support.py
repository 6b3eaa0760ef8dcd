"""The region that the training rows cover."""

import numpy as np

from dubito.data.support import Support


def test_the_order_of_the_rows_does_not_change_which_rows_are_far():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(400, 3))
    points[1::2, 0] += 30  # Two kinds of row alternate.
    probes = rng.normal(size=(500, 3)) * [20, 6, 6]
    first, second = (
        Support.of(np.arange(3), rows, True).is_far(probes)
        for rows in (points, rng.permutation(points))
    )
    assert 0.1 < first.mean() < 0.9
    np.testing.assert_array_equal(first, second)
