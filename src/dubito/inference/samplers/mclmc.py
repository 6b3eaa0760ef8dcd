"""This is microcanonical Langevin Monte Carlo (Robnik and Seljak), with its adaptation.

The tests compare the integrator with BlackJAX's. This one merges the momentum half steps of
neighbouring leapfrog steps and needs only two sums a step, which matters when a gradient takes 100
microseconds. BlackJAX's kernel also draws two noise vectors a step, and its adaptation cannot be
run in chunks.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.common.arrays import Position, Scalar
from dubito.inference.samplers.base import Sampler, Target, choose
from dubito.model import methods

_STEPS = 10  # The momentum is partly refreshed after this many leapfrog steps.
_DECOHERENCE = 2.0  # This is the momentum's decoherence length, in units of √dimension.
_DIVERGENCE_RATIO = 100.0  # A transition diverges at this multiple of the target energy variance.
_FIRST_STEP_SIZE = 0.02
_MAX_DIMENSION = 8192  # Further coordinates do not raise the energy error that is allowed.
_MAX_STEP_FACTOR, _SHRINKING, _GROWING = 1.3, 0.8, 1.025


class Point(NamedTuple):
    """A point in phase space carries the log density and its gradient at its position."""

    position: Position
    momentum: Position  # It has unit norm.
    log_density: Scalar  # It is NaN until the first step has evaluated it.
    gradient: Position

    @classmethod
    def at(cls, position: Position, momentum: Position) -> "Point":
        """Return an unevaluated point, since evaluating it would compile the gradient twice."""
        return cls(position, momentum, jnp.float32(jnp.nan), jnp.zeros_like(position))


class Info(NamedTuple):
    """These statistics describe one transition."""

    error_ratio: Scalar  # This is the energy error's variance, divided by its target.
    is_valid: Array  # If this is false, the transition diverged and was undone.
    squared_gradient: Position  # This is averaged over the trajectory.
    middle: Position  # This is the midpoint of the last leapfrog step.


def transition(
    log_density: Callable[[Position], Scalar],
    point: Point,
    key: Array,
    step_size: Scalar,
    inverse_mass: Position,
    energy_variance: Scalar | float,
) -> tuple[Point, Info]:
    """Partly refresh the momentum and integrate. A divergent trajectory is undone."""
    dimension = point.position.size
    noise = jax.random.normal(key, (dimension,)) / dimension**0.5
    persistence = jnp.exp(-_STEPS * step_size / (_DECOHERENCE * dimension**0.5))
    start = point._replace(
        momentum=_normalised(persistence * point.momentum + jnp.sqrt(1 - persistence**2) * noise)
    )
    end, errors, *statistics = _integrate(log_density, start, step_size, inverse_mass)
    error_ratio = jnp.mean(errors**2) / dimension / energy_variance
    is_valid = error_ratio < _DIVERGENCE_RATIO  # NaN fails too.
    # Negating the momentum keeps the chain reversible. A fresh momentum would bias it away from
    # regions of high curvature.
    undone = start._replace(momentum=-start.momentum)
    return choose(is_valid, end, undone), Info(error_ratio, is_valid, *statistics)


def _normalised(vector: Array) -> Array:
    return vector * jax.lax.rsqrt(jnp.sum(vector**2))


def _momentum_update(
    gradient_norm: Array, cosine: Array, time: Array, dimension: int
) -> tuple[Array, Array, Array]:
    """Solve the momentum update exactly, for a constant gradient over the given time.

    The gradient has the norm `gradient_norm`, and `cosine` is that of its angle to the momentum.
    Return the new momentum's coefficients on the gradient and on the old momentum, and the change
    of the kinetic energy.
    """
    angle = time * gradient_norm / (dimension - 1)
    rest = -jnp.expm1(-angle)
    shortfall = (1 - cosine) * rest * (1 - rest / 2)
    of_gradient = rest * (1 - (1 - cosine) * rest / 2) / gradient_norm
    energy_change = (dimension - 1) * (angle + jnp.log1p(-shortfall))
    return of_gradient / (1 - shortfall), (1 - rest) / (1 - shortfall), energy_change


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
        gradient_norm = jnp.sqrt(jnp.sum(force**2)) + 1e-20
        cosine = jnp.sum(force * point.momentum) / gradient_norm
        of_force, of_old, _ = _momentum_update(gradient_norm, cosine, time, dimension)
        kicked = point._replace(momentum=of_force * force + of_old * point.momentum)
        return kicked, jnp.stack([gradient_norm, cosine, point.log_density])

    def advance(carry: tuple[Point, Array], times: Array) -> tuple[tuple[Point, Array], Array]:
        before, total = carry
        position = before.position + times[0] * scale * before.momentum
        log_density, gradient = jax.value_and_grad(density)(position)
        after, record = kick(Point(position, before.momentum, log_density, gradient), times[1])
        return (after, total + gradient**2), record

    point, first = kick(point, leaving[0])
    times = jnp.stack([drifts, (arriving + leaving)[1:]], axis=1)
    (point, total), records = jax.lax.scan(advance, (point, jnp.zeros(dimension)), times)
    gradient_norm, cosine, log_density = jnp.vstack([first, records]).T
    halfway, whole = (
        _momentum_update(gradient_norm, cosine, t, dimension)[2]
        for t in (arriving, arriving + leaving)
    )
    errors = (whole - halfway)[:-1] + halfway[1:] - jnp.diff(log_density)
    back = kick(point._replace(momentum=-point.momentum), arriving[-1])[0].momentum
    middle = point.position + arriving[-1] * scale * back
    return point, jnp.where(fresh, 0 * log_density[1:], errors), total / _STEPS, middle


class State(NamedTuple):
    """The state holds a chain's point, its tuning parameters and its latest draw."""

    point: Point
    step_size: Scalar
    squared_gradient: Position  # This is a running mean.
    step_factor: Scalar  # Each divergence lowers it. Below 1, it multiplies the step size.
    drawn: Position

    @property
    def position(self) -> Position:
        return self.point.position


