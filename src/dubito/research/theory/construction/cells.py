"""Lemmas A.5 to A.8: the network for one grid.

A strip is the part of a fine cube within 1/R of its faces. There the lookups of the cube go wrong.
So the Taylor network is switched off in the strips, and multiplied by a weight that is nearly zero
around them.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dubito.research.theory.construction.circuit import Signal, identity, relu, total
from dubito.research.theory.construction.gates import clip, gate, indicator
from dubito.research.theory.construction.grid import Grid
from dubito.research.theory.construction.products import multiply, polynomial, product
from dubito.research.theory.construction.taylor import Coefficients


class Cells:
    def __init__(self, x: Sequence[Signal], grid: Grid, coefficients: Coefficients) -> None:
        self.x, self.grid = x, grid
        sizes = {power: float(np.abs(table).max()) for power, table in coefficients.items()}
        self.sizes = {power: size for power, size in sizes.items() if size or not any(power)}
        self.coefficients = coefficients
        self.bound = sum(self.sizes.values()) or 1.0  # on the Taylor network, everywhere
        self.bits = grid.smoothness * math.log2(grid.resolution)

    def taylor(self) -> Signal:
        """Lemma A.5: within c M^(-2β) of f outside the strips.

        The first level finds the coarse cube, and fetches the coefficients of all its M^d fine
        ones. The second picks among those. So M^2d polynomials need a width of only M^d.
        """
        grid, terms = self.grid, {}
        for power, size in self.sizes.items():
            fetched = map(self._look_up, self.coefficients[power].T / (size or 1.0))
            picked = total(
                gate(self._within, low, grid.fine, grid.sharpness, value, 1.0)
                for low, value in zip(grid.fine_offsets, fetched, strict=True)
            )
            terms[power] = size, picked
        return polynomial(self._local, terms, math.ceil(self.bits))

    def check(self) -> Signal:
        """Lemma A.6: 1 in the strips, 0 further than 2/R from a face, and in [0, 1] between."""
        grid, margin = self.grid, 1 / self.grid.sharpness
        coarse, fine = (
            total(indicator(x, low + margin, side - 2 * margin, grid.sharpness) for low in lows)
            for x, lows, side in (
                (self.x, grid.coarse_corners, grid.coarse),
                (self._within, grid.fine_offsets, grid.fine),
            )
        )
        return 1 - relu(coarse + fine - 1)

    def weight(self) -> Signal:
        """Lemma A.7: outside the strips, a pyramid of height 1 on each fine cube."""
        hats = [2 * relu(u) - 4 * relu(u - 0.5) + 2 * relu(u - 1) for u in self._unclipped]
        return product(hats, math.ceil(2 * self.bits))

    def weighted(self) -> Signal:
        """Lemma A.8: within c M^(-2β) of the weight times f, everywhere."""
        value, check = self.taylor() * (1 / self.bound), self.check()
        silenced = relu(value - check) - relu(-value - check)
        return self.bound * multiply(self.weight(), silenced, math.ceil(2 * self.bits))

    @cached_property
    def _in_coarse(self) -> list[Signal]:
        grid = self.grid
        return [indicator(self.x, low, grid.coarse, grid.sharpness) for low in grid.coarse_corners]

    def _look_up(self, values: Sequence[float]) -> Signal:
        """The value that belongs to the coarse cube of x."""
        return total(value * cube for value, cube in zip(values, self._in_coarse, strict=True))

    @cached_property
    def _within(self) -> list[Signal]:
        """x, from the corner of its coarse cube."""
        corners = self.grid.coarse_corners.T
        return [each - self._look_up(own) for each, own in zip(self.x, corners, strict=True)]

    @cached_property
    def _unclipped(self) -> list[Signal]:
        """x, from the corner of its fine cube, in sides of that cube. Each axis is found alone."""
        side, sharpness = self.grid.fine, self.grid.sharpness
        steps = range(1, self.grid.resolution)
        return [
            identity(each) * (1 / side)
            - total(step * indicator([each], [step * side], side, sharpness) for step in steps)
            for each in self._within
        ]

    @cached_property
    def _local(self) -> list[Signal]:
        return [clip(u, 0.0, 1.0) for u in self._unclipped]
