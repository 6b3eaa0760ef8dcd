import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from dubito.fitted.pool import Pool
from dubito.model.distributions.normal import Normal


def mixture_of(means, sds):
    return Pool(Normal(means[:, None, None], 1 / sds[:, None, None]))


@given(st.integers(0, 1000), st.floats(1e-6, 1 - 1e-6), st.sampled_from([0.01, 1.0, 100.0]))
def test_quantiles_invert_the_mixtures_own_cdf(seed, q, spread):
    rng = np.random.default_rng(seed)
    means, sds = rng.normal(0, spread, 7), rng.lognormal(0, 1.5, 7)
    found = mixture_of(means, sds).quantile(q).item()
    assert stats.norm.cdf(found, means, sds).mean() == pytest.approx(q, abs=1e-7)


def test_a_quantile_of_two_far_modes_is_not_a_normals():
    means, sds = np.array([-10.0, 10.0]), np.ones(2)
    expected = optimize.brentq(lambda x: stats.norm.cdf(x, means).mean() - 0.3, -20, 20)
    assert mixture_of(means, sds).quantile(0.3).item() == pytest.approx(expected)


@given(st.integers(0, 1000), st.floats(-30, 30) | st.just(1e4))
def test_crps_matches_the_closed_form(seed, y):
    rng = np.random.default_rng(seed)
    means, sds = rng.normal(0, 1, 50), rng.lognormal(0, 0.7, 50)

    def mean_distance(gap, sd):  # E|N(gap, sd²)|
        return np.mean(gap * (2 * stats.norm.cdf(gap / sd) - 1) + 2 * sd * stats.norm.pdf(gap / sd))

    pairs = mean_distance(means - means[:, None], np.hypot(sds, sds[:, None]))
    expected = mean_distance(y - means, sds) - pairs / 2
    assert mixture_of(means, sds).crps(np.array([[y]])).item() == pytest.approx(expected, rel=1e-4)
