"""Treatment effects, against the truth of simulated studies and against least squares."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from test_exporting import assert_agrees

import dubito
from dubito import BNNClassifier, BNNRegressor
from dubito.model.terms.curve import Curve
from dubito.model.terms.treatment import CurveByLevel, Treatment

QUICK = {"effort": "quick", "random_state": 0}
ROLE = {"roles": {"treatment": "z"}, **QUICK}


def study(rows, confounding, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=rows), "sex": rng.choice(["f", "m"], rows)})
    X["z"] = 1 * (rng.random(rows) < expit(confounding * X["a"]))
    return X, rng


@pytest.fixture(scope="module")
def varying():
    X, rng = study(1200, 0.8)
    effects = 1 + (X["sex"] == "f") + 0.5 * X["a"]
    y = 2 * X["a"] + effects * X["z"] + rng.normal(size=1200)
    return X, y, effects, BNNRegressor(**ROLE).fit(X, y)


def assert_near(table, truth):
    assert np.all(np.abs(table["mean"] - truth) < 3 * table["sd"])


def test_a_weak_effect_in_a_small_trial_is_that_of_least_squares():
    X, rng = study(200, 0)
    y = X["a"] + 0.2 * X["z"] + rng.normal(size=200)
    design = np.column_stack([X["z"], X["a"], np.ones(200)])
    (slope, *_), (squares,), *_ = np.linalg.lstsq(design, y)
    error = np.sqrt(squares / 197 * np.linalg.inv(design.T @ design)[0, 0])
    effect = BNNRegressor(**ROLE).fit(X, y).effect().loc["1"]
    assert effect["mean"] == pytest.approx(slope, abs=0.3 * error)
    assert effect["sd"] == pytest.approx(error, rel=0.2)


def test_confounded_effects_on_all_on_the_treated_and_by_segment(varying):
    X, _, effects, model = varying
    assert model.effect()["sd"].item() < 0.09
    assert_near(model.effect(), effects.mean())
    assert_near(model.effect(on="treated"), effects[X["z"] == 1].mean())
    assert_near(model.effect(X, on="treated"), effects[X["z"] == 1].mean())
    segments = model.effect(X, by="sex")
    assert list(segments.index) == [("f", "1"), ("m", "1")]
    assert_near(segments, effects.groupby(X["sex"]).mean().to_numpy())


@pytest.mark.parametrize("levels", [2, 3])
def test_each_level_has_a_piecewise_linear_curve_of_its_own(levels):
    knots = (0.0, 1, 2, 4, 5, 6, 8, 9, 12)
    treatment = Treatment(feature=1, codes=tuple(range(1, levels + 1)))
    term = CurveByLevel.beside(Curve(0, 8, knots=knots), treatment)
    prepared = term.prepared(np.random.default_rng(0).normal(size=term.size))

    def curve(level, values):
        x = np.array([values, np.full(len(values), level)], float)
        return term(prepared, term.basis(x), None)[0]

    grid, at_knots = np.linspace(-2, 14, 50), [curve(k, term.knots) for k in treatment.codes]
    for level, values in zip(treatment.codes, at_knots, strict=True):
        expected = np.interp(grid, term.knots, values)
        np.testing.assert_allclose(curve(level, grid), expected, atol=0.01)
    assert np.linalg.matrix_rank(at_knots, 0.1) == levels


def test_it_is_saved_exported_and_updated(varying, tmp_path):
    X, y, effects, model = varying
    model.save(tmp_path / "m")
    loaded = dubito.load(tmp_path / "m")
    pd.testing.assert_frame_equal(loaded.effect(), model.effect())
    assert_agrees(model, X[:9], tmp_path)
    loaded.update(X[:30].assign(a=X["a"][:30] + 0.01), y[:30])
    with pytest.raises(ValueError, match="give the rows as X"):
        loaded.effect()
    assert_near(loaded.effect(X), effects.mean())


def test_two_classes_with_three_levels_and_a_named_control():
    X, rng = study(1500, 0)
    X["z"] = rng.choice(["high", "low", "placebo"], 1500)
    logits = {"placebo": X["a"] - 1, "low": X["a"] - 0.5, "high": X["a"] + 0.3}
    y = rng.random(1500) < expit(sum((X["z"] == arm) * logit for arm, logit in logits.items()))
    table = BNNClassifier(roles={"treatment": "z=placebo"}, **QUICK).fit(X, y).effect()
    assert list(table.index) == ["high", "low"]
    assert_near(table, [np.mean(expit(logits[k]) - expit(logits["placebo"])) for k in table.index])


@pytest.mark.filterwarnings("ignore::dubito.exceptions.Note")
def test_counts_in_groups_that_were_treated_whole_are_as_unsure_as_the_groups_are_few():
    X, rng = study(800, 0)
    X["site"] = np.arange(800) // 20
    X["z"], levels = X["site"] % 2, rng.normal(0, 0.4, 40)[X["site"]]
    y = rng.poisson(np.exp(1 + levels + 0.3 * X["z"]))
    table = BNNRegressor(roles={"treatment": "z", "group": "site"}, **QUICK).fit(X, y).effect()
    means = pd.Series(y).groupby(X["site"]).mean()
    error = np.sqrt(means[::2].var() / 20 + means[1::2].var() / 20)
    assert 0.7 < table["sd"].item() / error < 1.5
    assert_near(table, np.mean(np.exp(1 + levels) * np.expm1(0.3)))


def test_weights_say_whose_effect_it_is(varying):
    X, y, effects, _ = varying
    weight = np.where(X["sex"] == "f", 3.5, 0.5)
    model = BNNRegressor(**ROLE).fit(X, y, sample_weight=weight)
    assert_near(model.effect(), np.average(effects, weights=weight))
    assert model.effect()["mean"].item() > effects.mean() + 0.15


def test_rows_without_overlap_are_named_and_their_effects_are_unsure():
    X, rng = study(600, 8)
    with pytest.warns(UserWarning, match="could hardly have had another level of 'z'"):
        model = BNNRegressor(**ROLE).fit(X, X["a"] + X["z"] + rng.normal(0, 0.3, 600))
    assert set(np.flatnonzero(X["a"].abs() > 1.2)) <= set(model.poor_overlap_)
    assert np.abs(X["a"][model.poor_overlap_]).min() > 0.3
    rows = pd.DataFrame({"a": [0.0, 1.8], "sex": "f"})
    effects = model.contrast(rows.assign(z=1), rows.assign(z=0))
    near, far = effects["upper"] - effects["lower"]
    assert far > 3 * near


@pytest.mark.parametrize(
    ("change", "role", "message"),
    [
        (lambda z: z.mask(z.index == 3), "z", "is missing in 1 row"),
        (lambda z: z + z.index / 7, "z", "2 to 8 levels"),
        (lambda z: z.mask(z.index == 3, 2), "z", "at least 3"),
        (lambda z: z, "z=5", "control level"),
    ],
)
def test_a_treatment_that_cannot_serve_is_refused(change, role, message):
    X, rng = study(60, 0)
    with pytest.raises(ValueError, match=message):
        BNNRegressor(roles={"treatment": role}).fit(X.assign(z=change(X["z"])), rng.normal(size=60))


def test_a_model_without_the_role_names_it(regressor):
    with pytest.raises(ValueError, match="--treatment"):
        regressor.effect()
