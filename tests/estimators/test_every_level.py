"""Default fits against the truth at every level: tails, missing values, groups and weights."""

import re

import numpy as np
import pandas as pd
import pytest

import dubito
from dubito import BNNClassifier, BNNRegressor
from dubito.cli.table_description import describe_table
from dubito.estimators.base import fitted_of
from dubito.prediction.mixture import share_inside
from dubito.report.review import Review, by_segment
from dubito.report.verdicts import verdicts
from dubito.validation.out_of_fold import OutOfFold

pytestmark = pytest.mark.filterwarnings("ignore::dubito.common.notes.Note")
LEVELS = np.array([0.5, 0.8, 0.95, 0.99])
SLACK = np.array([0.07, 0.06, 0.035, 0.015])


def fit(x, y, kind=BNNRegressor, **arguments):
    model = kind(random_state=0, **arguments).fit(x, y)
    assert model.diagnostics_.ok
    return model


def inside(model, x, y, level=0.9):
    return share_inside(model.predict_distribution(x)._cdf_limits(y), level)


def assert_holds_at_every_level(model, x, y, slack=SLACK):
    found = np.array([inside(model, x, y, level).mean() for level in LEVELS])
    assert np.all(np.abs(found - LEVELS) < slack), found


def with_extras(rows, size, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, (rows, 2))
    extra = (np.arange(rows) % 25 == 0) * size * rng.uniform(0.7, 1.3, rows)
    return x, 3 * x[:, 0] + 0.1 * rng.normal(size=rows) + extra


@pytest.fixture(scope="module")
def claims():
    return fit(*with_extras(400, 5, 0))


def test_the_mean_counts_a_rare_large_extra(claims):
    x, y = with_extras(4000, 5, 1)
    assert not claims.diagnostics_.strays
    assert np.mean(claims.predict(x) - 3 * x[:, 0]) == pytest.approx(0.2, abs=0.04)
    total = claims.total(x).iloc[0]
    assert total["lower"] < y.sum() < total["upper"]
    assert_holds_at_every_level(claims, x, y)


@pytest.mark.slow
def test_an_extra_ten_times_the_range_is_real_if_many_rows_have_it():
    model, (x, y) = fit(*with_extras(1000, 30, 0)), with_extras(4000, 30, 1)
    assert np.mean(model.predict(x) - 3 * x[:, 0]) == pytest.approx(1.2, abs=0.15)
    assert_holds_at_every_level(model, x, y)


def test_the_held_out_check_scores_the_whole_distribution(claims, tmp_path):
    held, (x, y) = claims.diagnostics_.held_out, with_extras(4000, 5, 1)
    assert list(held.coverages) == [0.5, 0.8, 0.9, 0.95, 0.99]
    assert held.loss == pytest.approx(1.0, rel=0.35)  # the extras are nearly all of it
    assert held.crps == pytest.approx(claims.predict_distribution(x).crps(y).mean(), rel=0.4)
    assert held.actual == pytest.approx(held.expected, abs=0.2)
    claims.save(tmp_path / "model")
    assert dubito.load(tmp_path / "model").diagnostics_.held_out == held


def test_a_named_likelihood_of_the_wrong_shape_fails_the_verdict():
    with pytest.warns(UserWarning, match="does not suit"):
        model = BNNRegressor(likelihood="gaussian", random_state=0).fit(*with_extras(1600, 5, 0))
    # The chains either widen the noise or fit each extra with a spike, which fail at other levels.
    pattern = r"held out, .*(50|99)% intervals cover"
    assert any(re.search(pattern, own) for own in model.diagnostics_.misfits)


def test_the_report_judges_the_whole_curve_and_gives_one_error(claims):
    x, y = with_extras(2000, 5, 1)
    found = verdicts(Review(fitted_of(claims), x, y))
    assert found[0].headline.startswith("On these 2,000 new rows")
    assert sum("RMSE" in own.headline + own.detail for own in found) == 1
    assert found[1].headline == "The intervals hold."
    # Nine rows in ten are still inside their 90% intervals, but all of those lie at the centre.
    median = claims.predict_distribution(x).quantile(0.5)
    centred = np.where(inside(claims, x, y) > 0.5, median, y)
    review = Review(fitted_of(claims), x, centred)
    assert review.covered(0, 0.9) == pytest.approx(0.9, abs=0.03)
    assert not verdicts(review)[1].good
    assert "hold" not in verdicts(review)[1].headline


