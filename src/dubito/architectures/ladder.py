"""A network whose width is sampled: its possible widths are the rungs of a ladder.

The network is allocated at its widest. On a rung, only the first units of each layer are in use,
and the others follow their prior. One more coordinate, the height, runs over all rungs. Around
each rung it has a plateau, where nothing depends on it; between two, the next units fade in. So a
sampler's own moves change the width, while the other weights make room. On the plateaus, which are
equally long, the density is exactly the posterior over widths and weights, and only there are draws
kept. This is simulated tempering between neighbouring models.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import softmax

from dubito.common.arrays import Floats
from dubito.network.network import Network, Weights
from dubito.priors.base import FREE_START, Prior

_PLATEAUS = 0.7  # their share of all heights
_SPEED = 2.0  # rungs for each unit of the sampler's coordinate
_PRUNING = 0.7
_WALL = 30.0
_NEGLIGIBLE = 30.0  # nats


@dataclass(frozen=True)
class Ladder(ABC):
    """Methods take `climb`, the sampler's coordinate for each of the ladder's heights."""

    single_units: ClassVar[bool] = False  # whether each rung adds one unit, and changes no other
    warm_effort: ClassVar[int] = 2  # times a plain network's

    widths: tuple[int, ...]
    log_prior: tuple[float, ...]
    heights: int  # one shared by all layers, or one for each
    starts: tuple[int, ...]  # the rungs on which successive chains start

    @abstractmethod
    def weights(self, prior: Prior, network: Network, position: Array, climb: Array) -> Weights:
        """The weights at the prior's position. No weight leaves a unit that is not in use."""

    @abstractmethod
    def draw_weights(
        self, prior: Prior, network: Network, rng: np.random.Generator, climbs: Floats
    ) -> Weights:
        """From the prior, one network for each row of `climbs`."""

    @abstractmethod
    def warm_log_prob(self, prior: Prior, network: Network, flat: Array, progress: Array) -> Array:
        """What stands for the prior in the warm start. It silences what the data do not need."""

    def locate(
        self, prior: Prior, network: Network, flat: Array, climb: Array
    ) -> tuple[Array, Array]:
        """The prior's position and the climb at which a chain begins, after its warm start."""
        return prior.locate(network, flat), climb

    @property
    def resolutions(self) -> tuple[int, ...]:
        """Lee and Lee's N on each rung, for a ladder that has one."""
        return ()

    def gated(self, prior: Prior, weights: Weights, climb: Array) -> Weights:
        """Weights from the prior of the widest network, with the units not in use cut off."""
        lower, share = self.place(climb)
        rung_of_unit = np.searchsorted(self.widths, np.arange(self.widths[-1]), side="right")
        gates = jnp.clip((lower + share)[:, None] + 1 - rung_of_unit, 0, 1)
        if prior.follows_fan_in:
            gates *= jnp.sqrt(self.widths[-1] / jnp.sum(gates**2, axis=1, keepdims=True))
        first, *later = weights.matrices
        cut = (matrix * gates[layer % self.heights] for layer, matrix in enumerate(later))
        return weights._replace(matrices=(first, *cut))

    @property
    def speed(self) -> float:
        """Slower under a steep prior, which would otherwise shrink every step."""
        log_prior = np.array(self.log_prior)
        steps = np.abs(np.diff(log_prior))[log_prior[:-1] > log_prior.max() - _NEGLIGIBLE]
        return _SPEED / max(1.0, float(steps.max(initial=0)) / 4) ** 0.5

    @property
    def _reach(self) -> float:
        return float(_PLATEAUS ** (1 / self.heights) / 2)

    def place(self, climb: Array) -> tuple[Array, Array]:
        """The rung below, and how far the next one has faded in."""
        height = jnp.clip(climb * self.speed, 0, len(self.widths) - 1)
        lower = jnp.floor(height)
        t = jnp.clip((height - lower - self._reach) / (1 - 2 * self._reach), 0, 1)
        return lower.astype(int), t * t * (3 - 2 * t)

    def rung(self, climb: Array) -> Array:
        return jnp.clip(jnp.round(climb * self.speed), 0, len(self.widths) - 1).astype(int)

    def on_rung(self, climb: Array) -> Array:
        return jnp.all(jnp.abs(climb * self.speed - self.rung(climb)) <= self._reach)

    def in_use(self, climb: Array, depth: int) -> Array:
        """How many units of each hidden layer count, those that are fading in included."""
        lower, share = self.place(climb)
        return jnp.broadcast_to(jnp.array(self.widths)[lower + (share > 0)], (depth,))

    def log_prob(self, climb: Array) -> Array:
        lower, share = self.place(climb)
        table, height = jnp.array([*self.log_prior, self.log_prior[-1]]), climb * self.speed
        outside = jnp.maximum(
            jnp.abs(height - jnp.clip(height, 0, len(self.widths) - 1)), self._reach
        )
        between = table[lower] + share * (table[lower + 1] - table[lower])
        return jnp.sum(between - _WALL * (outside - self._reach) ** 2)

    def start(self, chain: int) -> Floats:
        return np.full(self.heights, self.starts[chain % len(self.starts)] / self.speed, np.float32)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        rungs = rng.choice(len(self.widths), (size, self.heights), p=softmax(self.log_prior))
        return (rungs / self.speed).astype(np.float32)


@dataclass(frozen=True)
class WidthLadder(Ladder):
    """Kong and Kim's Theorem 5: every width from 1, under any prior that treats units alike."""

    single_units = True

    def weights(self, prior: Prior, network: Network, position: Array, climb: Array) -> Weights:
        return self.gated(prior, prior.weights(network, position), climb)

    def draw_weights(
        self, prior: Prior, network: Network, rng: np.random.Generator, climbs: Floats
    ) -> Weights:
        widest = network.unflatten(prior.draw(network, rng, len(climbs)))
        return jax.vmap(partial(self.gated, prior))(widest, jnp.asarray(climbs))

    def warm_log_prob(self, prior: Prior, network: Network, flat: Array, progress: Array) -> Array:
        """First nearly no prior. Then the prior, with a concave price on each unit's outgoing
        weights, which gathers the fit into few units.
        """
        later = network.unflatten(flat / prior.start_scales(network)).matrices[1:]
        lengths = jnp.sqrt(jnp.stack([jnp.sum(matrix**2, axis=0) for matrix in later]) + 1e-6)
        log_prior, price = prior.warm_log_prob(network, flat), jnp.sum(jnp.log1p(10 * lengths))
        return jnp.where(progress < 0.5, FREE_START * log_prior, log_prior - _PRUNING * price)
