"""Numeric columns: standardised, softly winsorised, and given a second feature if skewed.

Every step commutes with a change of units.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats
from dubito.common.caching import cached
from dubito.data.columns import base
from dubito.data.columns.base import Column, Encoded
from dubito.io.cells.interpret import NUMBERS, to_numbers
from dubito.io.cells.parser import Parser

_WINSOR_SPANS = 4.0  # The limits lie so many spans beyond the central 90% of the distinct values.
_SKEWED = 1.25
_LARGEST_FEATURE = 1e6


@dataclass(frozen=True)
class Number(Column):
    """A numeric input."""

    kind = "number"

    center: float
    scale: float
    mean: float
    low: float
    high: float
    quantiles: tuple[float, ...]
    # The winsorising limits in standardised units, if training had outliers.
    fences: tuple[float, float] | None = None
    # The input warp: four numbers for the feature (asinh((z - origin) / width) - mean) / sd.
    bend: tuple[float, float, float, float] | None = None
    parser: Parser = field(default=NUMBERS, kw_only=True, repr=False)
    is_time: bool = False  # True if later rows are expected.
    direction: int = 0  # The sign of a monotonic constraint, or 0 for none.
    cut: float | None = None  # A longitude is wrapped into the 360° that start here.
    range_start: float | None = None  # Where the table's own 360° start, such as -180 or 0.

    @classmethod
    def fit(
        cls, name: str, values: Floats, weight: Floats, standardize: bool, enrich: bool
    ) -> "Number":
        """Fit the column. With `enrich`, a skewed one gets an input warp as a second feature."""
        seen, weight = values[~np.isnan(values)], weight[~np.isnan(values)]
        low, high = fences(seen) if standardize else (-np.inf, np.inf)
        is_inlier = (seen >= low) & (seen <= high)
        center, scale = (
            _center_and_scale(seen[is_inlier], weight[is_inlier]) if standardize else (0.0, 1.0)
        )
        quantiles = np.quantile(seen, base.guess_levels(), method="inverted_cdf")
        column = cls(
            name,
            len(values),
            len(values) - len(seen),
            center,
            scale,
            float(seen.mean()),
            float(seen.min()),
            float(seen.max()),
            tuple(base.blurred(quantiles, seen, weight).tolist()),
        )
        if not is_inlier.all():
            column = replace(column, fences=((low - center) / scale, (high - center) / scale))
        if enrich:
            column = replace(column, bend=_input_warp(column._features(seen)[:, 0]))
        return column

    def parse(self, values: pd.Series) -> Floats:
        numbers = turned(to_numbers(values, self.name, self.parser), self.cut)
        base.warn_if_far(self.name, numbers, self.low, self.high, self._margins, self.is_time)
        return numbers

    def parse_cells(self, cells: list[Any]) -> Floats:
        are_usual = all(
            type(cell) in (int, float) and self.low <= cell <= self.high for cell in cells
        )
        if are_usual and not self.parser.missing:
            return np.array(cells, float)
        return super().parse_cells(cells)

    def encoded(self, parsed: Floats) -> Encoded:
        return Encoded(*super().encoded(parsed)[:3], parsed)

    @cached
    def _margins(self) -> Floats:
        """Return how far beyond each end of the range a value may lie without a warning.

        It is from 1 sd at a sharp end to 3 at a long tail, where new rows often pass the old ones.
        """
        sd = self.scale if (self.center, self.scale) != (0, 1) else np.std(self.quantiles) or 1
        tails = np.array([self.quantiles[2] - self.low, self.high - self.quantiles[-3]])
        return np.clip(1.5 * tails, sd, 3 * sd)

    def grid(self) -> pd.Series:
        levels = np.unique(self.quantiles)
        if len(levels) <= 12 and np.mean(is_whole := levels % 1 == 0) > 0.5:
            return pd.Series(levels[is_whole])
        ends = (levels[0], levels[-1]) if len(levels) > 1 else (self.low, self.high)
        return pd.Series(np.unique(np.linspace(ends[0], ends[1], 30)))

    def _spread(self, levels: Floats) -> pd.Series:
        return pd.Series(np.array(self.quantiles)[(levels * len(self.quantiles)).astype(int)])

    def widened(self, values: pd.Series) -> Column:
        numbers = turned(to_numbers(values, self.name, self.parser), self.cut)
        known = np.append(numbers, [self.low, self.high])
        return replace(self, low=float(np.nanmin(known)), high=float(np.nanmax(known)))

    def concealed(self, counted: bool) -> Column:
        return replace(self, **base.rounded_outwards(self.low, self.high))

    def guesses(self) -> Floats:
        return self._features(np.array(self.quantiles))

    def describe(self) -> dict[str, Any]:
        """Return the column's summary in the table's own units.

        A longitude's "min" and "max" are its western and eastern ends, so the first is the greater
        if the rows lie across the meridian at which the table's degrees start again.
        """
        unit: dict[str, Any] = {"unit": self.parser.unit} if self.parser.unit else {}
        unit |= {"direction": self.direction} if self.direction else {}
        stored = {"mean": self.mean, "min": self.low, "max": self.high}
        return super().describe() | {k: self._as_given(v) for k, v in stored.items()} | unit

    def _as_given(self, value: float) -> float:
        """Return a longitude in the table's own range of degrees, and any other value as it is."""
        start = self.range_start
        if start is None or start <= value <= start + 360:
            return value
        return start + (value - start) % 360

    def _features(self, parsed: Floats) -> Floats:
        z = base.compressed((turned(parsed, self.cut) - self.center) / self.scale, self.fences)
        if self.scale != 1:
            z = np.minimum(np.maximum(z, -_LARGEST_FEATURE), _LARGEST_FEATURE)
        features = [z]
        if self.bend:
            origin, width, mean, sd = self.bend
            features.append((np.arcsinh((z - origin) / width) - mean) / sd)
        return np.column_stack(features) if features[1:] else z[:, None]


