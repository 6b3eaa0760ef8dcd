import numpy as np
import pytest

from dubito import BNNRegressor, load
from dubito.data.relations import Relations
from dubito.preprocessing.surrogate import find_whitening, left_over


def twin_sensors(rows=2400):
    """Three readings of one quantity, and the small difference of the first two."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 1)) + 0.03 * rng.normal(size=(rows, 3))
    return x, (x[:, 0] - x[:, 1]) / 0.03, 0.1 * rng.normal(size=rows)


def test_only_a_target_that_follows_the_difference_earns_it():
    x, difference, noise = twin_sensors()
    x = np.column_stack([x, x[:, 0] > 2])
    assert find_whitening(x, [0, 1, 2], (np.sin(3 * x[:, 0]) + noise)[:, None]) is None
    y = (np.sin(2 * difference) + noise)[:, None]
    assert find_whitening(x[:500], [0, 1, 2], y[:500]) is None
    whitened = x @ find_whitening(x, [0, 1, 2], y)
    assert np.linalg.cond(np.cov(whitened[:, :3].T)) < 6
    np.testing.assert_array_equal(whitened[:, 3], x[:, 3])


def test_residuals_are_those_of_a_fit_without_the_row():
    x, difference, _ = twin_sensors(400)
    y, moved = difference[:, None], difference[:, None] + 5.0 * (np.arange(400) == 7)[:, None]
    assert (left_over(x, moved) - left_over(x, y))[7, 0] == pytest.approx(5, rel=0.01)


def test_made_up_cells_follow_the_conditional_gaussian():
    x = twin_sensors(40_000)[0] + [1, 2, 3]
    relations = Relations.of(x[:5000], np.ones(5000), {}, [0, 1, 2], every=True)
    covariance = np.cov(x[:5000].T)
    filled = np.random.default_rng(1).permuted(x, axis=0)
    filled[:, 2] = x[:, 2]
    relations.reconcile(filled, np.broadcast_to([True, True, False], x.shape))
    np.testing.assert_array_equal(filled[:, 2], x[:, 2])
    np.testing.assert_allclose(filled.mean(axis=0), x.mean(axis=0), atol=0.002)
    np.testing.assert_allclose(*map(np.linalg.eigvalsh, (np.cov(filled.T), covariance)), rtol=0.04)


def test_a_fit_follows_a_small_difference_and_survives_a_gap(tmp_path):
    x, difference, noise = twin_sensors()
    truth = np.sin(2 * difference)
    fitted = BNNRegressor(effort="quick", random_state=0).fit(x[:2100], (truth + noise)[:2100])
    fitted.save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert np.sqrt(np.mean((model.predict(x[2100:]) - truth[2100:]) ** 2)) < 0.07
    np.testing.assert_allclose(model.relevance()["mean"], [1, 1, 0], atol=0.15)
    mean, sd = model.predict([[1, np.nan, 1], [1.02, 1, np.nan]], return_std=True)
    np.testing.assert_allclose(mean, [0, np.sin(4 / 3)], atol=0.25)
    np.testing.assert_allclose(sd, [0.7, 0.1], atol=0.12)
    with pytest.warns(UserWarning, match="move together"):
        model.partial_dependence(x[:5], 0)
