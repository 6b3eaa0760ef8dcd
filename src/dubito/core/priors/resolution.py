"""The ladder of Lee and Lee's Theorem 2: a wider network with more nonzero weights on each rung."""

from dataclasses import dataclass

import numpy as np

from dubito.backends.arrays import largest, xp
from dubito.common.arrays import Floats, Tensor
from dubito.core.priors.ladder import Ladder
from dubito.core.priors.spike_and_slab import SpikeAndSlab, locate_in_slab, slab, warm_slab
from dubito.core.shapes import Position, Scalar
from dubito.core.terms.network import Network, Weights

LEAST_RESOLUTION = 2  # Lemma 6's τ(N) divides by log N
_STEEP = 3.0  # the first layer's start. From gentle slopes an optimiser takes steps for noise
_OFF = 0.1  # the size below which the warm start switches a weight off
_PRICES = 0.02, 0.7  # of a weight, before and after the first third of the warm start
_KNEE = 0.5  # the size beyond which a weight's price grows as its logarithm
_TRACE = 1e-3  # of a weight that is off, by which it still ranks among the others


def _thinned(weights: Tensor, share: Scalar | float) -> Tensor:
    return xp.sign(weights) * xp.maximum(xp.abs(weights) - share * _OFF, 0)


@dataclass(frozen=True)
class ResolutionLadder(Ladder):
    """On each rung, exactly `nonzero` parameters of the narrower network are in the slab, which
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
