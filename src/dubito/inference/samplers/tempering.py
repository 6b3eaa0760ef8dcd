"""Non-reversible parallel tempering (Syed, Bouchard-Côté, Deligiannidis and Doucet, 2022).

Replica k samples prior × likelihood^β_k, for inverse temperatures from β = 0 to β = 1. A sweep
moves each replica by an exact sampler, and then proposes to swap neighbours: the even and the odd
pairs in turn. A state so travels to the prior, where a network's size changes freely, and back.
While it tunes, the ladder of temperatures moves until every pair rejects equally often.

The evidence is the product of the ratios Z(β_k+1) / Z(β_k). Each is estimated from both of its
replicas, by the geometric bridge E_k[L^(δ/2)] / E_k+1[L^(-δ/2)] with δ = β_k+1 - β_k (Meng and
Wong, 1996).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Floats, Position, Scalar, Tensor
from dubito.inference.samplers.base import Sampler, Target
from dubito.model import methods

_FLOOR = 1e-9  # The ladder moves in log(β + this), so that it can reach 0.
_FIRST_BETA = 1e-5
_LADDER_TUNING = 0.6  # After this share of the tuning, only the replicas' samplers adapt.
_MEMORY, _DAMPING = 0.1, 0.03  # These are the rates at which the rejections and the ladder move.
_BLOCKS, _SWEEPS_A_BLOCK = 4, 100  # Sweeps are dealt to blocks, whose spread measures the error.
_NEW, _FROM_PRIOR, _FROM_POSTERIOR = 0, 1, 2  # These say which end a state has last visited.


class State(NamedTuple):
    """The replicas, from the prior to the posterior, with sums over the sweeps since tuning."""

    replicas: Any  # Each has its own tuning, which stays with its temperature.
    positions: Tensor
    betas: Tensor
    rejections: Tensor  # This is a running mean for each pair of neighbours.
    log_likelihood: Scalar  # This is that of the last replica.
    origins: Tensor
    round_trips: Scalar
    bridges: Tensor  # These are log sums, (blocks, 2, pairs), for the numerators and denominators.

    @property
    def position(self) -> Position:
        return self.positions[-1]


@dataclass(frozen=True)
class ParallelTempering(Sampler):
    """A sampler that runs another at each temperature, and swaps their states."""

    sampler: Sampler
    settings: methods.Tempering

    def identity(self) -> object:
        return self.settings

    @property
    def steps(self) -> int:
        return self.settings.temperatures * self.sampler.steps

    def start(self, target: Target, position: Position, key: Array) -> State:
        count = self.settings.temperatures
        replica = self.sampler.start(target, position, key)
        replicas, positions = jax.tree.map(lambda x: jnp.stack([x] * count), (replica, position))
        betas = jnp.append(0.0, jnp.geomspace(_FIRST_BETA, 1, count - 1))
        zero, bridges = jnp.zeros(()), jnp.full((_BLOCKS, 2, count - 1), -jnp.inf, jnp.float32)
        origins, rejections = jnp.zeros(count, jnp.int32), jnp.full(count - 1, 0.5, jnp.float32)
        return State(replicas, positions, betas, rejections, zero, origins, zero, bridges)

    def step(
        self, target: Target, state: State, key: Array, progress: Scalar
    ) -> tuple[State, Array]:
        def explore(given: tuple[Any, Position, Scalar, Array]) -> tuple[Any, Scalar, Array]:
            replica, position, beta, key = given

            def log_density(at: Position) -> Scalar:
                log_prior, log_likelihood = target.factors(at)
                return log_prior + beta * log_likelihood

            tempered = target._replace(log_density=log_density)
            replica = self.sampler.moved_to(tempered, replica, position)
            replica, rejected = self.sampler.step(tempered, replica, key, progress)
            return replica, target.factors(replica.position)[1], rejected

        keys = jax.random.split(key, len(state.betas) + 1)
        given = state.replicas, state.positions, state.betas, keys[1:]
        replicas, fits, rejected = jax.lax.map(explore, given)
        fits = jnp.nan_to_num(fits, nan=-1e30, neginf=-1e30)
        log_acceptance = jnp.minimum(0, -jnp.diff(state.betas) * jnp.diff(fits))
        order = _swapped(log_acceptance, target.count % 2, keys[0])

        origins = state.origins[order]
        is_back = (origins[-1] == _FROM_PRIOR) & (progress >= 1)
        halves = jnp.diff(state.betas) / 2 * jnp.stack([fits[:-1], -fits[1:]])
        block = target.count // _SWEEPS_A_BLOCK % _BLOCKS
        bridges = state.bridges.at[block].set(jnp.logaddexp(state.bridges[block], halves))
        rejections = state.rejections + _MEMORY * (-jnp.expm1(log_acceptance) - state.rejections)
        return State(
            replicas,
            replicas.position[order],
            jnp.where(progress < _LADDER_TUNING, _evened(state.betas, rejections), state.betas),
            rejections,
            fits[order[-1]],
            origins.at[0].set(_FROM_PRIOR).at[-1].set(_FROM_POSTERIOR),
            state.round_trips + is_back,
            jnp.where(progress >= 1, bridges, state.bridges),
        ), rejected[-1]


def _swapped(log_acceptance: Array, parity: Array, key: Array) -> Array:
    """Return the replicas' new order, after Metropolis swaps of the pairs of that parity."""
    pairs = jnp.arange(len(log_acceptance))
    swaps = (pairs % 2 == parity) & (log_acceptance > -jax.random.exponential(key, pairs.shape))
    return jnp.arange(len(pairs) + 1) + jnp.pad(1 * swaps, (0, 1)) - jnp.pad(1 * swaps, (1, 0))


def _evened(betas: Array, rejections: Array) -> Array:
    """Move the ladder a little towards equal steps of the cumulative rejection rate."""
    barrier, logs = jnp.append(0.0, jnp.cumsum(rejections + 1e-3)), jnp.log(betas + _FLOOR)
    aims = jnp.interp(jnp.linspace(0, barrier[-1], len(betas)), barrier, logs)
    return (jnp.exp(logs + _DAMPING * (aims - logs)) - _FLOOR).at[0].set(0).at[-1].set(1)


def log_evidences(state: State) -> tuple[Floats, Floats]:
    """Return the estimates of each chain, and of each of its blocks that has any sweeps."""
    bridges = np.asarray(state.bridges, float)
    pooled = np.logaddexp.reduce(bridges, axis=1)
    filled = bridges[np.isfinite(bridges).all(axis=(2, 3))]
    return np.sum(pooled[:, 0] - pooled[:, 1], axis=-1), np.sum(
        filled[:, 0] - filled[:, 1], axis=-1
    )
