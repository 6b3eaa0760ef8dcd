"""Microcanonical Langevin Monte Carlo (Robnik and Seljak), and its tuner.

The tests hold the integrator to BlackJAX's. This one joins the half kicks of neighbouring steps and
needs two sums a step, which matters when a gradient takes 100 microseconds. BlackJAX's kernel also
draws two noise vectors a step.

BlackJAX's own tuner cannot be run in chunks.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.common.arrays import Position, Scalar
from dubito.inference.samplers.base import Sampler, Target, choose
from dubito.model import methods

_STEPS = 10  # leapfrog steps between refreshments of the momentum
_DECOHERENCE = 2.0  # the momentum's memory, in units of √dimension
_BLOWN_UP = 100.0  # times the energy variance aimed at
_FIRST_STEP_SIZE = 0.02
_MOST_DIMENSION = 8192  # coordinates beyond these add no more to the energy error that is allowed
_AT_EASE, _SHRINKING, _GROWING = 1.3, 0.8, 1.025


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


class State(NamedTuple):
    point: Point
    step_size: Scalar
    squared_gradient: Position  # a running mean
    caution: Scalar  # lowered by each transition that blows up; below 1, it shortens the step
    drawn: Position

    @property
    def position(self) -> Position:
        return self.point.position


class MCLMC(methods.MCLMC, Sampler):
    moves = pads = checks = True

    @property
    def may_be_coarse(self) -> bool:
        return self.energy_variance is not None

    def start(self, target: Target, position: Position, key: Array) -> State:
        point = Point.at(position, jnp.zeros_like(position))
        step_size, caution = jnp.float32(_FIRST_STEP_SIZE), jnp.float32(_AT_EASE)
        return State(point, step_size, jnp.ones_like(position), caution, position)

    def step(
        self, target: Target, state: State, key: Array, progress: Scalar
    ) -> tuple[State, Array]:
        dimension = state.position.size if target.dimension is None else target.dimension
        usual = jnp.clip(3e-6 * jnp.minimum(target.rows, dimension), 1e-4, 7e-3)
        usual *= jnp.minimum(1, _MOST_DIMENSION / dimension)
        variance = (self.energy_variance or usual) * dimension / state.position.size
        settings = state.step_size * jnp.minimum(1, state.caution), _inverse_mass(state)
        point, info = transition(target.log_density, state.point, key, *settings, variance)
        state = state._replace(point=point, drawn=choose(info.sound, info.middle, point.position))
        # A fixed step can meet a sharper region than it was tuned in, and would then never move.
        # Steps that followed the place would linger there, which is a bias, so they change slowly.
        caution = state.caution * jnp.where(info.sound, _GROWING, _SHRINKING)
        frozen = state._replace(caution=jnp.clip(caution, 1 / 64, _AT_EASE))
        return choose(progress < 1, _tuned(target, state, info, progress), frozen), ~info.sound

    def drawn(self, state: State) -> Position:
        """The middle of the last leapfrog step, whose variance is exact for a Gaussian.

        At a step's ends, a direction of frequency ω has 1 / (1 - ω² h² / 4) times its variance.
        For the stiffest, which is the level of all predictions together, that is four or more.
        """
        return state.drawn

    def moved_to(self, target: Target, state: State, position: Position) -> State:
        return state._replace(point=Point.at(position, state.point.momentum))


def _tuned(target: Target, state: State, info: Info, progress: Scalar) -> State:
    """A Robbins-Monro step towards a mean excess of 1, smaller near the end of the tuning."""
    rate = jnp.where(progress < 0.8, 0.5, 0.15)
    change = jnp.where(info.excess < 1e-3, 0.4, jnp.clip((1 - info.excess) / 10, -0.6, 0.1))
    step_size = state.step_size * jnp.exp(rate * jnp.where(info.sound, change, -1.0))
    seen = jnp.maximum(target.pool(state.position, info.squared_gradient), 0.3)
    drift = jnp.where(info.sound, seen - state.squared_gradient, 0)
    return state._replace(
        step_size=jnp.minimum(step_size, state.position.size**0.5),
        squared_gradient=state.squared_gradient + 0.1 * rate * drift,
    )


def _inverse_mass(state: State) -> Position:
    """The inverse mass of each coordinate: its mean squared gradient to the power -1/2.

    That is half of the correction a Gaussian would call for. A network's stiff directions do not
    lie along the axes, and the full correction slows its flat directions too much.
    """
    inverse_mass = jax.lax.rsqrt(state.squared_gradient)
    return inverse_mass / jnp.mean(inverse_mass)
