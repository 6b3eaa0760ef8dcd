"""Observations as they were measured: each posterior against an oracle, and each refusal."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_agrees, with_all_draws
from matplotlib.figure import Figure
from scipy import special, stats
from sklearn.model_selection import cross_val_predict

import dubito
from dubito import BNNClassifier, BNNRegressor, likelihoods, priors
from dubito.common import notes
from dubito.estimators.base import fitted_of
from dubito.report.scores import score

pytestmark = pytest.mark.filterwarnings(
    "ignore::dubito.common.notes.Note", "ignore::dubito.common.notes.FlatteringScore"
)
QUICK = {"effort": "quick", "random_state": 0}
LINEAR = {"hidden": (), "prior": priors.Gaussian(1.0), "standardize": False, "random_state": 0}
A, NEW = np.linspace(-1, 1, 24), pd.DataFrame({"a": [-1.0, 0.2, 1.0]})
GRID = np.stack(np.meshgrid(*[np.linspace(-4, 4, 321)] * 2), -1).reshape(-1, 2)
F = GRID[:, :1] * A + GRID[:, 1:]


def on_the_grid(log_likelihood, mean=lambda f: f):
    weights = special.softmax(log_likelihood.sum(axis=1) - np.sum(GRID**2, axis=1) / 2)
    values = mean(GRID[:, :1] * NEW["a"].to_numpy() + GRID[:, 1:])
    return weights @ values, np.sqrt(weights @ (values - weights @ values) ** 2)


def linear(likelihood, y, **columns):
    model = BNNRegressor(**LINEAR, likelihood=likelihood, roles={k: k for k in columns}, draws=400)
    return model.fit(pd.DataFrame({"a": A} | columns), y)


def test_the_posterior_under_every_kind_of_censoring_and_known_errors():
    rng = np.random.default_rng(0)
    error = rng.uniform(0, 1, 24)
    y = rng.normal(A, sd := np.hypot(0.5, error))
    low, high = np.floor(y), np.floor(y) + 1
    low[::4], high[1::4], low[2::4], high[2::4] = -np.inf, np.inf, y[2::4], y[2::4]
    chances = stats.norm.cdf(high, F, sd) - stats.norm.cdf(low, F, sd)
    logs = np.where(low == high, stats.norm.logpdf(y, F, sd), np.log(chances + 1e-300))
    low, high = (np.where(np.isinf(end), np.nan, end) for end in (low, high))
    model = linear(likelihoods.Gaussian(0.5), low, upper=high, error=error)
    assert_agrees(model, NEW, on_the_grid(logs))


def test_the_posterior_of_censored_counts_with_exposure_and_weights():
    rng = np.random.default_rng(0)
    exposure, weight = np.tile([0.2, 1.8], 12), np.tile([1.0, 1, 2], 8)
    y, rate = rng.poisson(exposure * np.exp(1 + A)), exposure * np.exp(F)
    logs = np.where(y < 4, stats.poisson.logpmf(y, rate), stats.poisson.logsf(3, rate))
    text = [own if own < 4 else "4+" for own in y]
    model = linear("poisson", text, exposure=exposure, weight=weight)
    oracle = on_the_grid(weight * logs, lambda f: 3 * np.exp(f))
    assert_agrees(model, NEW.assign(exposure=3), oracle)


def test_the_posterior_of_successes():
    trials = np.arange(24) % 6
    y = np.random.default_rng(0).binomial(trials, special.expit(A))
    oracle = on_the_grid(stats.binom.logpmf(y, trials, special.expit(F)), special.expit)
    assert_agrees(linear("binomial", y, trials=trials), NEW.assign(trials=1), oracle)


def test_the_posterior_of_old_and_new_groups():
    rng, group = np.random.default_rng(0), np.arange(24) % 6
    y = rng.normal(A + rng.normal(0, 1, 6)[group], 0.5)
    new = NEW.assign(group=[0, 3, 99])
    a, labels = np.r_[A, new["a"]], np.r_[group, new["group"]]
    logs, means, variances = [], [], []
    for u in np.linspace(-4, 4, 81):  # the spread's prior, on a grid
        spread = 0.3 * np.exp(1.2 * u)
        prior = np.outer(a, a) + 1 + spread**2 * (labels == labels[:, None])
        seen = prior[:24, :24] + 0.25 * np.eye(24)
        logs.append(stats.multivariate_normal.logpdf(y, cov=seen) - u**2 / 2)
        gain = np.linalg.solve(seen, prior[:24, 24:]).T
        means.append(gain @ y)
        variances.append(np.diag(prior[24:, 24:] - gain @ prior[:24, 24:]))
    mean = (weights := special.softmax(logs)) @ means
    model = linear(likelihoods.Gaussian(0.5), y, group=group)
    assert_agrees(model, new, (mean, np.sqrt(weights @ (variances + (means - mean) ** 2))))

    draws = model.predict_distribution(pd.DataFrame({"a": 0, "group": [7, 7, 8]})).function_draws()
    assert np.array_equal(draws[:, 0], draws[:, 1])
    assert np.corrcoef(draws.T)[0, 2] < 0.3
    alone = model.predict_distribution(pd.DataFrame({"a": [0, 0]})).function_draws()
    assert np.corrcoef(alone.T)[0, 1] < 0.3
    np.testing.assert_allclose(alone.std(axis=0), draws[:, 0].std(), rtol=0.1)


def patients(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"age": rng.normal(size=rows), "ward": rng.integers(12, size=rows)})
    truth = stats.weibull_min(1.5, scale=100 * np.exp(-0.6 * x["age"]))
    days, stop = truth.rvs(random_state=rng), rng.uniform(0, 200, rows)
    return x.assign(died=days < stop), pd.Series(np.minimum(days, stop), name="days"), truth


@pytest.fixture(scope="module")
def survival():
    return BNNRegressor(**QUICK, roles={"event": "died", "group": 1}).fit(*patients()[:2])


def test_survival_from_the_fit_to_a_file(survival, tmp_path):
    x, y, truth = patients(seed=1)
    survival.save(tmp_path / "model")
    model = dubito.load(tmp_path / "model")
    found = model.predict_distribution(x.drop(columns="died"))
    assert np.abs(found.cdf(80) - truth.cdf(80)).mean() < 0.05
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(model.predict(x.to_numpy()[:, :2]), survival.predict(x))
    with pytest.warns(notes.BeyondFollowUp, match="99% quantile lies beyond all follow-up"):
        found.quantile(0.99)
    scores = score(fitted_of(model), x, y)
    expected = np.where(x["died"], found.log_density(y), np.log(1 - found.cdf(y)))
    assert scores["nll"] == pytest.approx(-expected.mean(), rel=1e-4)
    assert scores["concordance"] > 0.65 > 0.25 > scores["integrated_brier"]
    assert 0.85 < scores["coverage"] < 0.95
    left_out = model.leave_one_out(*patients()[:2])
    assert stats.kstest(left_out["pit"], "uniform").pvalue > 0.01
    lower, upper = model.calibrate(x, y).predict_interval(x).T
    assert 0.84 < np.mean(truth.cdf(upper) - truth.cdf(lower)) < 0.96


def test_an_update_takes_censored_rows_and_new_groups(survival, tmp_path):
    x, y, truth = patients(seed=1)
    survival.save(tmp_path / "model")
    model = dubito.load(tmp_path / "model")
    with pytest.raises(ValueError, match="needs the column 'died'"):
        model.update(x.drop(columns="died"), y)
    model.update(x.assign(ward=x["ward"] + 6), y)
    assert len(fitted_of(model).schema.groups[0].levels) == 18
    assert np.abs(model.predict_distribution(x).cdf(80) - truth.cdf(80)).mean() < 0.05


def test_all_codings_of_an_event_give_one_fit():
    x, y, _ = patients(60)
    y[:2], died = 0.0, x.pop("died").to_numpy() | (np.arange(60) == 0)
    died[1] = False

    def predicted(y, role=None, column=None):
        inputs = x if role is None else x.assign(state=column)
        return BNNRegressor(**QUICK, roles=role and {"event": role}).fit(inputs, y).predict(x)

    with pytest.warns(notes.Coding, match=rf"'2' \({died.sum()} rows\) means that the event"):
        expected = predicted(y, "state=2", died + 1)
    np.testing.assert_array_equal(predicted(y, "state", np.where(died, "Dead", "alive")), expected)
    np.testing.assert_array_equal(predicted(np.rec.fromarrays([died, y])), expected)


def test_overdispersion_follows_the_data_and_trials_bound_the_predictions():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.normal(size=300), "n": rng.integers(0, 40, 300)})
    chance, new = special.expit(x["a"]), pd.DataFrame({"a": 0.0, "n": [0, 1, 30]})
    model = BNNRegressor(**QUICK, roles={"trials": "n"})
    plain = model.fit(x, rng.binomial(x["n"], chance)).predict_distribution(new).noise_std
    wide = model.fit(x, rng.binomial(x["n"], rng.beta(4 * chance, 4 - 4 * chance)))
    np.testing.assert_allclose(plain, np.sqrt(new["n"] / 4), rtol=0.15)
    assert wide.predict_distribution(new).noise_std[2] == pytest.approx(51**0.5, rel=0.15)
    assert wide.predict_interval(new, 0.999)[:, 1].tolist() == [0, 1, 30]
    with pytest.raises(ValueError, match="no column 'n'"):
        wide.predict(new[["a"]])


@pytest.mark.slow
def test_roles_travel_through_cross_validation():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=200), rng.lognormal(size=200)])
    mean = 3 * x[:, 1] * np.exp(0.5 * x[:, 0])
    model = BNNRegressor(**QUICK, roles={"exposure": 1})
    found = cross_val_predict(model, x, y := rng.poisson(mean), cv=2)
    assert np.abs(found / mean - 1).mean() < 0.15
    one, ten, none = model.fit(x, y).predict([[0, 1], [0, 10], [0, 0]])
    assert (ten, none) == pytest.approx((10 * one, 0))


def test_ordered_classes_keep_their_order_and_an_empty_level():
    rng, levels = np.random.default_rng(0), ["none", "mild", "moderate", "severe"]
    x = rng.normal(size=(200, 1))
    codes = np.array([0, 1, 3])[np.digitize(3 * x[:, 0] + rng.logistic(size=200), [-1.5, 1.5])]
    y = pd.Categorical.from_codes(codes, levels, ordered=True)
    assert list(BNNClassifier(**QUICK).fit(x, y).classes_) == ["mild", "none", "severe"]
    model = BNNClassifier(likelihood="ordinal", draws=300, random_state=0).fit(x, y)
    assert list(model.classes_) == sorted(levels)
    assert list(model.predict([[-2], [0], [2]])) == ["none", "mild", "severe"]
    chances = with_all_draws(model).predict_proba([[-2], [0.5], [2.5]])[:, 1]
    assert 0.1 > chances[1] > 3 * max(chances[0], chances[2]) > 0
    ticks = dubito.plots.confusion(model, x, y, ax=Figure().subplots()).get_xticklabels()
    assert [tick.get_text() for tick in ticks] == levels
    with pytest.raises(ValueError, match="no order of its own"):
        model.fit(x, np.asarray(y))


@pytest.mark.slow
def test_joint_draws_follow_shared_noise_across_gaps_and_point_masses(tmp_path):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(500, 1)), rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 500)
    y = np.column_stack([x[:, 0] + z[:, 0], stats.poisson.ppf(special.ndtr(z[:, 1]), 1.5)])
    y[::4, 0] = y[1::4, 1] = np.nan
    BNNRegressor(**QUICK).fit(x, y).save(tmp_path / "model")
    found = dubito.load(tmp_path / "model").predict_distribution([[0.0]])
    drawn = found.sample(6000, 0)[:, 0]
    truth = stats.multivariate_normal.cdf([0, special.ndtri(np.exp(-1.5) * 2.5)], cov=np.cov(z.T))
    assert np.mean((drawn[:, 0] <= 0) & (drawn[:, 1] <= 1)) == pytest.approx(truth, abs=0.04)
    np.testing.assert_allclose(np.mean(drawn <= 1, axis=0), found.cdf(1)[0], atol=0.02)
    assert np.all(drawn[:, 1] % 1 == 0)


@pytest.mark.parametrize(
    ("roles", "column", "y", "arguments", "message"),
    [
        ({"event": "r"}, [1, 2, 2, 1], [1, 2, 3, 4], {}, r"Which value.*'2' \(2 rows\).*r=2"),
        ({"event": "r"}, list("abab"), [1, 2, 3, 4], {}, "Which value of 'r'"),
        ({"event": "r"}, [0, 0, 0, 0], [1, 2, 3, 4], {}, "no events"),
        ({"event": "r=3"}, [1, 2, 2, 1], [1, 2, 3, 4], {}, "no events"),
        ({"event": "r"}, [1, 0, None, 1], [1, 2, 3, 4], {}, "'' in row 3"),
        ({"event": "r"}, [1, 0, 1, 1], [1, -2, 3, 4], {}, "-2 in row 2, but a time cannot"),
        ({}, [1, 0, 1, 1], [">1", ">2", "3+", ">4"], {}, "no events"),
        ({"upper": "r"}, [1, 3, 2, 5], [1, 2, 3, 4], {}, "3 in row 3, above its upper end"),
        ({"error": "r"}, [1, 1, 1, -1], [1, 2, 3, 4], {}, "'-1' in row 4"),
        ({"exposure": "r"}, [1, 0, 1, 1], [1, 2, 3, 4], {}, "2 in row 2, where the exposure is 0"),
        ({"trials": "r"}, [5, 5, 2, 5], [1, 2, 3, 4], {}, "3 in row 3, more than its trials"),
        ({"trials": "r"}, [5, 5.5, 5, 5], [1, 2, 3, 4], {}, "'5.5' in row 2"),
        ({"trials": "r"}, [5] * 4, [1, 0.5, 3, 4], {}, "0.5 in row 2"),
        ({"group": "r"}, [1, None, 2, 2], [1, 2, 3, 4], {}, "'' in row 2"),
        ({"group": "r", "weight": "r"}, [1] * 4, [1, 2, 3, 4], {}, "two roles"),
        ({"trials": "r", "exposure": "a"}, [5] * 4, [1, 2, 3, 4], {}, "cannot be combined"),
        ({"offset": "r"}, [5] * 4, [1, 2, 3, 4], {}, "Unknown role 'offset'"),
        ({"error": "r"}, [1] * 4, [1, 2, 3, 4], {"likelihood": "poisson"}, "poisson.*'error'"),
        ({"trials": "r"}, [5] * 4, [1, 2, 3, 4], {"likelihood": "gamma"}, "gamma.*'trials'"),
        ({}, [5] * 4, [1, 2, 3, 4], {"likelihood": "binomial"}, "needs each row's number"),
        ({"exposure": "r"}, [1, 2, 1, 2], [1, 2, 3, 4], {"target_range": (0, 9)}, "'exposure'"),
        ({}, [5] * 4, [1, "<0", 3, 4], {"likelihood": "gamma"}, "row 2"),
    ],
)
def test_refusals_name_the_cause(roles, column, y, arguments, message, monkeypatch):
    monkeypatch.delattr("dubito.inference.run.sample")
    x = pd.DataFrame({"a": [0.3, 0.1, 0.4, 0.2], "r": column})
    with pytest.raises(ValueError, match=message):
        BNNRegressor(roles=roles, **arguments).fit(x, y)


def test_a_classifier_takes_groups_and_weights_alone():
    with pytest.raises(ValueError, match="'event' is for a numeric target"):
        BNNClassifier(roles={"event": 0}).fit(np.eye(4), [0, 1, 0, 1])
