"""The local term, and the uncertainty of rows that are unlike the training rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import without_local_term
from scipy.spatial.distance import cdist
from test_exporting import assert_agrees

import dubito
from dubito import BNNClassifier, BNNRegressor
from dubito.data.targets import Targets
from dubito.estimators.base import fitted_of
from dubito.fitting.fit import encode
from dubito.fitting.local.metric import _with_cuts, learn_grids
from dubito.fitting.local.nearby import Cells, Trial, chosen
from dubito.fitting.local.residuals import Linearised, Residuals
from dubito.prediction.local import Grids, Local

QUICK = {"effort": "quick", "random_state": 0}


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def rough_table(rows, seed):
    """A line, and bumps in two inputs that are too fine for a small network."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((rows, 3)), columns=list("abc"))
    waves = np.cos(X[["a", "b"]].to_numpy() @ fixed.normal(0, 35, (2, 60)) + fixed.random(60) * 7)
    return X, 2 * X["c"] + waves.sum(axis=1) / 30**0.5 + rng.normal(0, 0.2, rows)


@pytest.fixture(scope="module")
def rough():
    return BNNRegressor(**QUICK).fit(*rough_table(2000, 1))


def test_the_solver_gives_the_kernel_ridge_regression():
    rng, none = np.random.default_rng(0), np.zeros(0)
    x, scores, information = (
        rng.random((80, 2)),
        rng.normal(size=(1, 80)),
        rng.uniform(1, 2, (1, 80)),
    )
    grids = _with_cuts(Grids(np.arange(2), np.zeros(2), none, none, none), np.full(2, 8.0), rng)
    cells = Cells(grids, x, 2**16)
    kernel = (cells.matrix @ cells.matrix.T).toarray()
    expected = kernel @ np.linalg.solve(
        kernel + np.diag(1 / information[0]), (scores / information)[0]
    )
    weights = cells.solve(Residuals(scores, information), [1.0])[0, 0]
    np.testing.assert_allclose(cells.matrix @ weights * cells.grids**0.5, expected, atol=0.01)
    assert np.corrcoef(kernel.ravel(), np.exp(-8 * cdist(x, x)).ravel())[0, 1] > 0.9


@pytest.mark.parametrize(("slope", "least", "most"), [(0, 0, 0), (0.8, 0.65, 0.9)])
def test_the_gain_is_the_held_out_slope_and_nothing_where_that_is_chance(slope, least, most):
    shifts, noise = np.random.default_rng(0).normal(size=(2, 1, 500))
    trial = Trial(
        shifts[None],
        np.ones((1, 500)),
        Residuals(slope * shifts + noise, np.ones((1, 500))),
        np.arange(500),
    )
    assert least <= chosen([trial])[1] <= most


def test_nearby_rows_lower_the_error_and_the_intervals_hold(rough):
    X, y = rough_table(2000, 2)
    assert np.std(rough.predict(X) - y) < 0.85 * np.std(without_local_term(rough).predict(X) - y)
    assert 0.86 < coverage(rough, X, y) < 0.96


def test_it_is_saved_exported_explained_and_updated(rough, tmp_path):
    X, y = rough_table(1500, 3)
    rough.save(tmp_path / "m")
    loaded = dubito.load(tmp_path / "m")
    np.testing.assert_array_equal(loaded.predict(X), rough.predict(X))
    assert_agrees(rough, X[:9], tmp_path)
    told = rough.explain(X[:3], X[3:13])
    np.testing.assert_allclose(told.base + told.mean.sum(axis=1), rough.predict(X[:3]), atol=0.02)
    X_new, y_new = rough_table(1000, 4)
    error = np.std(loaded.update(X, y).predict(X_new) - y_new)
    assert error < 0.95 * np.std(rough.predict(X_new) - y_new)


