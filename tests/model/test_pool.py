import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from dubito.model.likelihoods.clipped import ClippedDistribution
from dubito.model.likelihoods.normal import Normal, Normals
from dubito.model.likelihoods.rounded import RoundedDistribution
from dubito.prediction.mixture import PredictiveMixture, crps


def mixture_of(means, sds):
    return PredictiveMixture(Normal(means[:, None, None], 1 / sds[:, None, None]))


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
    assert crps(mixture_of(means, sds), np.array([[y]])).item() == pytest.approx(expected, rel=1e-4)


def two_humps(rows, center=0.0, unit=1.0):
    """Two targets; one part's width, and the shares, are the same on every row."""
    rng = np.random.default_rng(rows)
    share, shape = rng.random((9, 2, 1)), (9, 2, rows)
    locations = center + unit * rng.normal(size=(2, *shape))
    sds = unit * rng.lognormal(size=shape), unit * rng.lognormal(size=(9, 2, 1))
    parts = [Normal(own, 1 / sd) for own, sd in zip(locations, sds, strict=True)]

    def cdf(y):
        first, second = map(stats.norm.cdf, (y, y), locations, sds)
        return np.mean(share * first + (1 - share) * second, axis=0)

    return Normals(tuple(zip((share, 1 - share), parts, strict=True))), cdf


@pytest.mark.parametrize(("rows", "center", "unit"), [(1, 0, 1e-60), (16, 1e7, 1), (37, 0, 1e60)])
@pytest.mark.parametrize("q", [1e-9, 0.05, 0.5, 1 - 1e-9])
@pytest.mark.parametrize("fused", [False, True])
def test_quantiles_keep_their_precision_in_any_units_and_in_both_tails(
    rows, center, unit, q, fused
):
    each, cdf = two_humps(rows, center, unit)
    np.testing.assert_allclose(
        cdf(PredictiveMixture(each, fused).quantile(q)), q, rtol=0, atol=1e-5 * min(q, 1 - q)
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda each: each,
        lambda each: ClippedDistribution(each, -0.5, 1.0),
        lambda each: ClippedDistribution(each, 0.0, 1e12),
        lambda each: RoundedDistribution(each, -2, 3),
    ],
)
def test_the_fused_code_agrees_with_numpy(wrap):
    def answers(fused):
        pool = PredictiveMixture(wrap(two_humps(21)[0]), fused)
        return [pool.mean, *pool.moments, pool.quantile(0.2), crps(pool, np.ones((2, 21)))]

    found = answers(True)
    np.testing.assert_allclose(found, expected := answers(False), rtol=2e-6, atol=1e-6)
    assert not np.array_equal(found, expected)


def test_a_usual_quantile_takes_about_two_passes_over_the_draws(monkeypatch):
    rng, near, passes = np.random.default_rng(0), PredictiveMixture._near, []
    core = Normal(rng.normal(0, 0.3, (200, 1, 50)), rng.lognormal(0, 0.2, (200, 1, 50)))
    each = Normals(((0.95, core), (0.05, Normal(core.location, core.inverse_sd / 2.5))))
    monkeypatch.setattr(
        PredictiveMixture, "_near", lambda pool, y: passes.append(y.size) or near(pool, y)
    )
    PredictiveMixture(each, fused=True).quantile(0.05)
    assert sum(passes) < 2.3 * 50
