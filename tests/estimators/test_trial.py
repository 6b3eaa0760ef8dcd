from unittest import mock

import numpy as np
import pytest

from dubito import BNNRegressor
from dubito.common.notes import Note
from dubito.fitting.recipe import Recipe
from dubito.inference.effort import EFFORTS, Effort
from dubito.training.shapes import choice

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RNG = np.random.default_rng(0)
X, NOISE = RNG.uniform(-1, 1, (400, 3)), RNG.normal(size=400)
TABLES = {
    "noisy": (X[:, 0] + NOISE, 2),
    "exact": (np.sin(5 * X[:, 0] * X[:, 1]) * np.cos(4 * X[:, 2]) + 1e-3 * NOISE, 4),
}


@pytest.mark.parametrize(("y", "chains"), TABLES.values(), ids=TABLES)
def test_effort_follows_the_table_on_any_cores_and_after_a_resume(
    y, chains, tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(EFFORTS, "standard", Effort(12, 4, 20, 200, 200, 10))
    model = BNNRegressor(likelihood="heteroscedastic", random_state=0, n_jobs=1, verbose=True)
    expected = model.fit(X, y).predict(X)
    assert len(model.diagnostics_.networks) == chains
    assert ("a longer one follows" in capsys.readouterr().err) == (chains == 4)
    model.set_params(n_jobs=2, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)
    with pytest.warns(Note, match="[Rr]esum"):
        np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)


@pytest.mark.parametrize(("climbs", "asked", "draws"), [(0, None, 13), (1, None, 20), (0, 15, 15)])
def test_many_rows_get_a_shorter_run_unless_the_trial_still_climbs(
    climbs, asked, draws, tmp_path, monkeypatch
):
    monkeypatch.setitem(EFFORTS, "standard", Effort(12, 4, 20, 200, 200, 10))
    monkeypatch.setattr("dubito.fitting.recipe.Brisk.share_of_steps", lambda rows: 0.65)
    monkeypatch.setattr("dubito.fitting.attempts.chains_agree", lambda *_: False)
    monkeypatch.setattr("dubito.fitting.attempts.chains_climb", lambda *_: climbs)
    model = BNNRegressor(draws=asked, random_state=0, checkpoint=tmp_path / "run")
    expected = model.fit(X, TABLES["noisy"][0]).predict_distribution(X).function_draws()
    assert len(expected) == 4 * draws
    with pytest.warns(Note, match="100% of the run"):
        model.fit(X, TABLES["noisy"][0])
    np.testing.assert_array_equal(model.predict_distribution(X).function_draws(), expected)


@pytest.mark.parametrize(("apart", "chains"), [(0, 2), (12, 4)])
def test_a_target_with_humps_gets_the_full_effort_though_chains_agree(apart, chains, monkeypatch):
    monkeypatch.setitem(EFFORTS, "standard", Effort(12, 4, 20, 200, 200, 10))
    monkeypatch.setattr("dubito.fitting.attempts.chains_agree", lambda *_: True)
    y = X[:, 0] + NOISE + apart * (np.random.default_rng(1).random(len(X)) < 0.5)
    assert len(BNNRegressor(random_state=0).fit(X, y).diagnostics_.networks) == chains


def test_a_short_time_limit_on_a_large_table_learns_from_a_sample_and_says_so(monkeypatch):
    monkeypatch.setattr("dubito.fitting.attempts._FOR_MINIBATCHES", 1000)
    monkeypatch.setattr("dubito.fitting.attempts._ROWS_A_SECOND", 3)
    monkeypatch.setattr("dubito.training.shapes.choice._ROWS_A_SECOND", 1)
    contest = mock.Mock(wraps=choice._Contest)
    monkeypatch.setattr(choice, "_Contest", contest)
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(-2, 2, (21_000, 1)), axis=0)
    y = np.sin(2 * x[:, 0]) + 0.3 * rng.normal(size=len(x))
    with pytest.warns(Note, match="of the 21,000 rows"):
        model = BNNRegressor(time_limit=400, random_state=0).fit(x, y)
    assert len(contest.call_args.args[2]) == 600
    assert np.std(model.predict(x[::20]) - np.sin(2 * x[::20, 0])) < 0.07
    low, high = model.predict_interval(x[::7]).T
    assert 0.87 < np.mean((low < y[::7]) & (y[::7] < high)) < 0.93


@pytest.mark.parametrize(("rows", "draws"), [(250_000, 100), (500_000, 50), (5_000_000, 25)])
def test_a_very_large_table_keeps_fewer_draws_unless_they_are_asked_for(rows, draws):
    assert Recipe.of(BNNRegressor(), False).shortened(rows).effort.draws == draws
    assert Recipe.of(BNNRegressor(draws=80), False).shortened(rows).effort.draws == 80


def test_a_noisy_table_just_past_the_full_batch_limit_needs_only_the_trial(monkeypatch):
    monkeypatch.setattr("dubito.fitting.recipe.MOST_FULL_BATCH_ROWS", 100)
    monkeypatch.setattr("dubito.inference.effort.MOST_FULL_BATCH_ROWS", 100)
    model = BNNRegressor(random_state=0).fit(X, TABLES["noisy"][0])
    assert "2 of 75 draws; an ensemble of 16x16" in str(model.diagnostics_)
