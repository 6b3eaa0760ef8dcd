"""Which hidden units each coordinate of a position belongs to, for a network of sampled width."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Ints
from dubito.core.priors.ladder import Ladder
from dubito.core.terms.network import Network


@dataclass(frozen=True)
class UnitMap:
    """Units are numbered layer by layer, and the number after the last stands for none."""

    units: Ints  # (2, coordinates): a weight joins two units
    strides: Ints  # (2, coordinates): how far the same coordinate of the next unit lies

    @classmethod
    def of(cls, network: Network, ladder: Ladder, dimension: int) -> "UnitMap":
        depth, width = len(network.hidden), network.hidden[0]
        units, strides = np.full((2, dimension), depth * width), np.zeros((2, dimension), int)
        at = network.unflatten(np.arange(network.size))
        blocks = [(0, layer, at.matrices[layer].T) for layer in range(depth)]
        blocks += [(1, layer, at.matrices[layer + 1]) for layer in range(depth)]
        blocks += [(0, layer, at.biases[layer]) for layer in range(depth)]
        own = ladder.prior.unit_coordinates(network)
        for side, layer, block in blocks + [(0, layer, at + np.arange(width)) for layer, at in own]:
            units[side, block] = layer * width + np.arange(width)
            strides[side, block] = block.flat[1] - block.flat[0]
        return cls(units, strides)

    def reordering(self, orders: Array) -> Array:
        """The index into a position that puts each layer's units in the order (layers, width)."""
        shifts = jnp.append((orders - jnp.arange(orders.shape[1])).ravel(), 0)
        return jnp.arange(self.units.shape[1]) + jnp.sum(shifts[self.units] * self.strides, axis=0)

    def counts(self, in_use: Array, width: int) -> Array:
        """Whether each coordinate belongs to units in use alone."""
        used = jnp.append((jnp.arange(width) < in_use[:, None]).ravel(), True)
        return used[self.units[0]] & used[self.units[1]]

    def pooled(self, values: Array, in_use: Array, width: int) -> Array:
        """Give every unit the mean of `values` over the units in use, coordinate by coordinate."""
        first = np.arange(len(values)) - np.sum(self.units % width * self.strides, axis=0)
        groups, group = np.unique(first, return_inverse=True)
        counts = self.counts(in_use, width)
        totals = jnp.zeros((len(groups), 2)).at[group].add(jnp.stack([values * counts, counts], 1))
        return (totals[:, 0] / totals[:, 1])[group]
