"""Piecewise-linear curves over a numeric feature's quantiles, constant beyond the data.

A curve is a sum of hat functions on dyadic intervals (a Schauder basis), with heavy-tailed
coefficients. So it can jump where the data demand it, and shrinks to almost nothing elsewhere. Each
feature has one curve that warps it on its way into the network, and one that is added to each
output.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dubito.common.array_api import xp
from dubito.common.arrays import Features, Floats, Tensor, snap
from dubito.common.caching import cached
from dubito.common.specs import hidden, saved
from dubito.data.columns.base import blurred
from dubito.data.schema import Schema
from dubito.model.priors.scales import LogNormal, Run, Scaling
from dubito.model.terms.base import Lookup

_LEAST_VALUES, _LEAST_INTERVALS = 5, 4
_MOST_ENTRIES = 4096  # the number of intervals in all curves together
# Within this smaller budget, a curve has up to `_FINER` intervals between two distinct values.
_FEW_ENTRIES, _FINER = 1024, 4
_END_MARGIN = 2.0**-10  # keeps a position inside the last interval, in float32 too
# The priors of the scales of the input warp, the additive curve and the embedding.
_WARP, _CURVE = LogNormal(0.04, 1.6), LogNormal(0.04, 1.6)
_EMBEDDING = LogNormal(0.3, 1.0)
_TAIL, _COARSE = 0.15, 8  # the `Run.tail` of the coefficients, and the number of coarse hats
_DECAY = 0.3  # a fine hat's sd is its width to that power
# A hat's prior sd is divided by the number of curves to this power, so that curves share a budget.
_COARSE_SHARE, _FINE_SHARE = 0.5, 1.25


@dataclass(frozen=True)
class Hats(Lookup):
    """`roots` piecewise-linear curves end to end, with `size` intervals: a power of two each."""

    roots: int = saved(1)  # type: ignore[misc]

    interpolates = True

    @property
    def depths(self) -> Floats:
        """The number of times that each coefficient's interval has been halved."""
        return np.floor(np.log2(np.maximum(np.arange(self.size) // self.roots, 1)))

    def prepared(self, coefficients: Tensor) -> Tensor:
        """Return the value at the left of each interval, followed by the rise over each.

        The first coefficients tilt each whole curve. Each of the others lifts a midpoint.
        """
        hats = super().prepared(coefficients)
        tilts, shape = hats[..., : self.roots], (*hats.shape[:-1], -1)
        left, rise = -tilts, 2 * tilts
        while (count := left.shape[-1]) < self.size:
            first = rise / 2 + hats[..., count : 2 * count]
            left = xp.stack([left, left + first], axis=-1).reshape(shape)
            rise = xp.stack([first, rise - first], axis=-1).reshape(shape)
        return xp.concatenate([left, rise], axis=-2)

    def __call__(self, prepared: Any, basis: Features, numbers: Features) -> Features:
        both, count = super().__call__(prepared, basis, numbers), self.feeds + self.outputs
        return both[..., :count, :] + basis % 1 * both[..., count:, :]


@dataclass(frozen=True)
class Curve(Hats):
    """The input warp and the additive curves of one feature, with knots at its quantiles."""

    among: int = 1  # the number of curves that share the prior variance
    knots: tuple[float, ...] = hidden((), compare=False)

    feeds = bends = 1
    holds = True

    def basis(self, x: Features) -> Features:
        position = np.interp(x[..., self.feature, None, :], *self._grid)
        return np.minimum(position, self.size // self.roots - _END_MARGIN)

    @cached
    def _grid(self) -> tuple[Floats, Floats]:
        return np.array(self.knots), np.arange(len(self.knots), dtype=float)

    def scaling(self) -> Scaling:
        return self._scaling([_WARP, *[self._on_outputs(_CURVE)] * self.outputs])

    def _scaling(self, scales: list[LogNormal]) -> Scaling:
        """Return the prior of one table of coefficients for each of the scales."""
        power = np.where(np.arange(self.size) < _COARSE * self.roots, _COARSE_SHARE, _FINE_SHARE)
        factors = self.among**-power * 2 ** (-_DECAY * np.maximum(self.depths - 2, 0))
        return Scaling([Run(factors, table, tail=_TAIL) for table in range(len(scales))], [*scales])


@dataclass(frozen=True)
class Embedding(Curve):
    """A piecewise-linear embedding (Gorishniy and others, 2022), as one more network input.

    Unlike a warp it leaves the number itself unchanged, so both can interact with other inputs.
    """

    bends = 0

    @classmethod
    def beside(cls, curve: Curve) -> "Embedding":
        """Return the embedding with the same feature and knots as the curve."""
        return cls(curve.feature, curve.size, among=curve.among, knots=curve.knots)

    def scaling(self) -> Scaling:
        scaling = super().scaling()
        scaling.scales[0] = _EMBEDDING
        return scaling


def curves(schema: Schema, x: Floats, outputs: int, spared: Sequence[int] = ()) -> list[Curve]:
    """Return a curve for each number or date with enough values and no monotonic constraint.

    `x` is (rows, features). The `spared` features get no curve.
    """
    free = (k for k in schema.ordered_features if k not in (*schema.directions, *spared))
    values = {k: np.unique(snap(x[:, k])) for k in free}
    values = {k: v for k, v in values.items() if len(v) >= _LEAST_VALUES}
    for codes in (x[:, at].astype(int) for at in schema.coded_features[1]):
        # A curve over a feature that is constant within groups would mimic the group effects.
        first = np.unique(codes, return_index=True)[1][codes - 1]
        if codes.max() < len(x) / 1.5:
            values = {k: v for k, v in values.items() if np.any(x[:, k] != x[first, k])}
    tables, terms = max(1, len(values)) * (1 + outputs), list[Curve]()
    for feature, distinct in values.items() if _MOST_ENTRIES / tables >= _LEAST_INTERVALS else ():
        # Without knots between observed values, the epistemic uncertainty there is too small.
        intervals = 2 ** np.ceil(np.log2(len(distinct) - 1))
        wanted = np.clip(_FEW_ENTRIES / tables, intervals, _FINER * intervals)
        size = 2 ** int(np.log2(min(wanted, _MOST_ENTRIES / tables)))
        points = np.unique(blurred(distinct, snap(x[:, feature])))
        knots = np.quantile(points, np.linspace(0, 1, size + 1)).tolist()
        terms.append(Curve(feature, size, among=len(values), knots=tuple(knots)))
    return terms
