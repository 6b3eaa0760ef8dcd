"""Priors over the width of a network, which is sampled together with its weights.

The network is allocated at its widest. The candidate widths are ordered, like the temperatures of
simulated tempering, in a ladder, and a "rung" is an index into it. On a rung, only the first units
of each layer are in use, and the others follow their prior.

One more coordinate, the "height", is a continuous relaxation of the rung. Around each rung it has a
plateau, where nothing depends on it; between two, the next units fade in. So gradient moves change
the width while the other weights adapt. On the plateaus, which are equally long, the density is
exactly the posterior over widths and weights, and only there are draws kept.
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

_PLATEAU_SHARE = 0.7  # The plateaus take this share of all heights.
_SPEED = 2.0  # One unit of the sampler's coordinate spans this many rungs.
_UNIT_PENALTY = 0.7
_BOUND_PENALTY = 30.0
_NEGLIGIBLE = 30.0  # Rungs this many nats below the prior's mode do not affect the speed.
LEAST_RESOLUTION = 2  # Lemma 6's τ(N) divides by log N
_FIRST_LAYER_SCALE = 3.0  # From gentler initial slopes, an optimiser takes jumps for noise.
_THRESHOLD = 0.1  # The warm start sets smaller weights to zero.
_PENALTIES = 0.02, 0.7  # These apply before and after the first third of the warm start.
_KNEE = 0.5  # Beyond this size, a weight's penalty grows as its logarithm.
_TRACE = 1e-3  # A zeroed weight keeps this share of its value, to break ties in ranking.


@dataclass(frozen=True)
class SizePrior(Prior):
    """A prior over widths, which wraps the `prior` on the weights of the widest network.

    Its position is that prior's, followed by the `climb`, which is each height divided by `speed`.
    A draw stores its rungs as extras. `log_prior` is the log prior probability of each of the
    `widths`. The number of `heights` is 1 if all layers share a width, and otherwise the depth.
    Successive chains start on the rungs in `starts`. With `single_units`, each rung adds one unit
    and changes no other. The warm start takes `warm_effort` times as long as a fixed network's.
    """

    single_units: ClassVar[bool] = False
    warm_effort: ClassVar[int] = 2

    prior: Prior
    widths: tuple[int, ...]
    log_prior: tuple[float, ...]
    heights: int
    starts: tuple[int, ...]

    start_scales = forwarded("prior.start_scales")

    @abstractmethod
    def _weights(self, network: Network, inner: Tensor, climb: Tensor) -> Weights:
        """Return the weights at the wrapped prior's position, with none out of an unused unit."""

    @abstractmethod
    def _warm_log_prob(self, network: Network, flat: Tensor, progress: Scalar) -> Scalar:
        """Return the warm start's log prior, which prunes what the data do not need."""

    @property
    def extras(self) -> int:
        return self.heights

    def size(self, network: Network) -> int:
        return self.prior.size(network) + self.heights

    def split(self, vector: Tensor) -> list[Tensor]:
        """Split a vector into the wrapped prior's part and the width's coordinates."""
        return xp.split(vector, [vector.size - self.heights])

    def climb_at(self, network: Network) -> slice:
        """Return the slice of a position that holds the width's coordinates."""
        return slice(self.prior.size(network), self.size(network))

    def weights(self, network: Network, position: Position) -> Weights:
        inner, climb = self.split(position)
        return self._with_units_in_use(self._weights(network, inner, climb), climb)

    def flat(self, network: Network, position: Position) -> Tensor:
        return xp.append(super().flat(network, position), self.rung(self.split(position)[1]))

    def log_prob(self, network: Network, position: Position) -> Scalar:
        inner, climb = self.split(position)
        lower, share = self.place(climb)
        table, height = np.array([*self.log_prior, self.log_prior[-1]]), climb * self.speed
        beyond = xp.abs(height - xp.clip(height, 0, len(self.widths) - 1))
        between = xp.take(table, lower) + share * xp.take(np.diff(table), lower)
        bound_penalty = _BOUND_PENALTY * xp.maximum(beyond - self._plateau_radius, 0) ** 2
        return self.prior.log_prob(network, inner) + xp.sum(between - bound_penalty)

    def locate(self, network: Network, flat: Tensor) -> Position:
        weights, climb = self.split(flat)
        return xp.append(self.prior.locate(network, weights), climb)

    def warm(self, network: Network, flat: Tensor, progress: Scalar) -> tuple[Weights, Scalar]:
        weights, climb = self.split(flat)
        climb = constant(climb)  # The warm start does not change the width.
        gated = self._with_units_in_use(self._gated(network.unflatten(weights), climb), climb)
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
        """Lee and Lee's resolution N on each rung, or nothing if the prior has none."""
        return ()

    def _with_units_in_use(self, weights: Weights, climb: Tensor) -> Weights:
        return weights._replace(in_use=1.0 * self.in_use(climb, len(weights.matrices) - 1))

    def _gated(self, weights: Weights, climb: Tensor) -> Weights:
        """Return the weights of the widest network with the unused units cut off."""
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
        """The rungs per unit of `climb`. It is less under a steep prior, to spare the step size."""
        log_prior = np.array(self.log_prior)
        steps = np.abs(np.diff(log_prior))[log_prior[:-1] > log_prior.max() - _NEGLIGIBLE]
        return _SPEED / max(1.0, float(steps.max(initial=0)) / 4) ** 0.5

    @property
    def _plateau_radius(self) -> float:
        return float(_PLATEAU_SHARE ** (1 / self.heights) / 2)

    def place(self, climb: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rung below, and the share by which the next one has faded in."""
        height = xp.clip(climb * self.speed, 0, len(self.widths) - 1)
        lower = xp.floor(height)
        t = xp.clip((height - lower - self._plateau_radius) / (1 - 2 * self._plateau_radius), 0, 1)
        return lower.astype(int), t * t * (3 - 2 * t)

    def rung(self, climb: Tensor) -> Tensor:
        """Return the nearest rung."""
        return xp.clip(xp.round(climb * self.speed), 0, len(self.widths) - 1).astype(int)

    def on_rung(self, climb: Tensor) -> Tensor:
        """Return whether every height lies on a plateau, so that the draw may be kept."""
        return xp.all(xp.abs(climb * self.speed - self.rung(climb)) <= self._plateau_radius)

    def in_use(self, climb: Tensor, depth: int) -> Tensor:
        """Return the number of active units in each hidden layer, counting those fading in."""
        lower, share = self.place(climb)
        return xp.broadcast_to(xp.take(np.array(self.widths), lower + (share > 0)), (depth,))

    def _draw_climbs(self, rng: np.random.Generator, size: int) -> Floats:
        rungs = rng.choice(len(self.widths), (size, self.heights), p=softmax(self.log_prior))
        return rungs / self.speed


@dataclass(frozen=True)
class WidthLadder(SizePrior):
    """The prior of Kong and Kim's Theorem 5: every width from 1, with exchangeable units."""

    single_units = True

    def _weights(self, network: Network, inner: Tensor, climb: Tensor) -> Weights:
        return self._gated(self.prior.weights(network, inner), climb)

    def draw(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        climbs, draws = self._draw_climbs(rng, size), self.prior.draw(network, rng, size)
        gated = network.flatten(self._gated(network.unflatten(draws), climbs))
        return np.hstack([gated, self.rung(climbs)])

    def _warm_log_prob(self, network: Network, flat: Tensor, progress: Scalar) -> Scalar:
        """Return a weak prior at first, and then the full prior with a concave group penalty.

        The penalty acts on each unit's outgoing weights, and so gathers the fit into few units.
        """
        later = network.unflatten(flat / self.start_scales(network)).matrices[1:]
        lengths = xp.sqrt(xp.stack([xp.sum(matrix**2, axis=0) for matrix in later]) + 1e-6)
        log_prior, penalty = self.prior.warm_log_prob(network, flat), xp.sum(xp.log1p(10 * lengths))
        return xp.where(progress < 0.5, FREE_START * log_prior, log_prior - _UNIT_PENALTY * penalty)


def _soft_threshold(weights: Tensor, share: Scalar | float) -> Tensor:
    return xp.sign(weights) * xp.maximum(xp.abs(weights) - share * _THRESHOLD, 0)


@dataclass(frozen=True)
class ResolutionLadder(SizePrior):
    """The prior of Lee and Lee's Theorem 2: each rung is wider and has more nonzero weights.

    On each rung, exactly `nonzero` parameters of the narrower network are in the slab, which
    reaches to that rung's bound.
    """

    warm_effort = 25

    prior: SpikeAndSlab
    nonzero: tuple[int, ...]
    bounds: tuple[float, ...]

    def _weights(self, network: Network, inner: Tensor, climb: Tensor) -> Weights:
        lower, share = self.place(climb)
        rungs = xp.minimum(lower + xp.arange(2), len(self.widths) - 1)
        widths, counts, bounds = self._at(rungs[:, None])
        z = xp.where(network.width_needed() <= widths, inner, 0)
        thresholds = xp.take_along_axis(self._ranked(z), counts, axis=1)
        below, above = slab(z, thresholds, bounds)
        return network.unflatten(below + share * (above - below))

    def start_scales(self, network: Network) -> Tensor:
        scales = network.unflatten(_FIRST_LAYER_SCALE * network.fan_in_scales())
        first, *later, last = scales.matrices
        matrices = first, *map(xp.ones_like, later), last
        biases = scales.biases[0], *(bias / 2 for bias in scales.biases[1:])
        flat = network.flatten(Weights(matrices, biases))
        return xp.minimum(flat, self.bounds[self.starts[0]] / 2)

    def warm(self, network: Network, flat: Tensor, progress: Scalar) -> tuple[Weights, Scalar]:
        """Soft-threshold the weights gradually, so that the larger ones learn to do without."""
        weights, climb = self.split(flat)
        thinned = xp.append(_soft_threshold(weights, xp.clip(3 * progress - 1, 0, 1)), climb)
        gated, _ = super().warm(network, thinned, progress)
        return gated, self._warm_log_prob(network, weights, progress)

    def _warm_log_prob(self, network: Network, flat: Tensor, progress: Scalar) -> Scalar:
        penalty = xp.where(progress < 1 / 3, *_PENALTIES)
        near_bound = warm_slab(flat, self.bounds[self.starts[0]], 0.0)
        return near_bound - penalty * _KNEE * xp.sum(xp.log1p(xp.abs(flat) / _KNEE))

    def locate(self, network: Network, flat: Tensor) -> Position:
        """Return a position on the lowest rung that holds the weights that the warm start kept.

        A chain changes rung too slowly to be left to find the right region from any start.
        """
        flat, _ = self.split(flat)
        weights = network.unflatten(_soft_threshold(flat, 1.0) + _TRACE * flat)
        matrices, biases = list(weights.matrices), list(weights.biases)
        for layer in range(len(network.hidden)):
            order = xp.argsort(-xp.max(xp.abs(matrices[layer + 1]), axis=0))
            matrices[layer], biases[layer] = matrices[layer][order], biases[layer][order]
            matrices[layer + 1] = matrices[layer + 1][:, order]
        flat = network.flatten(Weights(tuple(matrices), tuple(biases)))
        needed, kept = network.width_needed(), xp.abs(flat) > _TRACE * _THRESHOLD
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
        """Return the width, the number of nonzero weights and the bound on these rungs."""
        return [
            xp.take(np.array(table), rungs) for table in (self.widths, self.nonzero, self.bounds)
        ]

    def _ranked(self, values: Tensor) -> Tensor:
        """Return each row's largest absolute values in order, one more than are ever nonzero."""
        return largest(xp.pad(xp.abs(values), ((0, 0), (0, 1))), self.nonzero[-1] + 1)

    def draw_positions(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        climbs = self._draw_climbs(rng, size)
        return np.hstack([self.prior.draw_positions(network, rng, size), climbs])

    @property
    def resolutions(self) -> tuple[int, ...]:
        return tuple(range(LEAST_RESOLUTION, LEAST_RESOLUTION + len(self.widths)))