class MCLMC(methods.MCLMC, Sampler):
    """This is unadjusted MCLMC, whose step size aims at a given variance of the energy error."""

    moves = pads = checks = True

    @property
    def may_be_coarse(self) -> bool:
        return self.energy_variance is not None

    def start(self, target: Target, position: Position, key: Array) -> State:
        point = Point.at(position, jnp.zeros_like(position))
        step_size, step_factor = jnp.float32(_FIRST_STEP_SIZE), jnp.float32(_MAX_STEP_FACTOR)
        return State(point, step_size, jnp.ones_like(position), step_factor, position)

    def step(
        self, target: Target, state: State, key: Array, progress: Scalar
    ) -> tuple[State, Array]:
        dimension = state.position.size if target.dimension is None else target.dimension
        default_variance = jnp.clip(3e-6 * jnp.minimum(target.rows, dimension), 1e-4, 7e-3)
        default_variance *= jnp.minimum(1, _MAX_DIMENSION / dimension)
        variance = (self.energy_variance or default_variance) * dimension / state.position.size
        settings = state.step_size * jnp.minimum(1, state.step_factor), _inverse_mass(state)
        point, info = transition(target.log_density, state.point, key, *settings, variance)
        state = state._replace(
            point=point, drawn=choose(info.is_valid, info.middle, point.position)
        )
        # With a fixed step size, a chain would stick where the curvature is higher than in the
        # warm-up. One that tracked the position would oversample there, so it changes slowly.
        step_factor = state.step_factor * jnp.where(info.is_valid, _GROWING, _SHRINKING)
        frozen = state._replace(step_factor=jnp.clip(step_factor, 1 / 64, _MAX_STEP_FACTOR))
        return choose(progress < 1, _tuned(target, state, info, progress), frozen), ~info.is_valid

    def drawn(self, state: State) -> Position:
        """Return the midpoint of the last leapfrog step, whose variance is exact for a Gaussian.

        At a step's ends, a direction of frequency ω has 1 / (1 - ω² h² / 4) times its true
        variance. For the stiffest direction, which is the overall intercept, that factor is four or
        more.
        """
        return state.drawn

    def moved_to(self, target: Target, state: State, position: Position) -> State:
        return state._replace(point=Point.at(position, state.point.momentum))


def _tuned(target: Target, state: State, info: Info, progress: Scalar) -> State:
    """Adapt the mass matrix, and move the step size towards a mean error ratio of 1.

    These are Robbins-Monro updates, which get smaller near the end of the warm-up.
    """
    rate = jnp.where(progress < 0.8, 0.5, 0.15)
    change = jnp.where(
        info.error_ratio < 1e-3, 0.4, jnp.clip((1 - info.error_ratio) / 10, -0.6, 0.1)
    )
    step_size = state.step_size * jnp.exp(rate * jnp.where(info.is_valid, change, -1.0))
    pooled = jnp.maximum(target.pool(state.position, info.squared_gradient), 0.3)
    drift = jnp.where(info.is_valid, pooled - state.squared_gradient, 0)
    return state._replace(
        step_size=jnp.minimum(step_size, state.position.size**0.5),
        squared_gradient=state.squared_gradient + 0.1 * rate * drift,
    )


def _inverse_mass(state: State) -> Position:
    """Return each coordinate's inverse mass, as its mean squared gradient to the power -1/2.

    A Gaussian would call for the power -1. A network's stiff directions do not lie along the
    coordinate axes, and that full correction slows its flat directions too much.
    """
    inverse_mass = jax.lax.rsqrt(state.squared_gradient)
    return inverse_mass / jnp.mean(inverse_mass)
