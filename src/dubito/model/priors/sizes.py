"""A prior whose network has a sampled width: the possible widths are the rungs of a ladder.

The network is allocated at its widest. On a rung, only the first units of each layer are in use,
and the others follow their prior. One more coordinate, the height, runs over all rungs. Around
each rung it has a plateau, where nothing depends on it; between two, the next units fade in. So a
sampler's own moves change the width, while the other weights make room. On the plateaus, which are
equally long, the density is exactly the posterior over widths and weights, and only there are draws
kept. This is simulated tempering between neighbouring models.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from dubito.common.array_api import constant, largest, xp
from dubito.common.arrays import Floats, Position, Scalar, Tensor
from dubito.common.caching import forwarded
from dubito.model.priors.assumptions import Assumption
from dubito.model.priors.base import FREE_START, Prior
from dubito.model.priors.sparse import SpikeAndSlab, locate_in_slab, slab, warm_slab
from dubito.model.terms.network import Network, Weights

_PLATEAUS = 0.7  # their share of all heights
_SPEED = 2.0  # rungs for each unit of the sampler's coordinate
_PRUNING = 0.7
_WALL = 30.0
_NEGLIGIBLE = 30.0  # nats
LEAST_RESOLUTION = 2  # Lemma 6's τ(N) divides by log N
_STEEP = 3.0  # the first layer's start. From gentle slopes an optimiser takes steps for noise
_OFF = 0.1  # the size below which the warm start switches a weight off
_PRICES = 0.02, 0.7  # of a weight, before and after the first third of the warm start
_KNEE = 0.5  # the size beyond which a weight's price grows as its logarithm
_TRACE = 1e-3  # of a weight that is off, by which it still ranks among the others


@dataclass(frozen=True)
class SizePrior(Prior):
    """It wraps the `prior` of the widest network.

    Its position is that prior's, and then the `climb`: the sampler's coordinate for each height.
    A draw keeps the rungs as its extras.
    """

    single_units: ClassVar[bool] = False  # whether each rung adds one unit, and changes no other
    warm_effort: ClassVar[int] = 2  # times a plain network's

    prior: Prior
    widths: tuple[int, ...]
    log_prior: tuple[float, ...]
    heights: int  # one shared by all layers, or one for each
    starts: tuple[int, ...]  # the rungs on which successive chains start

    start_scales = forwarded("prior.start_scales")

    @abstractmethod
    def _weights(self, network: Network, own: Tensor, climb: Tensor) -> Weights:
        """At the wrapped prior's position. No weight leaves a unit that is not in use."""

    @abstractmethod
    def _warm_log_prob(self, network: Network, flat: Tensor, progress: Scalar) -> Scalar:
        """It silences what the data do not need."""

    @property
    def extras(self) -> int:
        return self.heights

    def size(self, network: Network) -> int:
        return self.prior.size(network) + self.heights

    def split(self, vector: Tensor) -> list[Tensor]:
        """The wrapped prior's part, and the ladder's."""
        return xp.split(vector, [vector.size - self.heights])

    def climb_at(self, network: Network) -> slice:
        return slice(self.prior.size(network), self.size(network))

    def weights(self, network: Network, position: Position) -> Weights:
        own, climb = self.split(position)
        return self._marked(self._weights(network, own, climb), climb)

    def flat(self, network: Network, position: Position) -> Tensor:
        return xp.append(super().flat(network, position), self.rung(self.split(position)[1]))

    def log_prob(self, network: Network, position: Position) -> Scalar:
        own, climb = self.split(position)
        lower, share = self.place(climb)
        table, height = np.array([*self.log_prior, self.log_prior[-1]]), climb * self.speed
        beyond = xp.abs(height - xp.clip(height, 0, len(self.widths) - 1))
        between = xp.take(table, lower) + share * xp.take(np.diff(table), lower)
        wall = _WALL * xp.maximum(beyond - self._reach, 0) ** 2
        return self.prior.log_prob(network, own) + xp.sum(between - wall)

    def locate(self, network: Network, flat: Tensor) -> Position:
        weights, climb = self.split(flat)
        return xp.append(self.prior.locate(network, weights), climb)

    def warm(self, network: Network, flat: Tensor, progress: Scalar) -> tuple[Weights, Scalar]:
        weights, climb = self.split(flat)
        climb = constant(climb)  # it stays on the rung that it starts on
        gated = self._marked(self._gated(network.unflatten(weights), climb), climb)
        return gated, self._warm_log_prob(network, weights, progress)

    def start_extras(self, chain: int) -> Floats:
        return np.full(self.heights, self.starts[chain % len(self.starts)] / self.speed)

    def check(self, network: Network) -> None:
        self.prior.check(network)
        self.prior.unit_coordinates(network)

    def for_logits(self) -> Prior:
        return replace(self, prior=self.prior.for_logits())

    def identity(self) -> object:
        return self.arguments() | {"prior": self.prior.identity()}

    def _assumption(self, kappa: float) -> Assumption:
        return self.prior.assumption(kappa)

    @property
    def resolutions(self) -> tuple[int, ...]:
        """Lee and Lee's N on each rung, for a ladder that has one."""
        return ()

    def _marked(self, weights: Weights, climb: Tensor) -> Weights:
        return weights._replace(in_use=1.0 * self.in_use(climb, len(weights.matrices) - 1))

    def _gated(self, weights: Weights, climb: Tensor) -> Weights:
        """Weights from the prior of the widest network, with the units not in use cut off."""
        lower, share = self.place(climb)
        rung_of_unit = np.searchsorted(self.widths, np.arange(self.widths[-1]), side="right")
        gates = xp.clip((lower + share)[..., None] + 1 - rung_of_unit, 0, 1)
        if self.prior.follows_fan_in:
            gates *= xp.sqrt(self.widths[-1] / xp.sum(gates**2, axis=-1, keepdims=True))
        first, *later = weights.matrices
        cut = (
            matrix * gates[..., layer % self.heights, None, :] for layer, matrix in enumerate(later)
        )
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

    def place(self, climb: Tensor) -> tuple[Tensor, Tensor]:
        """The rung below, and how far the next one has faded in."""
        height = xp.clip(climb * self.speed, 0, len(self.widths) - 1)
        lower = xp.floor(height)
        t = xp.clip((height - lower - self._reach) / (1 - 2 * self._reach), 0, 1)
        return lower.astype(int), t * t * (3 - 2 * t)

    def rung(self, climb: Tensor) -> Tensor:
        return xp.clip(xp.round(climb * self.speed), 0, len(self.widths) - 1).astype(int)

    def on_rung(self, climb: Tensor) -> Tensor:
        return xp.all(xp.abs(climb * self.speed - self.rung(climb)) <= self._reach)

    def in_use(self, climb: Tensor, depth: int) -> Tensor:
        """How many units of each hidden layer count, those that are fading in included."""
        lower, share = self.place(climb)
        return xp.broadcast_to(xp.take(np.array(self.widths), lower + (share > 0)), (depth,))

    def _draw_climbs(self, rng: np.random.Generator, size: int) -> Floats:
        rungs = rng.choice(len(self.widths), (size, self.heights), p=softmax(self.log_prior))
        return rungs / self.speed