def test_it_serves_classes():
    (X, y), (X_new, y_new) = rough_table(3000, 1), rough_table(2000, 2)
    model = BNNClassifier(**QUICK).fit(X, y > 1)
    assert model.score(X_new, y_new > 1) > without_local_term(model).score(X_new, y_new > 1) + 0.02


def test_a_monotonic_constraint_stays_exact():
    X, y = rough_table(2000, 1)
    model = BNNRegressor(monotonic_cst={"c": 1}, **QUICK).fit(X, y)
    assert fitted_of(model).posterior.local.nearby
    grid = X[:20].merge(pd.Series(np.linspace(-0.2, 1.2, 60), name="at"), how="cross")
    means = model.predict(grid.assign(c=grid.pop("at"))).reshape(20, -1)
    assert np.diff(means).min() > -1e-6


@pytest.mark.filterwarnings("ignore::dubito.common.notes.Note")
def test_a_repeated_row_gets_its_outcome_and_a_fresh_one_an_honest_interval(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1400, 4)).round(2), columns=list("abcd"))
    y = X["a"] + rng.normal(size=1400)
    rows = np.r_[:400, :150]
    model = BNNRegressor(**QUICK).fit(X.iloc[rows], y.iloc[rows])
    assert np.std(model.predict(X[150:400]) - y[150:400]) < 0.4
    assert 0.86 < coverage(model, X[400:], y[400:]) < 0.94
    assert_agrees(model, X[395:405], tmp_path)


@pytest.mark.filterwarnings("ignore::dubito.common.notes.Note")
@pytest.mark.parametrize("cuts", [[0], [-3, 3]])
def test_a_repeated_row_gets_the_dirichlet_posterior_of_its_class(cuts, monkeypatch):
    monkeypatch.setattr("dubito.fitting.local.residuals._DRAWS", 100)  # no Monte Carlo error
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 4)).round(2), columns=list("abcd"))
    y = np.digitize(5 * X["a"] + 2 * rng.logistic(size=300), cuts)
    rows = np.r_[:300, :150, :50]
    fitted = fitted_of(BNNClassifier(**QUICK).fit(X.iloc[rows], y[rows]))
    repeats = fitted.posterior.local.repeats

    def probabilities(local):
        posterior = replace(fitted.posterior, local=local, coreset=None)
        inputs = fitted.schema.encode(X)
        return replace(fitted, posterior=posterior).predictive(inputs).probabilities

    alpha, counts = repeats.settings[0], np.bincount(rows)[:, None]
    outcomes = np.eye(len(cuts) + 1)[y]
    expected = (alpha * probabilities(None) + counts * outcomes) / (alpha + counts)
    # The weights are rounded after the shifts are found, which moves the smallest probabilities.
    np.testing.assert_allclose(probabilities(Local(repeats=repeats)), expected, rtol=0.1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:The inputs give the target away")
def test_whole_numbers_without_noise_have_working_residuals_of_their_own_size():
    X = np.random.default_rng(0).integers(40, size=(300, 4)).astype(float)
    y, model = X.sum(axis=1), BNNRegressor(likelihood="rounded", **QUICK)
    posterior = fitted_of(model.fit(X, y)).posterior
    posterior = replace(posterior, units=posterior.units._replace(spread=np.array([[1e-3]])))
    rows = Linearised(posterior, encode(model._config(), Targets, X, y + 1, None), np.arange(300))
    rows.sd = np.ones_like(rows.sd)  # so that an error of 1 is no outlier
    scores, information = rows.residuals()
    assert np.median(scores / information * posterior.units.scale) == pytest.approx(1, abs=0.05)


@pytest.mark.filterwarnings("ignore::dubito.exceptions.Note")
def test_classes_that_are_certain_leave_no_information_and_no_error():
    X, y = rough_table(300, 0)
    model = BNNClassifier()
    table = encode(model._config(), model._targets, X, y > y.median(), None)
    nothing = Residuals(np.zeros((1, 300)), np.zeros((1, 300)))
    grids = learn_grids(table.schema, np.ones(3), table.x, nothing, np.random.default_rng(0))
    assert np.isfinite(grids.projections).all()


def test_rows_that_repeat_by_chance_tell_nothing_more():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(4, size=(600, 4)), columns=list("abcd"))
    local = fitted_of(BNNRegressor(**QUICK).fit(X, X["a"] + rng.normal(size=600))).posterior.local
    assert (local.repeats, local.nearby) == (None, None)


