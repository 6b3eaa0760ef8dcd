import helpers
import numpy as np
import pytest
from scipy import stats

import dubito
from dubito import BNNRegressor
from dubito.validation.leave_one_out import smoothed_log_weights


def test_smoothing_matches_arviz():
    arviz = pytest.importorskip("arviz")
    ratios = np.random.default_rng(0).normal(size=(400, 3)) * [0.3, 1, 3]
    weights, k = smoothed_log_weights(ratios)
    if hasattr(arviz, "psislw"):
        expected_weights, expected_k = arviz.psislw(ratios.T.copy())
    else:  # ArviZ 1 has it in arviz-stats, where it takes the log likelihood
        from arviz_stats.base import array_stats

        expected_weights, expected_k = array_stats.psislw(-ratios.T.copy(), axis=-1)
    np.testing.assert_allclose(k, expected_k, atol=1e-6)
    np.testing.assert_allclose(weights, expected_weights.T, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The model does not suit")
def test_the_score_is_exact_leave_one_out_and_the_best_comes_first():
    x, y, _ = helpers.linear_problem(rows=30)
    settings = {"likelihood": "gaussian:scale=0.5", "standardize": False, "random_state": 0}
    good = BNNRegressor((), prior="gaussian", draws=1000, **settings).fit(x, y)
    bad = BNNRegressor((), prior="gaussian:scale=0.03", **settings).fit(x, y)
    table = dubito.compare({"bad": bad, "good": good}, x, y)

    exact = 0
    for row in range(30):
        others = np.arange(30) != row
        mean, sd = helpers.linear_posterior(x[others], y[others], x[[row]], 1, 0.5)
        exact += stats.norm.logpdf(y[row], mean, np.hypot(sd, 0.5)).item()
    assert list(table.index) == ["good", "bad"]
    assert table["elpd"]["good"] == pytest.approx(exact, abs=0.3)
    assert table["elpd_diff"]["bad"] < -2 * table["se_diff"]["bad"] < 0

    with pytest.warns(UserWarning, match="as on new rows"):
        table = dubito.compare({"bad": bad, "good": good}, x, y + 0.1)
    assert table["elpd"]["good"] == pytest.approx(
        good.predict_distribution(x).log_density(y + 0.1).sum()
    )
