"""Unadjusted microcanonical Langevin Monte Carlo (Robnik and Seljak), tuned as it runs.

The integrator is BlackJAX's. Its stock kernel and tuner are not used: the kernel draws two noise
vectors a step, which costs about as much as a small network's gradient, and the tuner cannot be
run in chunks.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.common import checks
from dubito.samplers.base import Sampler, Target, choose

_STEPS = 10  # leapfrog steps between refreshments of the momentum
_FIRST_STEP_SIZE = 0.02
_DECOHERENCE = 2.0  # the momentum's memory, in units of √dimension
_BLOWN_UP = 100.0  # times the energy-variance target


class State(NamedTuple):
    point: Any  # BlackJAX's IntegratorState
    step_size: Array
    squared_gradient: Array  # a running mean, for each coordinate
    caution: Array  # below 1 for a few transitions after one has blown up

    @property
    def position(self) -> Array:
        position: Array = self.point.position
        return position


@dataclass(frozen=True)
class MCLMC(Sampler):
    """Fast, with a small bias that shrinks with the step size.

    `energy_variance` is the variance of the energy error, per step and dimension, that the step
    size is tuned to. By default it is 5e-6 times the smaller of the rows and the dimension, kept
    between 1e-4 and 7e-3. Only the directions that the data constrain carry energy error, and
    there are no more of those than rows.
    """

    energy_variance: float | None = None

    def __post_init__(self) -> None:
        if self.energy_variance is not None:
            checks.positive("energy_variance", self.energy_variance)

    def start(self, target: Target, position: Array, key: Array) -> State:
        from blackjax.mcmc.integrators import IntegratorState

        # The first step evaluates the density. Doing so here would compile the gradient twice.
        zero = jnp.zeros_like(position)
        point = IntegratorState(position, zero, jnp.float32(jnp.nan), zero)
        return State(point, jnp.float32(_FIRST_STEP_SIZE), jnp.ones_like(position), jnp.float32(1))

    def step(
        self, target: Target, state: State, key: Array, progress: Array
    ) -> tuple[State, Array]:
        dimension = state.position.size
        step_size = state.step_size * state.caution
        noise = jax.random.normal(key, (dimension,)) / dimension**0.5
        kept = jnp.exp(-_STEPS * step_size / (_DECOHERENCE * dimension**0.5))
        momentum = _unit(kept * state.point.momentum + jnp.sqrt(1 - kept**2) * noise)
        point, errors, squared_gradient = _integrate(
            target, state.point._replace(momentum=momentum), step_size, preconditioner(state)
        )

        excess = jnp.mean(errors**2) / dimension / self._energy_target(target.rows, dimension)
        sound = excess < _BLOWN_UP  # false for NaN too
        point = choose(sound, point, state.point._replace(momentum=_unit(noise)))

        # Robbins-Monro steps towards a mean excess of 1, smaller near the end of the tuning.
        rate = jnp.where(progress < 0.8, 0.5, 0.15)
        change = jnp.where(sound, jnp.clip((1 - excess) / 10, -0.6, 0.1), -1.0)
        change = jnp.where(sound & (excess < 1e-3), 0.4, change)
        drift = jnp.where(sound, jnp.maximum(squared_gradient, 0.3) - state.squared_gradient, 0)
        tuned = State(
            point,
            jnp.minimum(state.step_size * jnp.exp(rate * change), dimension**0.5),
            state.squared_gradient + 0.1 * rate * drift,
            state.caution,
        )
        # A fixed step can meet a sharper region than it was tuned in, and would then never move.
        caution = jnp.where(sound, jnp.minimum(1, 1.2 * state.caution), state.caution / 2)
        frozen = state._replace(point=point, caution=jnp.maximum(caution, 1 / 64))
        return choose(progress < 1, tuned, frozen), ~sound

    def _energy_target(self, rows: Array, dimension: int) -> Array | float:
        if self.energy_variance is not None:
            return self.energy_variance
        return jnp.clip(5e-6 * jnp.minimum(rows, dimension), 1e-4, 7e-3)


def preconditioner(state: State) -> Array:
    """The inverse mass of each coordinate: its mean squared gradient to the power -1/2.

    That is half of the correction a Gaussian would call for. A network's stiff directions do not
    lie along the axes, and the full correction slows its flat directions too much.
    """
    inverse_mass = jax.lax.rsqrt(state.squared_gradient)
    return inverse_mass / jnp.mean(inverse_mass)


def _unit(vector: Array) -> Array:
    return vector * jax.lax.rsqrt(jnp.sum(vector**2))


def _integrate(
    target: Target, point: Any, step_size: Array, inverse_mass: Array
) -> tuple[Any, Array, Array]:
    """Return the end point, each step's energy error and the mean squared gradient."""
    from blackjax.mcmc.integrators import isokinetic_velocity_verlet

    leapfrog = isokinetic_velocity_verlet(target.log_density, inverse_mass)

    def advance(carry: tuple[Any, Array], _: None) -> tuple[tuple[Any, Array], Array]:
        before, total = carry
        fresh = jnp.isnan(before.logdensity)
        after, kinetic_change = leapfrog(before, jnp.where(fresh, 0, step_size))
        error = kinetic_change - (after.logdensity - before.logdensity)
        error = jnp.where(fresh, 0 * after.logdensity, error)
        return (after, total + after.logdensity_grad**2), error

    first = (point, jnp.zeros_like(point.position))
    (point, total), errors = jax.lax.scan(advance, first, length=_STEPS)
    return point, errors, total / _STEPS
