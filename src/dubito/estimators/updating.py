"""Learn from new rows, without the old ones.

Each chain's draws become a multivariate Gaussian prior for that chain alone, since different chains
hold different weights for the same function. For a linear model that is the whole posterior. For a
network it is not: the function lives on a curved ridge of weights, which no Gaussian follows. There
the Gaussian is kept wide, and the old function is held by stand-in rows: inputs made up like the
old ones, labelled by the old posterior, that together weigh what the old rows did.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from dubito.common.arrays import Floats
from dubito.estimators import planning, targets, training
from dubito.inference import run
from dubito.likelihoods.base import ForClasses, ForNumbers
from dubito.model.fitted import Fitted
from dubito.model.model import Model
from dubito.model.posterior import Member, Posterior
from dubito.priors.base import Sparse
from dubito.priors.multivariate import MultivariateGaussian
from dubito.tables.inputs import Inputs

_LEAST_STAND_INS, _MOST_SPARE_STAND_INS = 512, 4000


def update(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Fitted:
    options = planning.run_options(estimator)._replace(checkpoint=None)  # that is the fit's
    old: Fitted = estimator._fitted
    values = targets.values_for(old.targets, y)
    if old.targets.classes is not None and np.any(values < 0):
        raise ValueError("An update cannot add a class. Fit anew on the old and new rows together.")
    schema = old.schema.widened(X)
    inputs = schema.encode(X)
    targets.check_length(len(inputs), values)
    targets.check_support(old.posterior.likelihood, old.targets, values)
    weight = targets.cell_weights(sample_weight, values)
    seen = targets.fingerprint(inputs.values, values)
    kept = targets.rows_that_count(values, weight)
    x, values, weight = inputs.guessed()[kept], values[:, kept], weight[:, kept]
    new = training.Training(schema, old.targets, x, values, weight, f"{old.fingerprint} {seen}")

    rng = np.random.default_rng(planning.seed_from(estimator.random_state))
    old_x, old_y = _stand_ins(old, rng)
    both = new._replace(
        x=np.vstack([x, old_x]),
        y=np.hstack([values, old_y]),
        weight=np.hstack([weight, np.full(old_y.shape, old.weight / len(old_x))]),
    )
    members = old.posterior.members
    is_linear = not members[0].model.network.hidden
    rows = new if is_linear else both
    models = [
        _with_prior_from(model, chain, is_linear) for model, draws in members for chain in draws
    ]
    plan = planning.plan_for(estimator, models, len(models), len(rows.x))
    data = training.as_data(rows, old.posterior.likelihood, old.posterior.units, False)
    sampled = run.sample(plan, data, options)

    draws = iter(member.draws for member in sampled.posterior.members)
    merged = tuple(
        Member(_recorded(m.model), np.concatenate([next(draws) for _ in m.draws])) for m in members
    )
    fitted = training.conclude(
        sampled._replace(posterior=Posterior(merged, data.units)), plan, both
    )
    return replace(fitted, rows=old.rows + len(x))


def _recorded(model: Model) -> Model:
    """An updated member keeps the name of its first prior, unless it is no longer sparse."""
    return (
        replace(model, prior=MultivariateGaussian()) if isinstance(model.prior, Sparse) else model
    )


def _with_prior_from(model: Model, draws: Floats, is_linear: bool) -> Model:
    weights, noise = np.split(draws.astype(float), [model.network.size], axis=1)
    mean = weights.mean(axis=0)
    if not is_linear:
        floor = np.asarray(model.prior.start_scales(model.network), float) ** 2
        return replace(model, prior=MultivariateGaussian(mean, weights.var(axis=0) + floor))
    # A few draws underestimate the narrowest directions, so a little of the diagonal is added.
    variance = weights.var(axis=0) * min(1, weights.shape[1] / len(weights)) ** 2 + 1e-12
    prior = MultivariateGaussian(mean, variance, (weights - mean).T / len(weights) ** 0.5)
    noise_prior = tuple(
        zip(noise.mean(axis=0).tolist(), (noise.std(axis=0) + 1e-3).tolist(), strict=True)
    )
    return replace(model, prior=prior, noise_prior=noise_prior)


def _stand_ins(old: Fitted, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """More of them than there were old rows, so that their own noise is not fitted."""
    count = max(_LEAST_STAND_INS, old.rows + min(old.rows, _MOST_SPARE_STAND_INS))
    x = old.footprint.draw(count, rng)
    posterior, likelihood = old.posterior.thinned(100), old.posterior.likelihood

    def label(outputs: Any, _: slice) -> Floats:
        rows = np.arange(outputs.values.shape[-1])
        draws = rng.integers(posterior.size, size=len(rows))
        if isinstance(likelihood, ForClasses):
            chances = np.exp(likelihood.log_probabilities(outputs.values)).mean(axis=0)
            return (
                np.sum(rng.random(len(rows)) > np.cumsum(chances, axis=0)[:-1], axis=0)[None] * 1.0
            )
        assert isinstance(likelihood, ForNumbers)
        family = likelihood.observations(outputs, posterior.units)
        return family.take(draws, slice(None), rows).sample(rng).T

    return x, posterior.map_rows(label, Inputs(x), workers=1)
