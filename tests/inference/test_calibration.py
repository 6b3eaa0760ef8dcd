"""Simulation-based calibration (Talts et al., 2018) of the default sampler.

Draw weights from the prior and data from the weights. The true value of any statistic then has a
uniform rank among the posterior's draws, unless the sampler targets something else.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import TINY_NOISE, TINY_X, model_of, tiny_network
from prior_oracles import PRIORS
from scipy import stats

from dubito import likelihoods, methods, priors
from dubito.core.terms.network import Network
from dubito.core.units import Units
from dubito.inference import run
from dubito.inference.density import Data
from dubito.inference.effort import Schedule
from dubito.inference.plan import Plan
from dubito.inference.rows import pack
from dubito.inference.samplers.choice import sampler_for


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


def least_p_value(prior, oracle, replicates=500, weight=1.0):
    rng = np.random.default_rng(0)
    model = model_of(Network(1, (2,)), likelihoods.Gaussian(TINY_NOISE), prior=prior)
    ranks = []
    for seed, truth in enumerate(oracle(rng, replicates)):
        y = tiny_network(truth[None], TINY_X) + TINY_NOISE * rng.normal(size=6)
        plan = Plan((model,), sampler_for(methods.MCLMC()), Schedule(100, 200, 15, 39), 1, seed)
        data = Data(pack(TINY_X, y, np.full_like(y, weight)), Units.identity(1))
        weights = np.vstack([truth, run.sample(plan, data, run.Options()).members[0].draws[0]])
        fitted = tiny_network(weights, TINY_X)
        values = [
            np.log(np.abs(weights) + 1e-3).sum(axis=1),
            np.count_nonzero(weights, axis=1),
            fitted[:, 0],
            np.sum((fitted - y) ** 2, axis=1),
        ]
        jittered = np.array(values) + 1e-9 * rng.random((4, 40))  # breaks ties
        ranks.append(np.sum(jittered[:, 1:] < jittered[:, :1], axis=1))
    uniform = (np.array(ranks) + rng.random((replicates, 4))) / 40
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
    ("broken", "name"),
    [
        (WithoutJacobian(priors.InverseGamma(3, 2)), "hierarchical"),
        (EagerToSwitchOn(0.5, 2.0), "spike_and_slab"),
    ],
)
def test_a_broken_control_fails(broken, name):
    assert least_p_value(broken, PRIORS[name][1]) < 0.002