def test_held_out_draws_whose_noise_is_still_too_wide_narrow_nothing(monkeypatch):
    def with_early_draws(posterior, draws, *rest):
        for model, held_out in (member for members in draws.values() for member in members):
            model.unpack(held_out).noise[..., 0] += 0.15  # a factor of 1.35
        return OutOfFold(posterior, draws, *rest)

    monkeypatch.setattr("dubito.fitting.sampling.OutOfFold", with_early_draws)
    x, y = with_extras(5000, 0, 0)
    model = BNNRegressor(random_state=0).fit(x[:2000], y[:2000])
    assert model.diagnostics_.held_out.coverage > 0.95
    assert_holds_at_every_level(model, x[2000:], y[2000:])


@pytest.mark.slow
def test_intervals_are_narrowed_where_most_rows_have_no_noise(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (4000, 3))
    y = np.exp(2 * x[:, 0]) + 4 * x[:, 1] * (x[:, 2] > 0.5)
    y += (rng.random(len(y)) < 0.1) * rng.uniform(3, 8, len(y))
    model, x, y = fit(x[:1000], y[:1000]), x[1000:], y[1000:]
    assert fitted_of(model).posterior.coverages is not None
    assert_holds_at_every_level(model, x, y, 2 * SLACK)
    model.save(tmp_path / "model")
    found = dubito.load(tmp_path / "model").predict_distribution(x[:50])
    np.testing.assert_allclose(found.quantile(0.6), model.predict_interval(x[:50], 0.2)[:, 1])
    np.testing.assert_allclose(found.cdf(found.quantile(0.6)), 0.6, atol=1e-3)


def cured(rows, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"age": rng.lognormal(3, 1, rows), "mix": rng.normal(size=rows)})
    return x, np.log(x["age"]) * (1 + 0.2 * x["mix"]) + 0.1 * rng.normal(size=rows)


@pytest.mark.parametrize(
    "blanks", [10, *(pytest.param(k, marks=pytest.mark.slow) for k in (0, 1, 3, 9, 30, 100))]
)
def test_intervals_hold_however_many_training_values_were_missing(blanks):
    (x, y), (new, truth) = cured(500, blanks), cured(2000, 99)
    x.loc[: blanks - 1, "age"] = np.nan
    assert 0.85 <= inside(fit(x, y), new.assign(age=np.nan), truth).mean() <= 0.97


def test_a_few_missing_values_that_mean_something_are_not_imputed():
    (x, y), (new, _) = cured(500, 0), cured(200, 1)
    x.loc[:7, "age"], y[:8] = np.nan, 8 + 0.1 * np.random.default_rng(0).normal(size=8)
    assert fit(x, y).predict(new.assign(age=np.nan)).mean() == pytest.approx(8, abs=0.7)


def test_missing_values_average_out_in_a_total():
    model, (new, _) = fit(*cured(500, 0)), cured(400, 1)
    each = model.predict_distribution(new := new.assign(age=np.nan)).std
    assert model.total(new)["sd"].item() == pytest.approx(np.linalg.norm(each), rel=0.25)


@pytest.mark.parametrize("varies", ["slope", pytest.param("noise", marks=pytest.mark.slow)])
def test_the_group_role_costs_nothing_on_known_groups(varies):
    rng = np.random.default_rng(2)
    level, own = rng.normal(size=(2, 220))

    def draw(groups):
        x = pd.DataFrame({"x": rng.normal(size=len(groups)), "site": groups.astype(str)})
        slope, noise = (own[groups], 0.3) if varies == "slope" else (1, np.exp(own[groups] / 2 - 1))
        return x, level[groups] + slope * x["x"] + noise * rng.normal(size=len(x))

    old, known, new = map(
        draw, (np.arange(800) % 20, np.arange(4000) % 20, np.arange(2000) % 200 + 20)
    )
    role, plain = fit(*old, roles={"group": "site"}), fit(*old, column_kinds={"site": "category"})
    errors = [model.predict_distribution(known[0]).crps(known[1]).mean() for model in (role, plain)]
    assert errors[0] < 1.02 * errors[1]
    assert inside(role, *known).reshape(-1, 20).mean(axis=0).min() > 0.72
    assert 0.82 < inside(role, *new).mean() < 0.97
    alone = role.predict_distribution(new[0]).std
    assert role.total(new[0])["sd"].item() < 0.3 * alone.sum()  # they do not move as one


