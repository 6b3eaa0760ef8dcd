"""The terms, against hat functions written from the manual."""

import numpy as np
import pandas as pd
import pytest
from helpers import hats, model_of
from sklearn.linear_model import RidgeCV

from dubito import BNNRegressor, load
from dubito.estimators.base import fitted_of
from dubito.likelihoods import Gaussian
from dubito.model.priors.scales import Scaling
from dubito.model.terms.curve import Curve
from dubito.model.terms.embeddings import Category, Group
from dubito.model.terms.line import Line
from dubito.model.terms.network import Network


def test_a_model_is_the_sum_of_its_terms():
    network, rng = Network(4, (), activation="tanh"), np.random.default_rng(0)
    model = model_of(network, Gaussian(1.0), Line(2), Curve(0, 16), Category(0, 3), Group(0, 4))
    draw, place = rng.normal(size=model.draw_size), rng.uniform(0, 16, 50)
    level, group, numbers = rng.integers(3, size=50), rng.integers(4, size=50), rng.random((2, 50))
    cuts = np.cumsum([4, 1, 2, 16, 16, 3, 3, 3, 4])
    weights, bias, slopes, warp, curve, first, second, effect, of_group, _ = np.split(draw, cuts)
    inputs = [numbers[0] + warp @ hats(place, 16), first[level], second[level], numbers[1]]
    added = slopes @ numbers + curve @ hats(place, 16) + effect[level] + of_group[group]
    own, _, rest = model.unpack(draw)
    (found,) = model.evaluate(own, model.prepared(rest), np.vstack([numbers, place, level, group]))
    np.testing.assert_allclose(found, weights @ inputs + bias + added)


def test_the_prior_of_a_curve_is_the_manuals():
    scaling, rng, draws = Curve(0, 16, among=2).scaling(), np.random.default_rng(0), 200_000
    found = scaling.values(rng.normal(size=(draws, scaling.size)))
    for index, median, share in [(1, 0.04, 0.5), (7, 0.04, 0.5), (24, 0.04, 1.25 + 0.3)]:
        z = rng.normal(size=draws)
        scale = rng.lognormal(np.log(median / 2**share), 1.6, draws)
        expected = scale * z * (1 + 0.15 * z**4)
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


def test_a_plain_network_is_one_term_and_a_category_is_always_another(houses, regressor):
    def kinds(model):
        return [term.label() for term in fitted_of(model).posterior.model.terms]

    plain = BNNRegressor((4,), effort="quick", random_state=0)
    assert kinds(plain.fit(*houses)) == ["category", "network"]
    assert kinds(plain.fit(houses[0][["area", "age"]], houses[1])) == ["network"]
    assert kinds(regressor) == ["line", "curve", "curve", "category", "missing", "network"]


def test_coordinates_invert_values():
    scaling = Scaling.joined([own.scaling() for own in (Line(3), Curve(0, 16), Category(0, 5))])
    coordinates = 2 * np.random.default_rng(0).normal(size=(3, scaling.size))
    np.testing.assert_allclose(scaling.coordinates(scaling.values(coordinates)), coordinates, 1e-6)
