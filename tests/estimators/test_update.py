import helpers
import numpy as np
import pytest
from sklearn.base import clone

import dubito
from dubito import BNNRegressor


def test_a_linear_model_updates_to_the_posterior_of_all_rows(tmp_path):
    x, y, new = helpers.linear_problem(rows=60)
    model = BNNRegressor((), prior="gaussian", likelihood="gaussian:scale=0.5", standardize=False)
    model.set_params(chains=2, draws=1000, random_state=0).fit(x[:30], y[:30]).save(tmp_path / "m")
    model = dubito.load(tmp_path / "m").update(x[30:], y[30:])
    helpers.assert_agrees(model, new, helpers.linear_posterior(x, y, new, 1, 0.5))
    for seen in (slice(30), slice(30, 60)):
        with pytest.raises(ValueError, match="was fitted on"):
            model.calibrate(x[seen], y[seen])


@pytest.mark.slow
@pytest.mark.parametrize("inputs", [1, 3])
def test_half_the_range_and_then_the_other_is_close_to_a_refit(inputs):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (1400, inputs))
    y = np.sin(2 * x[:, 0]) + 0.1 * x[:, 0] * x[:, -1] + rng.normal(0, 0.15, 1400)
    left, right = (np.flatnonzero(side[:400]) for side in (x[:, 0] < 0, x[:, 0] >= 0))
    refit = BNNRegressor(random_state=0).fit(x[:400], y[:400])
    updated = clone(refit).fit(x[left], y[left]).update(x[right], y[right])
    found, best = (
        m.predict_distribution(x[400:]).log_density(y[400:]).mean() for m in (updated, refit)
    )
    assert found > best - 0.15


def test_an_update_cannot_add_a_class(classifier, houses):
    with pytest.raises(ValueError, match="cannot add a class"):
        classifier.update(houses[0][:2], ["cheap", "priceless"])