def turned(longitudes: Floats, cut: float | None) -> Floats:
    """Return the longitudes wrapped into [cut, cut + 360). With no cut, they stay as they are."""
    return longitudes if cut is None else longitudes - 360 * np.floor((longitudes - cut) / 360)


def fences(values: Floats) -> tuple[float, float]:
    """Return the winsorising limits. Repeated values count once, so a code like -999 is caught."""
    levels = np.unique(values)
    if len(levels) < 10:
        return -np.inf, np.inf
    trimmed = max(1, len(levels) // 20)
    inner = levels[trimmed:-trimmed]
    low, high = float(inner[:2].mean()), float(inner[-2:].mean())  # Neither is a row's value.
    return low - _WINSOR_SPANS * (high - low), high + _WINSOR_SPANS * (high - low)


def _center_and_scale(values: Floats, weight: Floats) -> tuple[float, float]:
    # A power of two, which divides exactly, keeps the squares of extreme units in range.
    size = float(np.ldexp(1.0, np.frexp(np.abs(values).max())[1] - 1))
    mean = np.average(values / size, weights=weight)
    variance = np.average((values / size - mean) ** 2, weights=weight)
    return float(mean) * size, float(np.sqrt(variance)) * size or size


def _skewness(values: Floats) -> float:
    z = (values - values.mean()) / values.std()
    return float(np.mean(z * z * z))  # NumPy's cube is many times slower.


def _input_warp(z: Floats) -> tuple[float, float, float, float] | None:
    """Return the mildest asinh transform that makes a skewed column about symmetric, if any."""
    if len(np.unique(z)) < 5 or abs(skewness := _skewness(z)) < _SKEWED:
        return None
    origin = float(np.quantile(base.blurred(z, z), 0.01 if skewness > 0 else 0.99))
    sample = np.sort(z)[:: 1 + len(z) // 5000]

    def cost(width: float) -> float:
        warped = np.arcsinh((sample - origin) / width)
        return (abs(_skewness(warped)) if np.ptp(warped) else 0.0) - 0.1 * float(np.log(width))

    width = min((2.0**power for power in range(-6, 2)), key=cost)
    warped = np.arcsinh((z - origin) / width)
    return origin, width, float(warped.mean()), float(warped.std())
