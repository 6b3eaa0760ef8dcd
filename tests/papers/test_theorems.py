"""`inspect` says "met" only of the model that was sampled."""

from dataclasses import replace

import numpy as np
import pytest

from dubito import BNNRegressor, likelihoods, priors
from dubito.architectures import Adaptive, Besov, Holder
from dubito.model.architectures.base import design
from dubito.model.model import Member
from dubito.papers.theorems import theorems

# The chains here are cut short, so they need not converge.
pytestmark = pytest.mark.filterwarnings(
    "ignore::dubito.exceptions.Note",
    "ignore::dubito.exceptions.Extrapolation",
    "ignore::sklearn.exceptions.ConvergenceWarning",
)
ROWS = 30


@pytest.fixture(scope="module")
def fitted():
    x = np.linspace(-1, 1, ROWS)[:, None]
    model = BNNRegressor(Holder(2), likelihood="gaussian", effort="quick", random_state=0)
    return model.fit(x, np.sin(3 * x[:, 0]))._fitted


def status(fitted, hidden, name, sized=True, **changes):
    """Of an assumption, had the fit been of that architecture's model, with those changes."""
    model, draws = fitted.posterior.members[0]
    if sized:
        widths, prior = design(hidden, ROWS, 1, None)
        prior = prior.prior if hidden.is_sampled else prior
        model = model.with_network(hidden=widths, prior=prior)
    model = model.with_network(prior=changes.pop("prior", model.prior))
    posterior = replace(fitted.posterior, members=(Member(replace(model, **changes), draws),))
    found = theorems(replace(fitted, posterior=posterior), hidden)
    return found["assumptions"][name].partition(":")[0]


def test_the_default_noise_prior_fails_by_its_floor(fitted):
    assert status(fitted, Holder(2), "noise") == "not met"
    noise = likelihoods.Gaussian(priors.InverseGamma(2, 1))
    assert status(fitted, Holder(2), "noise", likelihood=noise) == "met"


def test_the_size_is_that_of_the_fitted_network(fitted):
    assert status(fitted, Holder(2), "size") == "unknown"
    assert status(fitted, Besov(1, literal=True), "size", sized=False) == "not met"
    assert status(fitted, Adaptive(), "size") == "not met"
    assert status(fitted, Adaptive(depth_constant=0.5), "size") == "unknown"


def test_the_sparse_prior_is_that_of_the_sizes(fitted):
    assert status(fitted, Besov(1), "prior") == "met"
    assert status(fitted, Besov(1), "prior", prior=priors.SpikeAndSlab(nonzero=3)) == "not met"
    assert status(fitted, Besov(log_power=2), "prior") == "unknown"
    assert status(fitted, Besov(log_power=2, bound_power=0), "prior") == "not met"


def test_weights_are_outside_the_theorems(fitted):
    assert status(fitted, Holder(2), "posterior") == "met"
    assert status(replace(fitted, weight=45.0), Holder(2), "posterior") == "not met"
