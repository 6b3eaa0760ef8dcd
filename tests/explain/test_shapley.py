"""Contributions against their definition, and contrasts against the truth."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from helpers import make_houses, with_all_draws
from matplotlib.figure import Figure
from sklearn.base import clone

from dubito import BNNRegressor, plots

QUICK = {"effort": "quick", "random_state": 0}


def brute_force(function, row, background):
    """(draws, columns), from the weighted sum over all coalitions."""
    names = list(background)
    worth = {
        frozenset(own): function(background.assign(**{c: row[c] for c in own})).mean(axis=-1)
        for size in range(len(names) + 1)
        for own in itertools.combinations(names, size)
    }
    return np.transpose(
        [
            sum(
                (worth[own | {name}] - worth[own])
                / len(names)
                / math.comb(len(names) - 1, len(own))
                for own in worth
                if name not in own
            )
            for name in names
        ]
    )


def draws_of(model):
    return lambda rows: model.predict_distribution(rows).function_draws()


def test_few_columns_are_exact_for_every_draw(regressor, houses):
    regressor = with_all_draws(regressor)
    rows, background = houses[0].loc[[40, houses[0]["age"].isna().idxmax()]], houses[0][:30]
    told = regressor.explain(rows, background, 0.8)
    assert told.base == pytest.approx(regressor.predict(background).mean())
    for label, row in rows.iterrows():
        expected = brute_force(draws_of(regressor), row, background)
        np.testing.assert_allclose(told.mean.loc[label], expected.mean(axis=0), atol=1e-3)
        ends = [told.lower.loc[label], told.upper.loc[label]]
        np.testing.assert_allclose(ends, np.quantile(expected, [0.1, 0.9], axis=0), atol=1e-3)


def test_many_columns_come_close_and_add_up_under_a_log_link():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(-1, 1, (300, 7))).add_prefix("x").assign(t=rng.uniform(1, 3, 300))
    y = rng.poisson(x["t"] * np.exp(2 + x["x0"] - x["x1"] * x["x2"]))
    model = BNNRegressor(**QUICK, roles={"exposure": "t"}).fit(x, y)
    told = model.explain(x[:2], x[:100])
    np.testing.assert_allclose(told.base + told.mean.sum(axis=1), model.predict(x[:2]), 1e-12)
    expected = brute_force(model.predict, x.iloc[0], x[:100])
    np.testing.assert_allclose(told.mean.iloc[0], expected, atol=0.04 * y.std())


def test_an_additive_truth_is_found_with_and_without_a_background():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (800, 4))
    parts = np.column_stack([np.sin(3 * x[:, 0]), x[:, 1] ** 2, 0.5 * x[:, 2], 0 * x[:, 3]])
    model = BNNRegressor(random_state=0).fit(x, parts.sum(axis=1) + rng.normal(0, 0.2, 800))
    for background in (x, None):
        told, truth = model.explain(x[:50], background), (parts - parts.mean(axis=0))[:50]
        assert np.abs(told.mean - truth).mean().max() < 0.04
        assert np.mean((told.lower <= truth) & (truth <= told.upper)) > 0.75


def test_classes_need_an_outcome_and_their_contributions_cancel(classifier, houses):
    rows = houses[0][:3]
    with pytest.raises(ValueError, match="Name the class"):
        classifier.explain(rows)
    each = [classifier.explain(rows, outcome=name) for name in classifier.classes_]
    totals = [told.base + told.mean.sum(axis=1) for told in each]
    np.testing.assert_allclose(np.transpose(totals), classifier.predict_proba(rows), atol=1e-12)
    np.testing.assert_allclose(sum(told.mean for told in each), 0, atol=1e-9)


def test_the_waterfall_ends_at_the_prediction(regressor, houses):
    ax = plots.waterfall(regressor, houses[0], 3, ax=Figure().subplots())
    last = ax.patches[-1]
    assert last.get_x() + last.get_width() == pytest.approx(regressor.predict(houses[0][3:4])[0])
    assert len(ax.collections[0].get_segments()) == 3


def test_a_contrast_comes_from_joint_draws(regressor):
    # 160 rows would leave this slope in some doubt.
    regressor = with_all_draws(clone(regressor).fit(*make_houses(640)))
    rows = make_houses(40, seed=2)[0].set_axis(range(100, 140))
    a, b = rows.assign(area=101), rows.assign(area=100)
    found = regressor.contrast(a, b)
    assert found.index.equals(rows.index)
    np.testing.assert_allclose(found["mean"], regressor.predict(a) - regressor.predict(b), 1e-6)
    assert np.mean((found["lower"] < 2) & (found["upper"] > 2)) > 0.8
    assert found["p_greater"].mean() > 0.95  # although each prediction is unsure by far more than 2
    assert regressor.contrast(a, a[:1]).iloc[0].tolist() == [0, 0, 0, 0]
    with pytest.raises(ValueError, match="40 and 2 rows"):
        regressor.contrast(a, b[:2])
