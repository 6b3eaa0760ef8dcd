"""Parallel tempering and its evidence, against closed forms and importance sampling."""

import helpers
import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import dubito
from dubito import BNNRegressor, methods
from dubito.diagnostics.convergence import Evidence

SHORT = {"method": methods.Tempering(12, 6), "chains": 2, "draws": 200, "random_state": 0}


@pytest.mark.parametrize("standardize", [False, True])
def test_the_evidence_of_a_linear_model_is_the_closed_form(standardize, tmp_path):
    x, y, _ = helpers.linear_problem(rows=40)
    x, y = (x - x.mean(axis=0)) / x.std(axis=0), 3 * y + 1
    settings = {"prior": "gaussian", "likelihood": "gaussian:scale=1.5", "standardize": standardize}
    model = BNNRegressor((), **settings, **SHORT).fit(x, y)
    center, scale = (y.mean(), y.std()) if standardize else (0, 1)
    covariance = scale**2 * (x @ x.T + 1) + 1.5**2 * np.eye(40)
    exact = stats.multivariate_normal(np.full(40, center), covariance).logpdf(y)
    assert abs(model.log_evidence_ - exact) < min(0.3, 4 * model.log_evidence_error_ + 0.05)

    model.save(tmp_path / "m")
    plain = BNNRegressor((), **settings, draws=500, random_state=0).fit(x, y)
    assert not hasattr(plain, "log_evidence_")
    if not standardize:
        return
    table = dubito.compare({"tempered": dubito.load(tmp_path / "m"), "plain": plain}, x, y)
    assert table["log_evidence"].dropna().to_dict() == {"tempered": model.log_evidence_}


@pytest.mark.filterwarnings("ignore::dubito.exceptions.Extrapolation")
def test_a_tiny_network_agrees_with_importance_sampling():
    x, y = helpers.TINY_X, helpers.TINY_Y
    settings = {"prior": "gaussian", "likelihood": "gaussian:scale=0.5", "standardize": False}
    model = BNNRegressor((2,), **settings, **SHORT).fit(x, y)
    draws = np.random.default_rng(0).normal(size=(400_000, 7))
    fits = stats.norm.logpdf(y, helpers.tiny_network(draws, x), helpers.TINY_NOISE).sum(axis=1)
    exact = logsumexp(fits) - np.log(len(fits))
    assert abs(model.log_evidence_ - exact) < min(0.3, 4 * model.log_evidence_error_ + 0.05)
    helpers.assert_agrees(model, helpers.TINY_NEW, helpers.tiny_posterior(draws))


def test_too_few_round_trips_are_a_problem():
    assert "round trips" in Evidence(-10, 0.1, 3, 0.5).problem()
    assert Evidence(-10, 0.1, 4, 0.5).problem() is None