def test_unseen_labels_do_not_inflate_partial_dependence():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 100
    x = pd.DataFrame({"x": rng.normal(size=600), "ticket": [f"t{k}" for k in labels]})
    model = fit(x, x["x"] + rng.normal(size=100)[labels] + 0.2 * rng.normal(size=600))
    band = model.partial_dependence(x[:100].assign(ticket=[f"n{k}" for k in range(100)]), "x")
    # The mean of 100 new labels, and that of 100 known ones, each have an sd of 0.1.
    assert 0.25 < np.median(band["upper"] - band["lower"]) < 0.9


def test_frequencies_count_in_totals_and_in_standard_errors():
    lines = pd.MultiIndex.from_product(
        [list("abcd"), ["f", "m"], [0, 1]], names=["deck", "sex", "y"]
    )
    table = lines.to_frame(index=False)
    chance = np.where(table["sex"] == "f", 0.7, 0.2)
    table["n"] = np.random.default_rng(0).poisson(250 * np.where(table["y"], chance, 1 - chance))
    y = table.pop("y")
    model = fit(table, y, BNNClassifier, roles={"weight": "n"})
    rows = table.loc[table.index.repeat(table["n"])].assign(n=1)
    total, expanded = (model.total(own, outcome=1).iloc[0] for own in (table, rows))
    assert total["mean"] == pytest.approx(table["n"] @ y, rel=0.01)
    np.testing.assert_allclose(total, expanded, rtol=0.01)

    table["n"] *= np.where((table["sex"] == "m") & (y == 1), 3, 1)
    rows = table.loc[table.index.repeat(table["n"])].assign(n=1)
    found, expanded = (
        pd.DataFrame(by_segment(fitted_of(model), own, y[own.index], own[["sex"]], 0.9, 1))
        for own in (table, rows)
    )
    assert found["off"].tolist() == [False, True]
    pd.testing.assert_frame_equal(found, expanded, rtol=1e-4)


def means_of_several(rows, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"x": rng.normal(size=rows), "n": np.exp(rng.uniform(0, 6, rows)).round()})
    return x, np.sin(x["x"]) + 2 * rng.normal(size=rows) / x["n"] ** 0.5


def test_the_noise_falls_with_the_weight_where_the_data_show_that(tmp_path):
    fit(*means_of_several(500, 0), roles={"weight": "n"}).save(tmp_path / "model")
    model, (x, y) = dubito.load(tmp_path / "model"), means_of_several(4000, 1)
    for _ in range(2):
        for rows in (x["n"] <= 3, x["n"] > 100):
            assert 0.85 < inside(model, x[rows], y[rows]).mean() < 0.96
        assert 0.85 < inside(model, x[["x"]], y).mean() < 0.95
        model.update(*means_of_several(100, 2))


def test_the_noise_ignores_a_weight_that_it_does_not_follow():
    (x, _), rng = means_of_several(500, 0), np.random.default_rng(1)
    model = fit(x, np.sin(x["x"]) + 0.3 * rng.normal(size=len(x)), roles={"weight": "n"})
    light, heavy = model.predict_interval(pd.DataFrame({"x": 0.0, "n": [1, 300]}))
    np.testing.assert_allclose(light, heavy)


@pytest.mark.parametrize(("size", "kind"), [(2, "ignored"), (4, "category")])
def test_labels_that_mostly_stand_alone_are_kept_only_if_the_others_form_groups(size, kind):
    tickets = [f"t{k}" for k in [*range(200), *(200 + np.arange(100) // size)]]
    table = pd.DataFrame({"x": np.arange(300) % 7 / 2, "ticket": tickets})
    assert describe_table(table, {})["columns"][1]["kind"] == kind
