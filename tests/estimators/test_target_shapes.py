"""Fits of targets that are skewed, bounded or piled up."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import dubito
from benchmarks import shapes
from benchmarks.simulated import SHAPES, simulate
from dubito import BNNRegressor
from dubito.report.scores import score

AT = np.array([[0.4], [1.0], [1.6]])


def claims(rows=400, seed=0):
    """The mean is 250 times the input, and most rows are 0."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0.2, 1.8, (rows, 1))
    return x, (rng.random(rows) < x[:, 0] / 4) * rng.gamma(4, 250, rows)


def quick(**arguments):
    return BNNRegressor(effort="quick", random_state=0, **arguments)


@pytest.fixture(scope="module")
def model():
    return quick().fit(*claims())


def test_the_prediction_is_the_mean_and_zero_has_its_mass(model):
    found = model.predict_distribution(AT)
    np.testing.assert_allclose(found.mean, 250 * AT[:, 0], rtol=0.3)
    np.testing.assert_allclose(found.cdf(0), 1 - AT[:, 0] / 4, atol=0.07)
    np.testing.assert_allclose(found.log_density(0), np.log(found.cdf(0)), atol=1e-9)
    assert model.predict(claims()[0]).sum() == pytest.approx(claims()[1].sum(), rel=0.05)
    assert np.all(model.predict_interval(AT)[:, 0] == 0)
    assert model.target_range_ == (0, np.inf)
    assert "point mass at 0, from 0 up. The lower bound was inferred" in str(model.diagnostics_)


@pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable")
def test_scores_count_a_point_mass_in_part_and_say_so(model):
    scores = score(model._fitted, *claims(2000, seed=1))
    assert scores["coverage"] == pytest.approx(0.9, abs=0.025)
    assert scores["nll_of"] == "masses and densities"
    pit = model.leave_one_out(*claims())["pit"]
    np.testing.assert_allclose(np.quantile(pit, [0.1, 0.4, 0.7]), [0.1, 0.4, 0.7], atol=0.06)


def test_a_guessed_end_is_no_wall_and_a_stated_one_is(model):
    assert -30 < model.predict_distribution(AT).log_density(-5.0).min() < -10
    x, y = claims()
    walled = quick(target_range=(0, None)).fit(x, y)
    assert np.all(walled.predict_distribution(AT).log_density(-5.0) == -np.inf)
    y[6] = -5
    for refuse in (walled.fit, walled.update, walled.calibrate):
        with pytest.raises(ValueError, match=r"-5.* row 7.*stated range runs from 0 up"):
            refuse(x, y)
    x, y = claims(40, seed=1)
    y[6] = -5
    with pytest.warns(UserWarning, match="row 7.*Fit anew"):
        copy.deepcopy(model).update(x, y)


def test_a_fraction_after_whole_numbers_has_a_finite_score():
    x, y, _ = simulate("poisson", 400, 0)
    found = quick().fit(x, y).predict_distribution(x[:5])
    assert np.all(found.quantile(0.9) % 1 == 0)
    assert np.isfinite(found.log_density(2.5)).all()


def test_a_misfit_is_not_ok_and_names_the_remedy():
    with pytest.warns(ConvergenceWarning, match="rows are at 0.*Leave the likelihood"):
        model = quick(likelihood="gaussian").fit(*claims())
    assert not model.diagnostics_.ok


@pytest.mark.filterwarnings("ignore:.*discounted as an error")
@pytest.mark.parametrize("wild", [3e4, 1e9])
def test_one_wild_value_hardly_moves_the_mean(model, wild):
    x, y = claims()
    y[y.argmax()] = wild
    np.testing.assert_allclose(quick().fit(x, y).predict(AT), model.predict(AT), rtol=0.15)


@pytest.mark.slow
def test_targets_of_unlike_shapes_fit_together_and_are_saved(tmp_path):
    x = simulate("normal", 400, 0)[0]
    y = pd.DataFrame({name: simulate(name, 400, 0)[1] for name in ("shares", "poisson", "normal")})
    model = quick(target_range={"shares": (0, 1)}).fit(x, y)
    model.save(tmp_path / "model")
    again = dubito.load(tmp_path / "model")
    ends = {"shares": (0, 1), "poisson": (0, np.inf), "normal": (-np.inf, np.inf)}
    assert (again.target_range_, again.target_range) == (ends, model.target_range)
    np.testing.assert_array_equal(again.predict_interval(x), model.predict_interval(x))
    np.testing.assert_allclose(again.predict(x).mean(axis=0), y.mean(), atol=0.08)


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ((1, 0), "lower one first"),
        ("0,1", "low, high"),
        ({"other": (0, 1)}, "other"),
        ((0, np.nan), "nan"),
    ],
)
def test_a_bad_range_is_named(stated, message):
    with pytest.raises(ValueError, match=message):
        quick(target_range=stated).fit(*claims())


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_the_defaults_come_close_to_the_truth(shape):
    found = pd.DataFrame(shapes.measure(shape, 2000, seed, {}) for seed in range(1, 5))
    assert found["excess nll"].max() < (0.15 if "modes" in shape else 0.06)
    # Where the mean is near 0, one sample's own average can be further off than this.
    assert abs(found["mean"].mean()) < 0.08
    assert found["P(0)"].max() < 0.05
    assert found["outside"].max() == 0
    assert found["ok"].all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("noise", ["gamma", "log-normal"])
def test_no_draw_blows_up_the_sd_of_a_very_skewed_target(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 5))
    mean, log_sd = np.exp(X[:, 0] / 2), 0.8 * np.exp(X[:, 1].clip(-2, 2) / 2)
    y, sd = rng.gamma(0.15, mean / 0.15), mean / 0.15**0.5
    if noise == "log-normal":
        y, sd = mean * rng.lognormal(-(log_sd**2) / 2, log_sd), mean * np.expm1(log_sd**2) ** 0.5
    ratios = BNNRegressor(random_state=0).fit(X[:300], y[:300]).predict_distribution(X).std / sd
    assert 0.7 < np.median(ratios) < 5
    assert ratios.max() < 50
