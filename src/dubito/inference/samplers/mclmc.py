"""The default sampler: a tuner around the isokinetic kernel.

BlackJAX's own tuner cannot be run in chunks.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.core import methods
from dubito.core.shapes import Position, Scalar
from dubito.inference.samplers.base import Sampler, Target, choose
from dubito.inference.samplers.isokinetic import Info, Point, transition

_FIRST_STEP_SIZE = 0.02
_MOST_DIMENSION = 8192  # coordinates beyond these add no more to the energy error that is allowed
_AT_EASE, _SHRINKING, _GROWING = 1.3, 0.8, 1.025
_BRISK_ROWS, _MOST_BRISKNESS = 2000, 4.0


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
        usual *= jnp.minimum(1, _MOST_DIMENSION / dimension) * self._leeway(target.rows)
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

    def _leeway(self, rows: Array) -> Array | float:
        return 1.0


class Brisk(MCLMC):
    """The default fit's. With many rows, a prediction suffers less from the bias of long steps
    than from a chain that has not gone far. So it allows more energy error there.
    """

    def _leeway(self, rows: Array) -> Array:
        return jnp.clip(rows / _BRISK_ROWS, 1, _MOST_BRISKNESS) ** 2

    @staticmethod
    def share_of_steps(rows: int) -> float:
        """With which it predicts as well as MCLMC does with all of them."""
        return float(min(max(rows / _BRISK_ROWS, 1), _MOST_BRISKNESS) ** (-2 / 3))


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
