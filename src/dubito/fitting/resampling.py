"""Update a linear model, whose posterior a Gaussian carries whole (Kong and Kim, Example 3)."""

from dataclasses import replace

import numpy as np

from dubito.common.arrays import Floats
from dubito.core.fitted.posterior import Posterior
from dubito.core.model import Member, Model
from dubito.core.priors.base import Sparse
from dubito.core.priors.multivariate import MultivariateGaussian
from dubito.fitting.recipe import Recipe
from dubito.fitting.setup import sampling_data
from dubito.inference import run
from dubito.training.table import Training


def is_linear(model: Model) -> bool:
    return not (model.network.hidden or model.others or model.network.directions)


def resampled(recipe: Recipe, before: Posterior, new: Training) -> tuple[Member, ...]:
    """Each chain's draws become its prior, and it samples the new rows alone."""
    ((model, draws),) = before.members
    models = [_with_prior_from(model, chain) for chain in draws]
    plan = recipe.plan(models, len(models), len(new.x))
    plan = replace(plan, schedule=plan.schedule._replace(draws=draws.shape[1]))
    data = sampling_data(model, before.units, new, False)
    options = recipe.options._replace(checkpoint=None)
    found = np.concatenate([own.draws for own in run.sample(plan, data, options).members])
    found = found[
        :, np.arange(draws.shape[1]) * found.shape[1] // draws.shape[1]
    ]  # if time ran out
    if isinstance(model.prior, Sparse):  # its zeros are lost
        model = model.with_network(prior=MultivariateGaussian())
    return (Member(model, found),)


def _with_prior_from(model: Model, draws: Floats) -> Model:
    weights, noise = np.split(draws.astype(float), [model.network.size], axis=1)
    mean = weights.mean(axis=0)
    # A few draws underestimate the narrowest directions, so a little of the diagonal is added.
    variance = weights.var(axis=0) * min(1, weights.shape[1] / len(weights)) ** 2 + 1e-12
    prior = MultivariateGaussian(mean, variance, (weights - mean).T / len(weights) ** 0.5)
    noise_prior = tuple(
        zip(noise.mean(axis=0).tolist(), (noise.std(axis=0) + 1e-3).tolist(), strict=True)
    )
    return replace(model.with_network(prior=prior), noise_prior=noise_prior)
