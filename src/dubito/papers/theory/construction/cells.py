"""Lemmas A.5 to A.8: the network for one grid, from each fine cube's Taylor polynomial.

A strip is the part of a fine cube within 1/R of its faces. There the lookups of the cube go wrong.
So the Taylor network is switched off in the strips, and multiplied by a weight that is nearly zero
around them.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dubito.common.arrays import Floats
from dubito.papers.theory.construction import circuit
from dubito.papers.theory.construction.circuit import Signal

Coefficients = dict[tuple[int, ...], Floats]  # It maps powers α to (coarse cubes, fine cubes).


@dataclass(frozen=True)
class Grid:
    """The two nested partitions of Appendix A.4: M^d coarse cubes, each of M^d fine ones."""

    origin: tuple[float, ...]
    resolution: int  # M
    smoothness: float  # β
    half_width: float  # This is a, and the grid is 4a long.

    @classmethod
    def shifted(cls, dim: int, resolution: int, smoothness: float, a: float) -> list["Grid"]:
        """Return Theorem 1's 2^d grids, half a fine cube apart, whose weights sum to 1."""
        origins = itertools.product((-2 * a, -2 * a + 2 * a / resolution**2), repeat=dim)
        return [cls(origin, resolution, smoothness, a) for origin in origins]

    @property
    def coarse(self) -> float:
        return 4 * self.half_width / self.resolution

    @property
    def fine(self) -> float:
        return self.coarse / self.resolution

    @property
    def steepness(self) -> float:
        """The gain R = M^(2β + 2) / a. The printed R = M would make strips wider than cubes."""
        return float(self.resolution ** (2 * self.smoothness + 2) / self.half_width)

    @property
    def coarse_corners(self) -> Floats:
        return np.array(self.origin) + self.coarse * self._steps

    @property
    def fine_offsets(self) -> Floats:
        """The corners of the fine cubes, relative to the corner of their coarse cube."""
        return self.fine * self._steps

    @property
    def _steps(self) -> Floats:
        return np.array(
            list(itertools.product(range(self.resolution), repeat=len(self.origin))), float
        )


def degree(smoothness: float) -> int:
    """Return ⌈β⌉ - 1. For a whole β, the printed ⌊β⌋ asks for a derivative that need not exist."""
    return math.ceil(smoothness) - 1


def coefficients(f: Callable[..., Any], grids: Sequence[Grid]) -> list[Coefficients]:
    """Return each fine cube's Taylor coefficients on each grid, from JAX's derivatives.

    They are in the coordinates u = (x - corner) / side, which span [0, 1] on a cube. The grids
    reach beyond [-a, a]^d, but f is evaluated on that box alone. A cube that misses it gets zeros,
    and one that straddles it is expanded about its lowest point inside.
    """
    first = grids[0]
    a, side, most = first.half_width, first.fine, degree(first.smoothness)
    corners = np.stack([grid.coarse_corners[:, None] + grid.fine_offsets for grid in grids])
    needed = np.all((corners <= a) & (corners + side >= -a), axis=-1)
    points = np.clip(corners[needed], -a, a)
    derivatives = _derivatives(f, points, most)
    if not _finite(derivatives).all():  # JAX gives NaN at the tip of a cone, for example.
        inward = np.where(points < a, 1e-7, -1e-7) * side
        points = np.where(_finite(derivatives)[:, None], points, points + inward)
        derivatives = _derivatives(f, points, most)
    if not (sound := _finite(derivatives)).all():
        raise ValueError(
            f"f, or one of its derivatives up to order {most}, is not finite at "
            f"{points[~sound][0].round(6).tolist()}. Lower smoothness or half_width."
        )

    shift = (corners[needed] - points) / side
    powers = [
        p for p in itertools.product(range(most + 1), repeat=len(first.origin)) if sum(p) <= most
    ]
    tables = {power: np.zeros(needed.shape) for power in powers}
    for power in powers:
        axes = np.repeat(np.arange(len(power)), power)
        derivative = derivatives[len(axes)][:, *axes] * side ** len(axes)
        # This multiplies out (u + shift)^α / α!.
        for lower in itertools.product(*(range(n + 1) for n in power)):
            rest = np.subtract(power, lower)
            divisor = math.prod(map(math.factorial, (*lower, *rest)))
            tables[lower][needed] += derivative * np.prod(shift**rest, axis=1) / divisor
    return [{power: table[k] for power, table in tables.items()} for k in range(len(grids))]


def values_of(f: Callable[..., Any], points: Floats) -> Floats:
    return _derivatives(f, points, 0)[0]