@dataclass(frozen=True)
class WidthLadder(SizePrior):
    """Kong and Kim's Theorem 5: every width from 1, under any prior that treats units alike."""

    single_units = True

    def _weights(self, network: Network, own: Tensor, climb: Tensor) -> Weights:
        return self._gated(self.prior.weights(network, own), climb)

    def draw(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        climbs, draws = self._draw_climbs(rng, size), self.prior.draw(network, rng, size)
        gated = network.flatten(self._gated(network.unflatten(draws), climbs))
        return np.hstack([gated, self.rung(climbs)])

    def _warm_log_prob(self, network: Network, flat: Tensor, progress: Scalar) -> Scalar:
        """First nearly no prior. Then the prior, with a concave price on each unit's outgoing
        weights, which gathers the fit into few units.
        """
        later = network.unflatten(flat / self.start_scales(network)).matrices[1:]
        lengths = xp.sqrt(xp.stack([xp.sum(matrix**2, axis=0) for matrix in later]) + 1e-6)
        log_prior, price = self.prior.warm_log_prob(network, flat), xp.sum(xp.log1p(10 * lengths))
        return xp.where(progress < 0.5, FREE_START * log_prior, log_prior - _PRUNING * price)


def _thinned(weights: Tensor, share: Scalar | float) -> Tensor:
    return xp.sign(weights) * xp.maximum(xp.abs(weights) - share * _OFF, 0)


@dataclass(frozen=True)
class ResolutionLadder(SizePrior):
    """The ladder of Lee and Lee's Theorem 2: a wider network with more nonzero weights on each
    rung.

    On each rung, exactly `nonzero` parameters of the narrower network are in the slab, which
    reaches to that rung's bound.
    """

    warm_effort = 25

    prior: SpikeAndSlab
    nonzero: tuple[int, ...]
    bounds: tuple[float, ...]

    def _weights(self, network: Network, own: Tensor, climb: Tensor) -> Weights:
        lower, share = self.place(climb)
        rungs = xp.minimum(lower + xp.arange(2), len(self.widths) - 1)
        widths, counts, bounds = self._at(rungs[:, None])
        z = xp.where(network.width_needed() <= widths, own, 0)
        thresholds = xp.take_along_axis(self._ranked(z), counts, axis=1)
        below, above = slab(z, thresholds, bounds)
        return network.unflatten(below + share * (above - below))

    def start_scales(self, network: Network) -> Tensor:
        scales = network.unflatten(_STEEP * network.fan_in_scales())
        first, *later, last = scales.matrices
        matrices = first, *map(xp.ones_like, later), last
        biases = scales.biases[0], *(bias / 2 for bias in scales.biases[1:])
        flat = network.flatten(Weights(matrices, biases))
        return xp.minimum(flat, self.bounds[self.starts[0]] / 2)

    def warm(self, network: Network, flat: Tensor, progress: Scalar) -> tuple[Weights, Scalar]:
        """Small weights go to zero by degrees, so that the others learn to do without them."""
        weights, climb = self.split(flat)
        thinned = xp.append(_thinned(weights, xp.clip(3 * progress - 1, 0, 1)), climb)
        gated, _ = super().warm(network, thinned, progress)
        return gated, self._warm_log_prob(network, weights, progress)

    def _warm_log_prob(self, network: Network, flat: Tensor, progress: Scalar) -> Scalar:
        price = xp.where(progress < 1 / 3, *_PRICES)
        wall = warm_slab(flat, self.bounds[self.starts[0]], 0.0)
        return wall - price * _KNEE * xp.sum(xp.log1p(xp.abs(flat) / _KNEE))

    def locate(self, network: Network, flat: Tensor) -> Position:
        """The lowest rung that holds the weights that the warm start kept.

        A chain changes rung too slowly to be left to find the right region from any start.
        """
        flat, _ = self.split(flat)
        weights = network.unflatten(_thinned(flat, 1.0) + _TRACE * flat)
        matrices, biases = list(weights.matrices), list(weights.biases)
        for layer in range(len(network.hidden)):
            order = xp.argsort(-xp.max(xp.abs(matrices[layer + 1]), axis=0))
            matrices[layer], biases[layer] = matrices[layer][order], biases[layer][order]
            matrices[layer + 1] = matrices[layer + 1][:, order]
        flat = network.flatten(Weights(tuple(matrices), tuple(biases)))
        needed, kept = network.width_needed(), xp.abs(flat) > _TRACE * _OFF
        widths, counts, bounds = map(np.array, (self.widths, self.nonzero, self.bounds))
        too_small = (widths < xp.max(needed * kept)) | (counts < kept.sum())
        too_small |= bounds < xp.max(xp.abs(flat))
        rung = xp.minimum(too_small.sum(), len(widths) - 1)
        width, count, bound = self._at(rung)
        within = needed <= width
        flat = xp.where(within, flat, 0)
        cut = self._ranked(flat[None])[0, count]
        position = locate_in_slab(flat, count / within.sum(), bound, cut)
        return xp.append(position, rung / self.speed)

    def _at(self, rungs: Tensor) -> list[Tensor]:
        return [xp.take(np.array(own), rungs) for own in (self.widths, self.nonzero, self.bounds)]

    def _ranked(self, values: Tensor) -> Tensor:
        """The largest sizes in each row, in order: one more of them than are ever nonzero."""
        return largest(xp.pad(xp.abs(values), ((0, 0), (0, 1))), self.nonzero[-1] + 1)

    def draw_positions(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        climbs = self._draw_climbs(rng, size)
        return np.hstack([self.prior.draw_positions(network, rng, size), climbs])

    @property
    def resolutions(self) -> tuple[int, ...]:
        return tuple(range(LEAST_RESOLUTION, LEAST_RESOLUTION + len(self.widths)))
