"""The input stage, against hat functions written from the manual."""

import numpy as np
import pandas as pd
import pytest
from helpers import hats
from sklearn.linear_model import RidgeCV

from dubito import BNNRegressor, load
from dubito.estimators.base import fitted_of
from dubito.model.stage import Stage


def test_a_curve_is_a_sum_of_hats_and_a_level_is_its_entry():
    stage, rng = Stage(1, (16,), (3,), 2, (4,)), np.random.default_rng(0)
    values, place = rng.normal(size=stage.size), rng.uniform(0, 16, 50)
    level, group, inputs = rng.integers(3, size=50), rng.integers(4, size=50), rng.random((4, 50))
    warp, curve, first, second, effect, of_group, _ = np.split(values, [16, 32, 35, 38, 41, 45])
    fed, added = stage(values, np.vstack([inputs, place, level, group]))
    moves = [warp @ hats(place, 16), first[level], second[level], np.zeros(50)]
    np.testing.assert_allclose(fed, inputs + moves)
    np.testing.assert_allclose(added[0], curve @ hats(place, 16) + effect[level] + of_group[group])


def test_the_prior_of_a_curve_is_the_manuals():
    stage, rng, draws = Stage(1, (16, 4)), np.random.default_rng(0), 200_000
    found = stage.scaling.values(rng.normal(size=(draws, stage.size)))
    for index, median, level, share in [(1, 0.04, 0, 0.5), (5, 0.04, 2, 0.5), (27, 0.025, 3, 1.25)]:
        z = rng.normal(size=draws)
        scale = rng.lognormal(np.log(median / 2**share), 1.5, draws) * rng.lognormal(0, 0.6, draws)
        expected = scale * 2 ** (-0.1 * level) * z * (1 + 0.15 * z**4)
        levels = [0.1, 0.5, 0.9, 0.99]
        np.testing.assert_allclose(
            np.quantile(abs(found[:, index]), levels), np.quantile(abs(expected), levels), rtol=0.05
        )


def test_narrow_steps_are_fitted_and_doubt_grows_beyond_them(tmp_path):
    rng = np.random.default_rng(0)
    x, new = rng.random((600, 1)), np.array([[0.2], [0.41], [0.5], [0.71], [0.9]])

    def steps(x):
        return 3.0 * (abs(x[:, 0] - 0.41) < 0.02) - 2.0 * (abs(x[:, 0] - 0.71) < 0.02)

    y = steps(x) + 0.1 * rng.normal(size=600)
    BNNRegressor(effort="quick", random_state=0).fit(x, y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    np.testing.assert_allclose(model.predict(new), steps(new), atol=0.15)
    with pytest.warns(UserWarning, match="far outside"):
        (beyond,) = model.predict_distribution([[4.0]]).model_std
    # A draw may put a spike in any gap between rows, so no one place stands for the inside.
    inside = model.predict_distribution(rng.random((100, 1))).model_std
    assert beyond > 4 * np.median(inside)


def test_many_levels_do_as_well_as_ridge():
    rng = np.random.default_rng(0)
    level, effects = rng.integers(200, size=2400), rng.normal(size=200)
    X = pd.DataFrame({"site": [f"s{k}" for k in level], "x": rng.normal(size=2400)})
    y, wide = effects[level] + X["x"] + 0.4 * rng.normal(size=2400), pd.get_dummies(X)
    ours = BNNRegressor(effort="quick", random_state=0).fit(X[:1800], y[:1800]).predict(X[1800:])
    ridge = RidgeCV([0.03, 0.1, 0.3, 1]).fit(wide[:1800], y[:1800]).predict(wide[1800:])
    assert np.std(ours - y[1800:]) < 1.03 * np.std(ridge - y[1800:])


def test_an_explicit_network_has_no_stage(houses):
    model = BNNRegressor((4,), effort="quick", random_state=0).fit(*houses)
    assert not fitted_of(model).posterior.members[0].model.stage.size


def test_coordinates_invert_values():
    scaling = Stage(2, (16,), (5,), 2).scaling
    coordinates = 2 * np.random.default_rng(0).normal(size=(3, scaling.size))
    np.testing.assert_allclose(scaling.coordinates(scaling.values(coordinates)), coordinates, 1e-6)
