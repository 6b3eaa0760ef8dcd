"""Random effects for rows that are related without a label: by location, or by repeated inputs."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from dubito.common.array_api import anywhere
from dubito.common.arrays import Features, Floats, Tensor
from dubito.common.caching import cached
from dubito.common.specs import hidden, tupled
from dubito.data.hashing import digest_bits, position_among, short_digest
from dubito.data.location import Location
from dubito.data.support import squared_distances
from dubito.model.priors.scales import LogNormal, Run, Scaling
from dubito.model.terms.base import Lookup, Term

_FIELD, _INTERCEPT = LogNormal(0.4, 1.0), LogNormal(0.3, 1.2)
_MOST_KNOTS, _LEAST_KNOTS, _ROWS_A_KNOT, _MOST_CELLS = 128, 24, 4, 2**24
_RANGE_ROWS, _GRID_ROWS = 400, 4000
_GRID_STEPS = 0.02, 50.0  # the least and the greatest, in units of the length
_RANGES = np.geomspace(0.05, 1.6, 6)  # relative to the root mean square distance between rows
_NUGGETS = np.geomspace(0.02, 20, 10)  # the ratio of the noise variance to the field's


@dataclass(frozen=True)
class Place(Term):
    """A spatial Gaussian process with the exponential covariance exp(-distance / length).

    Its basis is the whitened covariance with a set of knots (a predictive process; Banerjee and
    others, 2008). That approximation loses variance away from the knots, so predictions draw the
    remainder from the prior.
    """

    _: KW_ONLY
    lines: int = 1  # type: ignore[misc]
    location: Any = hidden((), compare=False)  # the fields of a `Location`
    knots: tuple[tuple[float, ...], ...] = hidden((), compare=False)  # in units of the length
    length: float = hidden(1.0, compare=False)
    unresolved: float = hidden(0.0, compare=False)  # the variance absorbed by the noise

    @cached
    def _whitening(self) -> Floats:
        knots = np.array(self.knots)
        covariance = np.exp(-np.sqrt(squared_distances(knots - knots[0], knots - knots[0])))
        eye = np.eye(len(knots))
        return np.asarray(
            solve_triangular(np.linalg.cholesky(covariance + 1e-6 * eye), eye, lower=True)
        )

    def basis(self, x: Features) -> Features:
        middle = np.mean(self.knots, axis=0)
        points = Location(*self.location).points(x) / self.length - middle[:, None]
        knots = self.knots - middle
        squares = (
            np.sum(points * points, axis=-2, keepdims=True) + np.sum(knots**2, axis=1)[:, None]
        )
        return self._whitening @ np.exp(-np.sqrt(np.maximum(squares - 2 * knots @ points, 0)))

    def beyond(self, scales: Floats, basis: Features, fields: dict[str, Floats]) -> Tensor:
        """Return the part of the process that neither the knots nor the noise account for."""
        lost = 1 - self.unresolved - np.sum(basis * basis, axis=-2, keepdims=True)
        phases = 8 * np.cos(np.arange(self.lines))[None] @ basis
        return np.sqrt(np.maximum(lost, 0)) * prior_draws(scales, phases)

    def scaling(self) -> Scaling:
        scales = [self._on_outputs(_FIELD)] * self.outputs
        return Scaling([Run(np.ones(self.lines), k) for k in range(len(scales))], [*scales])


def place_term(location: Location, x: Floats, residuals: Floats) -> Place:
    """Return the spatial term for these rows, given the residuals from the other inputs."""
    points, rng = location.points(x.T).T, np.random.default_rng(0)
    sample = rng.permutation(len(x))[:_RANGE_ROWS]
    length = _likeliest_length(points[sample] - points.mean(axis=0), residuals[sample])
    most = np.clip(_MOST_CELLS // len(x), _LEAST_KNOTS, _MOST_KNOTS)
    knots = _coarse_to_fine(_grid_points(points / length, min(most, len(x) // _ROWS_A_KNOT + 8)))
    term = Place(
        lines=len(knots), location=tuple(location), knots=tupled(knots.tolist()), length=length
    )
    resolved = np.mean(np.sum(term.basis(x[sample].T) ** 2, axis=0))
    return replace(term, unresolved=float(1 - resolved))


def _grid_points(points: Floats, count: int) -> Floats:
    """Return the occupied points of the finest regular grid that has at most `count`."""

    def occupied(step: float) -> Floats:
        return np.unique(np.rint(points[:: 1 + len(points) // _GRID_ROWS] / step), axis=0) * step

    fine, coarse = _GRID_STEPS
    for _ in range(8):
        step = (fine * coarse) ** 0.5
        fine, coarse = (step, coarse) if len(occupied(step)) > count else (fine, step)
    return occupied(coarse)


def prior_draws(scales: Floats, phases: Features) -> Tensor:
    """Return normal draws (draws, outputs, rows) that are alike for rows of similar phase."""
    normals = np.random.default_rng(0).normal(size=(2, *scales.shape, 1))
    normals -= normals.mean(axis=1, keepdims=True)
    first, second = normals / (normals.std(axis=1, keepdims=True) + 1e-12) * scales[..., None]
    return first * np.cos(phases) + second * np.sin(phases)


def _likeliest_length(points: Floats, values: Floats) -> float:
    """Maximise the marginal likelihood of a field with a nugget, over a grid of lengths."""
    distances = np.sqrt(squared_distances(points, points))
    lengths, deviances = _RANGES * (np.sqrt(np.mean(distances**2)) or 1), []
    for length in lengths:
        spectrum, axes = np.linalg.eigh(np.exp(-distances / length))
        variances = np.maximum(spectrum, 0) + _NUGGETS[:, None]
        scale = np.mean((values @ axes) ** 2 / variances, axis=1) + 1e-300
        deviances.append(np.min(len(values) * np.log(scale) + np.log(variances).sum(axis=1)))
    return float(lengths[np.argmin(deviances)])


def _coarse_to_fine(knots: Floats) -> Floats:
    """Order the knots so that each is the farthest from those before it.

    The whitened basis is then like a wavelet basis, whose coefficients the sampler finds nearly
    independent.
    """
    centred = knots - knots.mean(axis=0)
    distances, order = squared_distances(centred, centred), [int(np.sum(centred**2, 1).argmin())]
    while len(order) < len(knots):
        order.append(int(distances[order].min(axis=0).argmax()))
    return knots[order]


@dataclass(frozen=True)
class Cluster(Lookup):
    """A random intercept for each set of rows in which several numbers repeat together.

    A cluster is identified by a short hash of those numbers. Entry 0 stands for a new cluster.
    """

    features: tuple[int, ...] = hidden((), compare=False)
    keys: tuple[int, ...] = hidden((), compare=False)

    @classmethod
    def of(cls, features: tuple[int, ...], x: Floats) -> "Cluster":
        """Return the term for the distinct combinations of these features in `x`."""
        values = np.unique(x[:, features], axis=0)
        keys = np.unique(short_digest(values, digest_bits(2**16))).astype(int)
        return cls(features[0], 1 + len(keys), features, tuple(keys.tolist()))

    def basis(self, x: Features) -> Features:
        """Return each row's entry. A new cluster's is a fraction that its hash determines."""
        bits = digest_bits(2**16)
        digests = short_digest(x[..., np.array(self.features), :].swapaxes(-1, -2), bits)
        index, is_known = position_among(np.array(self.keys), digests)
        return np.where(is_known, 1.0 + index, digests / 2 ** (bits + 1))[..., None, :]

    def scaling(self) -> Scaling:
        factors = 1.0 * (np.arange(self.size) > 0)
        runs = [Run(factors, output) for output in range(self.outputs)]
        return Scaling(runs, [self._on_outputs(_INTERCEPT)] * self.outputs)

    def beyond(self, scales: Floats, basis: Features, fields: dict[str, Floats]) -> Tensor:
        """Return fresh normal intercepts, which two new clusters share only by chance."""
        if not anywhere(is_new := basis < 1):
            return None
        return is_new * prior_draws(scales, 4 * np.pi * basis)
