"""The transition of microcanonical Langevin Monte Carlo (Robnik and Seljak). It tunes nothing.

The tests hold the integrator to BlackJAX's. This one joins the half kicks of neighbouring steps and
needs two sums a step, which matters when a gradient takes 100 microseconds. BlackJAX's kernel also
draws two noise vectors a step.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.core.shapes import Position, Scalar
from dubito.inference.samplers.base import choose

_STEPS = 10  # leapfrog steps between refreshments of the momentum
_DECOHERENCE = 2.0  # the momentum's memory, in units of √dimension
_BLOWN_UP = 100.0  # times the energy variance aimed at


class Point(NamedTuple):
    position: Position
    momentum: Position  # of length 1
    log_density: Scalar  # NaN until the first step has evaluated it
    gradient: Position

    @classmethod
    def at(cls, position: Position, momentum: Position) -> "Point":
        """Evaluating the density here as well would compile the gradient twice."""
        return cls(position, momentum, jnp.float32(jnp.nan), jnp.zeros_like(position))


class Info(NamedTuple):
    excess: Scalar  # the energy error's variance, over that aimed at
    sound: Array  # if not, the move was undone
    squared_gradient: Position  # its mean along the way
    middle: Position  # of the last step


def transition(
    log_density: Callable[[Position], Scalar],
    point: Point,
    key: Array,
    step_size: Scalar,
    inverse_mass: Position,
    energy_variance: Scalar | float,
) -> tuple[Point, Info]:
    dimension = point.position.size
    noise = jax.random.normal(key, (dimension,)) / dimension**0.5
    kept = jnp.exp(-_STEPS * step_size / (_DECOHERENCE * dimension**0.5))
    start = point._replace(momentum=_unit(kept * point.momentum + jnp.sqrt(1 - kept**2) * noise))
    end, errors, *seen = _integrate(log_density, start, step_size, inverse_mass)
    excess = jnp.mean(errors**2) / dimension / energy_variance
    sound = excess < _BLOWN_UP  # false for NaN too
    # Turning back keeps the chain reversible. A fresh momentum would drive it from sharp regions.
    undone = start._replace(momentum=-start.momentum)
    return choose(sound, end, undone), Info(excess, sound, *seen)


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
    density: Callable[[Position], Scalar], point: Point, step_size: Scalar, inverse_mass: Position
) -> tuple[Point, Array, Array, Array]:
    """Return the end point, each step's energy error, and the last two fields of `Info`."""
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
        log_density, gradient = jax.value_and_grad(density)(position)
        after, record = kick(Point(position, before.momentum, log_density, gradient), times[1])
        return (after, total + gradient**2), record

    point, first = kick(point, leaving[0])
    times = jnp.stack([drifts, (arriving + leaving)[1:]], axis=1)
    (point, total), records = jax.lax.scan(advance, (point, jnp.zeros(dimension)), times)
    slope, along, log_density = jnp.vstack([first, records]).T
    halfway, whole = (_turn(slope, along, t, dimension)[2] for t in (arriving, arriving + leaving))
    errors = (whole - halfway)[:-1] + halfway[1:] - jnp.diff(log_density)
    back = kick(point._replace(momentum=-point.momentum), arriving[-1])[0].momentum
    middle = point.position + arriving[-1] * scale * back
    return point, jnp.where(fresh, 0 * log_density[1:], errors), total / _STEPS, middle
