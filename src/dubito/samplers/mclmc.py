"""Unadjusted microcanonical Langevin Monte Carlo (Robnik and Seljak), tuned as it runs.

The tests hold the integrator to BlackJAX's. This one joins the half kicks of neighbouring steps and
needs two sums a step, which matters when a gradient takes 100 microseconds. BlackJAX's kernel also
draws two noise vectors a step, and its tuner cannot be run in chunks.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.common import checks
from dubito.samplers.base import Sampler, Target, choose

_STEPS = 10  # leapfrog steps between refreshments of the momentum
_FIRST_STEP_SIZE = 0.02
_DECOHERENCE = 2.0  # the momentum's memory, in units of √dimension
_BLOWN_UP = 100.0  # times the energy-variance target


class Point(NamedTuple):
    position: Array
    momentum: Array  # of length 1
    log_density: Array  # NaN until the first step has evaluated it
    gradient: Array


class State(NamedTuple):
    point: Point
    step_size: Array
    squared_gradient: Array  # a running mean, for each coordinate
    caution: Array  # below 1 for a few transitions after one has blown up

    @property
    def position(self) -> Array:
        return self.point.position


@dataclass(frozen=True)
class MCLMC(Sampler):
    """Fast, with a small bias that shrinks with the step size.

    `energy_variance` is the variance of the energy error, per step and dimension, that the step
    size is tuned to. By default it is 3e-6 times the smaller of the rows and the dimension, kept
    between 1e-4 and 7e-3. Only the directions that the data constrain carry energy error, and
    there are no more of those than rows.
    """

    moves_widths = True

    energy_variance: float | None = None

    def __post_init__(self) -> None:
        if self.energy_variance is not None:
            checks.positive("energy_variance", self.energy_variance)

    def start(self, target: Target, position: Array, key: Array) -> State:
        # The first step evaluates the density. Doing so here would compile the gradient twice.
        zero = jnp.zeros_like(position)
        point = Point(position, zero, jnp.float32(jnp.nan), zero)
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
        squared_gradient = target.pool(point.position, squared_gradient)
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

    def moved_to(self, target: Target, state: State, position: Array) -> State:
        unknown = Point(position, state.point.momentum, jnp.float32(jnp.nan), 0 * position)
        return state._replace(point=unknown)

    def _energy_target(self, rows: Array, dimension: int) -> Array | float:
        if self.energy_variance is not None:
            return self.energy_variance
        return jnp.clip(3e-6 * jnp.minimum(rows, dimension), 1e-4, 7e-3)


def preconditioner(state: State) -> Array:
    """The inverse mass of each coordinate: its mean squared gradient to the power -1/2.

    That is half of the correction a Gaussian would call for. A network's stiff directions do not
    lie along the axes, and the full correction slows its flat directions too much.
    """
    inverse_mass = jax.lax.rsqrt(state.squared_gradient)
    return inverse_mass / jnp.mean(inverse_mass)


def _unit(vector: Array) -> Array:
    return vector * jax.lax.rsqrt(jnp.sum(vector**2))


def _turn(slope: Array, along: Array, time: Array, dimension: int) -> tuple[Array, Array, Array]:
    """The exact kick, for a gradient of length `slope` at the cosine `along` to the momentum.

    Return the new momentum's multiples of the gradient and of the old one, and the energy gained.
    """
    angle = time * slope / (dimension - 1)
    rest = -jnp.expm1(-angle)
    shortfall = (1 - along) * rest * (1 - rest / 2)
    of_gradient = rest * (1 - (1 - along) * rest / 2) / slope
    gained = (dimension - 1) * (angle + jnp.log1p(-shortfall))
    return of_gradient / (1 - shortfall), (1 - rest) / (1 - shortfall), gained


def _integrate(
    target: Target, point: Point, step_size: Array, inverse_mass: Array
) -> tuple[Point, Array, Array]:
    """Return the end point, each step's energy error and the mean squared gradient."""
    scale, dimension = jnp.sqrt(inverse_mass), point.position.size
    fresh = (jnp.arange(_STEPS) == 0) & jnp.isnan(point.log_density)
    drifts = jnp.where(fresh, 0, step_size)
    arriving, leaving = jnp.pad(drifts, (1, 0)) / 2, jnp.pad(drifts, (0, 1)) / 2

    def kick(point: Point, time: Array) -> tuple[Point, Array]:
        force = scale * point.gradient
        slope = jnp.sqrt(jnp.sum(force**2)) + 1e-20
        along = jnp.sum(force * point.momentum) / slope
        of_force, of_old, _ = _turn(slope, along, time, dimension)
        kicked = point._replace(momentum=of_force * force + of_old * point.momentum)
        return kicked, jnp.stack([slope, along, point.log_density])

    def advance(carry: tuple[Point, Array], times: Array) -> tuple[tuple[Point, Array], Array]:
        before, total = carry
        position = before.position + times[0] * scale * before.momentum
        log_density, gradient = jax.value_and_grad(target.log_density)(position)
        after, record = kick(Point(position, before.momentum, log_density, gradient), times[1])
        return (after, total + gradient**2), record

    point, first = kick(point, leaving[0])
    times = jnp.stack([drifts, (arriving + leaving)[1:]], axis=1)
    (point, total), records = jax.lax.scan(advance, (point, jnp.zeros(dimension)), times)
    slope, along, log_density = jnp.vstack([first, records]).T
    halfway, whole = (_turn(slope, along, t, dimension)[2] for t in (arriving, arriving + leaving))
    errors = (whole - halfway)[:-1] + halfway[1:] - jnp.diff(log_density)
    return point, jnp.where(fresh, 0 * log_density[1:], errors), total / _STEPS
