import copy
import tracemalloc

import numpy as np
import pytest
from helpers import make_houses, with_all_draws
from scipy import stats

from dubito.estimators.base import fitted_of
from dubito.fitting.coreset import _herded


@pytest.fixture(scope="module")
def found(regressor, houses):
    return regressor.predict_distribution(houses[0][:7])


def test_shapes_and_the_split_of_the_variance(found):
    draws = found.function_draws()
    assert draws.shape == (100, 7)
    assert found.quantile(0.5).shape == (7,)
    assert found.quantile([0.1, 0.5, 0.9]).shape == (7, 3)
    assert np.all(np.abs(found.mean - draws.mean(axis=0)) < 0.15 * found.std)  # by the coreset
    np.testing.assert_allclose(found.model_std, draws.std(axis=0), rtol=0.1)
    np.testing.assert_allclose(found.std**2, found.model_std**2 + found.noise_std**2)


def test_samples_cdf_density_and_quantiles_agree(found):
    samples = found.sample(5000, random_state=0)
    np.testing.assert_array_equal(samples, found.sample(5000, random_state=0))
    upper = found.quantile(0.8)
    np.testing.assert_allclose(found.cdf(upper), 0.8, atol=1e-8)
    np.testing.assert_allclose(np.mean(samples < upper, axis=0), 0.8, atol=0.025)
    slope = (found.cdf(upper + 1e-3) - found.cdf(upper - 1e-3)) / 2e-3
    np.testing.assert_allclose(np.exp(found.log_density(upper)), slope, rtol=1e-5)
    expected = np.mean(np.abs(samples - upper) - np.abs(samples - samples[::-1]) / 2, axis=0)
    np.testing.assert_allclose(found.crps(upper), expected, rtol=0.08)


def test_order_and_batching_of_rows_change_nothing(regressor):
    inputs, _ = make_houses(3300, seed=1)
    inputs.loc[::5, "area"] = np.nan
    whole = regressor.predict_interval(inputs)
    np.testing.assert_allclose(regressor.predict_interval(inputs[::-1])[::-1], whole, rtol=1e-9)
    np.testing.assert_allclose(regressor.predict_interval(inputs[900:]), whole[900:], 1e-9)
    few = regressor.predict_interval(inputs[1490:1590])
    np.testing.assert_allclose(regressor.predict_interval(inputs[1500:1501]), few[[10]], 1e-9)
    np.testing.assert_allclose(few, whole[1490:1590], 0, 1e-6 * whole.std())  # many take float32


def test_memory_does_not_grow_with_draws_times_rows(regressor):
    def peak(rows):
        found = copy.copy(regressor).set_params(n_jobs=1).predict_distribution(make_houses(rows)[0])
        tracemalloc.start()
        found.quantile(0.9)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(48_000) - peak(30_000) < 18_000 * 100  # one copy of the draws is 800 bytes a row


def test_bad_arguments_are_named(found):
    with pytest.raises(ValueError, match="between 0 and 1"):
        found.quantile(90)
    with pytest.raises(ValueError, match=r"shape \(7,\)"):
        found.cdf(np.zeros(3))
    with pytest.raises(ValueError, match="missing"):
        found.crps(np.full(7, np.nan))


def test_class_entropies(classifier, houses):
    found = with_all_draws(classifier).predict_distribution(houses[0][:7])
    draws = found.probability_draws()
    assert draws.shape == (100, 7, 3)
    np.testing.assert_allclose(found.probabilities, draws.mean(axis=0))
    np.testing.assert_allclose(found.entropy, stats.entropy(found.probabilities, axis=1))
    expected = found.entropy - stats.entropy(draws, axis=2).mean(axis=0)
    np.testing.assert_allclose(found.model_entropy, expected, atol=1e-12)


def test_the_coreset_scores_as_all_draws_do(regressor):
    inputs, price = make_houses(2000, seed=1)
    few, whole = (m.predict_distribution(inputs) for m in (regressor, with_all_draws(regressor)))
    assert fitted_of(regressor).posterior.for_means.size <= 50
    np.testing.assert_array_equal(regressor.predict(inputs, return_std=True)[0], few.mean)
    np.testing.assert_allclose(whole.mean, whole.function_draws().mean(axis=0), rtol=1e-6)
    assert np.std(few.mean - price) == pytest.approx(np.std(whole.mean - price), rel=0.01)
    assert few.crps(price).mean() == pytest.approx(whole.crps(price).mean(), rel=0.01)


def test_herding_matches_the_whole_far_better_than_the_first_few_do():
    vectors = np.random.default_rng(0).normal(size=(144, 10))
    vectors -= vectors.mean(axis=0)
    order = _herded(vectors)
    assert sorted(order) == list(range(144))
    assert np.linalg.norm(vectors[order[:25]].mean(axis=0)) < 0.3 * (10 / 25) ** 0.5