@pytest.mark.parametrize("curve", [lambda x: 4 * x**2, lambda x: np.exp(2 * x)])
def test_uncertainty_grows_beyond_the_range_and_not_inside_it(curve):
    rng = np.random.default_rng(0)
    x, beyond = rng.random((300, 1)), rng.uniform(1.1, 1.25, (500, 1))
    model = BNNRegressor(**QUICK).fit(x, curve(x[:, 0]) + rng.normal(0, 0.1, 300))
    assert coverage(model, beyond, curve(beyond[:, 0]) + rng.normal(0, 0.1, 500)) > 0.75
    inside = np.linspace(0.02, 0.98, 20)[:, None]
    assert np.ptp(model.predict_interval(inside), axis=1).mean() < 0.38


def test_a_row_that_is_far_in_several_inputs_together_is_flagged():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, 600)
    X = pd.DataFrame({"u": np.cos(angle), "v": np.sin(angle)}) + rng.normal(0, 0.02, (600, 2))
    model = BNNRegressor(**QUICK).fit(X, X["u"] + rng.normal(0, 0.1, 600))
    model.predict(pd.DataFrame({"u": [0.6], "v": [0.8]}))
    with pytest.warns(UserWarning, match="combination of numbers is far"):
        model.predict(pd.DataFrame({"u": [0.0], "v": [0.0]}))


@pytest.mark.filterwarnings("ignore::dubito.common.notes.Extrapolation")
def test_new_clusters_are_covered(tmp_path):
    rng = np.random.default_rng(0)

    def clusters(count):
        shared = np.repeat(rng.normal(size=(count, 4)), 25, axis=0)
        X = pd.DataFrame(shared[:, :3], columns=list("abc")).assign(x=rng.normal(size=25 * count))
        return X, X["a"] + X["x"] + shared[:, 3] + rng.normal(0, 0.5, len(X))

    (X, y), (X_new, y_new) = clusters(20), clusters(100)
    model = BNNRegressor(random_state=0).fit(X, y)
    assert "whole clusters" in str(model.diagnostics_)
    assert coverage(model, X_new, y_new) > 0.85
    assert_agrees(model, pd.concat([X[::100], X_new[::500]]), tmp_path)


def test_new_places_are_predicted_about_as_kriging_does_across_the_date_line(tmp_path):
    rng = np.random.default_rng(0)
    places = rng.uniform(-5, 5, (700, 2))
    covariance = np.exp(-cdist(places, places) / 2) + 0.1 * np.eye(700)
    y = np.linalg.cholesky(covariance) @ rng.normal(size=700)
    X = pd.DataFrame({"lat": places[:, 0], "lon": (places[:, 1] + 360) % 360 - 180})
    new = np.floor(places / 2).sum(axis=1) % 3 == 0
    model = BNNRegressor(random_state=0).fit(X[~new], y[~new])
    kriged = covariance[new][:, ~new] @ np.linalg.solve(covariance[~new][:, ~new], y[~new])
    assert np.std(model.predict(X[new]) - y[new]) < 1.1 * np.std(kriged - y[new])
    assert 0.85 < coverage(model, X[new], y[new]) < 0.96
    assert_agrees(model, X[:9], tmp_path)
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(dubito.load(tmp_path / "m").predict(X), model.predict(X))
    with pytest.warns(UserWarning, match="far") as caught:
        model.predict(pd.DataFrame({"lat": [9.0], "lon": [171.0]}))
    assert any(str(warning.message).startswith("The place") for warning in caught)