def _derivatives(f: Callable[..., Any], points: Floats, most: int) -> list[Floats]:
    """Return f's derivatives up to order `most`, each of shape (points, dim, ..., dim)."""

    def scalar(x: Any) -> Any:
        value = jnp.asarray(f(x), jnp.float64)
        if value.size != 1:
            raise ValueError(f"f must return one number, not an array of shape {value.shape}.")
        return value.reshape(())

    functions = [scalar]
    for _ in range(most):
        functions.append(jax.jacfwd(functions[-1]))
    try:
        with jax.enable_x64(True):
            derivatives = jax.jit(jax.vmap(lambda x: [each(x) for each in functions]))(points)
    except jax.errors.JAXTypeError as error:
        raise ValueError(
            "JAX cannot trace f. Write it with jax.numpy, and jnp.where in place of if."
        ) from error
    return list(map(np.asarray, derivatives))


def _finite(derivatives: list[Floats]) -> Any:
    return np.all([np.isfinite(d).reshape(len(d), -1).all(axis=1) for d in derivatives], axis=0)


class Cells:
    """The subnetworks that approximate f on one grid."""

    def __init__(self, x: Sequence[Signal], grid: Grid, coefficients: Coefficients) -> None:
        self.x, self.grid = x, grid
        sizes = {power: float(np.abs(table).max()) for power, table in coefficients.items()}
        self.sizes = {power: size for power, size in sizes.items() if size or not any(power)}
        self.coefficients = coefficients
        self.bound = sum(self.sizes.values()) or 1.0  # It bounds the Taylor network everywhere.
        self.bits = grid.smoothness * math.log2(grid.resolution)

    def taylor(self) -> Signal:
        """Return Lemma A.5's network, which is within c M^(-2β) of f outside the strips.

        The first level finds the coarse cube, and fetches the coefficients of all its M^d fine
        ones. The second picks among those. So M^2d polynomials need a width of only M^d.
        """
        grid, terms = self.grid, {}
        for power, size in self.sizes.items():
            fetched = map(self._look_up, self.coefficients[power].T / (size or 1.0))
            picked = circuit.total(
                circuit.gate(self._within, low, grid.fine, grid.steepness, value, 1.0)
                for low, value in zip(grid.fine_offsets, fetched, strict=True)
            )
            terms[power] = size, picked
        return circuit.polynomial(self._local, terms, math.ceil(self.bits))

    def check(self) -> Signal:
        """Return Lemma A.6's network: 1 in the strips, 0 beyond 2/R from a face, else between."""
        grid, margin = self.grid, 1 / self.grid.steepness
        coarse, fine = (
            circuit.total(
                circuit.indicator(x, low + margin, side - 2 * margin, grid.steepness)
                for low in lows
            )
            for x, lows, side in (
                (self.x, grid.coarse_corners, grid.coarse),
                (self._within, grid.fine_offsets, grid.fine),
            )
        )
        return 1 - circuit.relu(coarse + fine - 1)

    def weight(self) -> Signal:
        """Return Lemma A.7's network: outside the strips, a pyramid of height 1 on each cube."""
        hats = [
            2 * circuit.relu(u) - 4 * circuit.relu(u - 0.5) + 2 * circuit.relu(u - 1)
            for u in self._unclipped
        ]
        return circuit.product(hats, math.ceil(2 * self.bits))

    def weighted(self) -> Signal:
        """Return Lemma A.8's network, within c M^(-2β) of the weight times f everywhere."""
        value, check = self.taylor() * (1 / self.bound), self.check()
        silenced = circuit.relu(value - check) - circuit.relu(-value - check)
        return self.bound * circuit.multiply(self.weight(), silenced, math.ceil(2 * self.bits))

    @cached_property
    def _in_coarse(self) -> list[Signal]:
        grid = self.grid
        return [
            circuit.indicator(self.x, low, grid.coarse, grid.steepness)
            for low in grid.coarse_corners
        ]

    def _look_up(self, values: Sequence[float]) -> Signal:
        """Return the value that belongs to the coarse cube of x."""
        return circuit.total(
            value * cube for value, cube in zip(values, self._in_coarse, strict=True)
        )

    @cached_property
    def _within(self) -> list[Signal]:
        """The offset of x from the corner of its coarse cube."""
        corners = self.grid.coarse_corners.T
        return [each - self._look_up(corner) for each, corner in zip(self.x, corners, strict=True)]

    @cached_property
    def _unclipped(self) -> list[Signal]:
        """The offset of x from the corner of its fine cube, in sides of that cube, axis by axis."""
        side, steepness = self.grid.fine, self.grid.steepness
        steps = range(1, self.grid.resolution)
        return [
            circuit.identity(each) * (1 / side)
            - circuit.total(
                step * circuit.indicator([each], [step * side], side, steepness) for step in steps
            )
            for each in self._within
        ]

    @cached_property
    def _local(self) -> list[Signal]:
        return [circuit.clip(u, 0.0, 1.0) for u in self._unclipped]
