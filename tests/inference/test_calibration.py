"""Simulation-based calibration (Talts et al., 2018) of every sampler.

Draw weights from the prior and data from the weights. The true value of any statistic then has a
uniform rank among the posterior's draws, unless the sampler targets something else.
"""

from dataclasses import dataclass
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import TINY_NOISE, TINY_X, model_of, tiny_network
from prior_oracles import PRIORS
from scipy import stats

from dubito import BNNRegressor, likelihoods, methods, priors
from dubito.inference import programs, run
from dubito.inference.density import Data, Density
from dubito.inference.effort import Schedule
from dubito.inference.plan import Plan
from dubito.inference.rows import NO_FOLD, pack
from dubito.inference.samplers.choice import sampler_for
from dubito.model.registries import METHODS
from dubito.model.terms.network import Network
from dubito.model.units import Units

DRAWS = 15


@dataclass(frozen=True)
class WithoutJacobian(priors.Hierarchical):
    """Uses the density of each variance as if it were that of its logarithm."""

    def log_prob(self, network, position):
        return super().log_prob(network, position) - jnp.sum(position[network.size :][:2]) / 3**0.5


@dataclass(frozen=True)
class EagerToSwitchOn(priors.SpikeAndSlab):
    """Its coordinates are too wide, so they pass the threshold too often."""

    def log_prob(self, network, position):
        return -0.5 * jnp.sum((position / 1.5) ** 2)


def through_a_run(model, tables, _):
    """One fit after another, each with its warm start."""
    sampler, schedule = sampler_for(methods.MCLMC()), Schedule(100, 200, 15, DRAWS)
    return [
        run.sample(Plan((model,), sampler, schedule, 1, seed), own, run.Options()).members[0][1][0]
        for seed, own in enumerate(tables)
    ]


def side_by_side(model, tables, method):
    """All replicates in one program, which is what makes so many affordable."""
    sampler, density = sampler_for(method), Density(model)
    steps = (
        (2000, 400) if sampler.minibatch or sampler.in_rounds else (1500, 200)
    )  # an exact one's steps go far
    tuning, thinning = sampler.transitions(steps[0]), sampler.thinning(steps[1])
    span = programs.Span(*map(np.int32, (0, tuning + DRAWS * thinning, 0, tuning, thinning)))

    def chain(point, seed, data):
        state = programs._start(density, sampler, (point, seed), data)._replace(warm=None)
        return programs._sample(density, sampler, (state, NO_FOLD), data, span)[1][:DRAWS]

    rng, data = np.random.default_rng(1), jax.tree.map(lambda *own: np.float32(own), *tables)
    data = data._replace(rows=jax.tree.map(lambda own: own[..., :6], data.rows))  # no padding
    points = np.float32(0.5 * rng.normal(size=(len(tables), model.draw_size)))
    seeds = rng.integers(2**32, size=(len(tables), 2), dtype=np.uint32)
    if sampler.minibatch:
        return np.asarray(jax.jit(jax.vmap(chain))(points, seeds, data))
    # In a batch, every trajectory would take as long as the longest.
    return np.asarray(jax.lax.map(lambda own: chain(*own), (points, seeds, data)))


def least_p_value(prior, oracle, replicates=500, weight=1.0, method=None):
    rng, ranks = np.random.default_rng(0), []
    model = model_of(Network(1, (2,)), likelihoods.Gaussian(TINY_NOISE), prior=prior)
    truths = oracle(rng, replicates)
    ys = tiny_network(truths, TINY_X) + TINY_NOISE * rng.normal(size=(replicates, 6))
    tables = [Data(pack(TINY_X, y[None], np.full((1, 6), weight)), Units.identity(1)) for y in ys]
    found = (side_by_side if method else through_a_run)(model, tables, method)
    for truth, y, draws in zip(truths, ys, found, strict=True):
        weights = np.vstack([truth, draws])
        fitted = tiny_network(weights, TINY_X)
        values = [
            np.log(np.abs(weights) + 1e-3).sum(axis=1),
            np.count_nonzero(weights, axis=1),
            fitted[:, 0],
            np.sum((fitted - y) ** 2, axis=1),
        ]
        jittered = np.array(values) + 1e-9 * rng.random((4, 1 + DRAWS))  # breaks ties
        ranks.append(np.sum(jittered[:, 1:] < jittered[:, :1], axis=1))
    uniform = (np.array(ranks) + rng.random((replicates, 4))) / (1 + DRAWS)
    return stats.kstest(uniform, "uniform").pvalue.min()


def test_ranks_are_uniform_in_a_quick_form_that_sees_a_wrong_noise():
    assert least_p_value(*PRIORS["hierarchical"], replicates=150) > 0.002
    assert least_p_value(*PRIORS["hierarchical"], replicates=150, weight=2.5) < 0.002


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hierarchical", "spike_and_slab", "fixed_count"])
def test_ranks_are_uniform(name):
    assert least_p_value(*PRIORS[name], replicates=3000) > 0.002


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "name"),
    [
        *product(["nuts", "mams", "sgld", "psgld", "sghmc", "annealed"], ["hierarchical"]),
        *product(["nuts", "mams"], ["fixed_count"]),
    ],
)
def test_ranks_are_uniform_under_the_other_samplers(method, name):
    assert least_p_value(*PRIORS[name], replicates=3000, method=METHODS.resolve(method)) > 0.002


def test_a_fixed_count_is_refused_under_minibatches_which_fail_there():
    with pytest.raises(ValueError, match="cannot swap"):
        BNNRegressor((2,), prior=PRIORS["fixed_count"][0], method="sgld").fit(TINY_X, TINY_X[:, 0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("broken", "name"),
    [
        (WithoutJacobian(priors.InverseGamma(3, 2)), "hierarchical"),
        (EagerToSwitchOn(0.5, 2.0), "spike_and_slab"),
    ],
)
def test_a_broken_control_fails(broken, name):
    assert least_p_value(broken, PRIORS[name][1]) < 0.002
