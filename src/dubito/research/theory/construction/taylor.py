"""Each fine cube's Taylor polynomial, from JAX's derivatives."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dubito.common.arrays import Floats
from dubito.research.theory.construction.grid import Grid

Coefficients = dict[tuple[int, ...], Floats]  # from the powers α to (coarse cubes, fine cubes)


def degree(smoothness: float) -> int:
    """⌈β⌉ - 1. For a whole β, the printed ⌊β⌋ asks for a derivative that need not exist."""
    return math.ceil(smoothness) - 1


def coefficients(f: Callable[..., Any], grids: Sequence[Grid]) -> list[Coefficients]:
    """For each grid, in the coordinates u = (x - corner) / side, which span [0, 1] on a cube.

    The grids reach beyond [-a, a]^d, but f is asked about that box alone. A cube that misses it
    gets zeros, and one that straddles it is expanded about its lowest point inside.
    """
    first = grids[0]
    a, side, most = first.half_width, first.fine, degree(first.smoothness)
    corners = np.stack([grid.coarse_corners[:, None] + grid.fine_offsets for grid in grids])
    needed = np.all((corners <= a) & (corners + side >= -a), axis=-1)
    points = np.clip(corners[needed], -a, a)
    derivatives = _derivatives(f, points, most)
    if not _finite(derivatives).all():  # as at the tip of a cone, where JAX gives NaN
        inward = np.where(points < a, 1e-7, -1e-7) * side
        points = np.where(_finite(derivatives)[:, None], points, points + inward)
        derivatives = _derivatives(f, points, most)
    if not (sound := _finite(derivatives)).all():
        raise ValueError(
            f"f, or one of its derivatives up to order {most}, is not finite at "
            f"{points[~sound][0].round(6).tolist()}. Lower smoothness or half_width."
        )

    shift = (corners[needed] - points) / side
    powers = [p for p in product(range(most + 1), repeat=len(first.origin)) if sum(p) <= most]
    tables = {power: np.zeros(needed.shape) for power in powers}
    for power in powers:
        axes = np.repeat(np.arange(len(power)), power)
        own = derivatives[len(axes)][:, *axes] * side ** len(axes)
        for lower in product(*(range(n + 1) for n in power)):  # (u + shift)^α / α!, multiplied out
            rest = np.subtract(power, lower)
            divisor = math.prod(map(math.factorial, (*lower, *rest)))
            tables[lower][needed] += own * np.prod(shift**rest, axis=1) / divisor
    return [{power: table[k] for power, table in tables.items()} for k in range(len(grids))]


def values_of(f: Callable[..., Any], points: Floats) -> Floats:
    return _derivatives(f, points, 0)[0]


def _derivatives(f: Callable[..., Any], points: Floats, most: int) -> list[Floats]:
    """Order k has the shape (points, dim, ..., dim)."""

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
            found = jax.jit(jax.vmap(lambda x: [each(x) for each in functions]))(points)
    except jax.errors.JAXTypeError as error:
        raise ValueError(
            "JAX cannot trace f. Write it with jax.numpy, and jnp.where in place of if."
        ) from error
    return list(map(np.asarray, found))


def _finite(derivatives: list[Floats]) -> Any:
    return np.all([np.isfinite(d).reshape(len(d), -1).all(axis=1) for d in derivatives], axis=0)
