"""A curve over a number's quantiles, which holds its end beyond the data.

It is a sum of hat functions on dyadic intervals (a Schauder basis), whose coefficients are
heavy-tailed. So a curve can jump where the data insist, and is next to nothing where they do not.
One curve bends the number on its way into the network, and one is added to each output.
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
_MOST_ENTRIES = 4096  # of all curves together
_FEW_ENTRIES, _FINER = 1024, 4  # up to those, a curve has so many intervals between two values
_SHORT = 2.0**-10  # keeps a place inside the last interval, in float32 too
_WARP, _CURVE = LogNormal(0.04, 1.6), LogNormal(0.04, 1.6)
_EMBEDDING = LogNormal(0.3, 1.0)
_TAIL, _COARSE = 0.15, 8
_DECAY = 0.3  # a fine hat's sd is its width to that power
# Powers of the number of curves, which share their prior's variance: the fine hats more strictly.
_COARSE_SHARE, _FINE_SHARE = 0.5, 1.25


@dataclass(frozen=True)
class Hats(Lookup):
    """So many curves end to end. Its `size` counts their intervals: a power of two for each."""

    roots: int = saved(1)  # type: ignore[misc]

    interpolates = True

    @property
    def depths(self) -> Floats:
        """How often each coefficient's interval has been halved."""
        return np.floor(np.log2(np.maximum(np.arange(self.size) // self.roots, 1)))

    def prepared(self, coefficients: Tensor) -> Tensor:
        """The values at the left of each interval, and then the rises over it.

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
    among: int = 1  # curves, which share their prior's variance
    knots: tuple[float, ...] = hidden((), compare=False)

    feeds = bends = 1
    holds = True

    def basis(self, x: Features) -> Features:
        place = np.interp(x[..., self.feature, None, :], *self._grid)
        return np.minimum(place, self.size - _SHORT)

    @cached
    def _grid(self) -> tuple[Floats, Floats]:
        return np.array(self.knots), np.arange(self.size + 1.0)

    def scaling(self) -> Scaling:
        scaling = Scaling(scales=[_WARP, *[self._on_outputs(_CURVE)] * self.outputs])
        share = np.where(np.arange(self.size) < _COARSE, _COARSE_SHARE, _FINE_SHARE)
        factors = self.among**-share * 2 ** (-_DECAY * np.maximum(self.depths - 2, 0))
        scaling.runs += [Run(factors, own, tail=_TAIL) for own in range(1 + self.outputs)]
        return scaling


@dataclass(frozen=True)
class Embedding(Curve):
    """A piecewise-linear embedding (Gorishniy and others, 2022): one more input of the network.

    Unlike a curve's warp it leaves the number as it is, so the two can interact with the others.
    """

    bends = 0

    @classmethod
    def beside(cls, curve: Curve) -> "Embedding":
        return cls(curve.feature, curve.size, among=curve.among, knots=curve.knots)

    def scaling(self) -> Scaling:
        scaling = super().scaling()
        scaling.scales[0] = _EMBEDDING
        return scaling


def curves(schema: Schema, x: Floats, outputs: int, spared: Sequence[int] = ()) -> list[Curve]:
    """One for each number and date that has enough values, and no known direction.

    `x` is (rows, features). The `spared` features get no curve.
    """
    free = (own for own in schema.ordered_features if own not in (*schema.directions, *spared))
    values = {own: np.unique(snap(x[:, own])) for own in free}
    values = {own: found for own, found in values.items() if len(found) >= _LEAST_VALUES}
    for codes in (x[:, at].astype(int) for at in schema.coded_features[1]):
        # A curve over what is constant within groups could tell each from the next.
        first = np.unique(codes, return_index=True)[1][codes - 1]
        if codes.max() < len(x) / 1.5:
            values = {own: v for own, v in values.items() if np.any(x[:, own] != x[first, own])}
    tables, found = max(1, len(values)) * (1 + outputs), list[Curve]()
    for feature, own in values.items() if _MOST_ENTRIES / tables >= _LEAST_INTERVALS else ():
        # Detail between two rows is never seen, and without it the doubt there is too small.
        each = 2 ** np.ceil(np.log2(len(own) - 1))
        wanted = np.clip(_FEW_ENTRIES / tables, each, _FINER * each)
        size = 2 ** int(np.log2(min(wanted, _MOST_ENTRIES / tables)))
        points = np.unique(blurred(own, snap(x[:, feature])))
        knots = np.quantile(points, np.linspace(0, 1, size + 1)).tolist()
        found.append(Curve(feature, size, among=len(values), knots=tuple(knots)))
    return found
