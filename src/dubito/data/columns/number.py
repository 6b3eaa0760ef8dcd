"""Numbers: standardised, with wild values pulled in and a second view of a skewed column.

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

_FENCE = 4.0  # spans of the central 90% of the distinct values
_SKEWED = 1.25
_LARGEST_FEATURE = 1e6


@dataclass(frozen=True)
class Number(Column):
    kind = "number"

    center: float
    scale: float
    mean: float
    low: float
    high: float
    quantiles: tuple[float, ...]
    # In standardised units: where compression starts on each side, if training had wild values.
    fences: tuple[float, float] | None = None
    # The second feature, (asinh((z - origin) / width) - mean) / sd, as those four numbers.
    bend: tuple[float, float, float, float] | None = None
    offsets: tuple[tuple[float, ...], ...] | None = None  # values and effects, in format 1
    parser: Parser = field(default=NUMBERS, kw_only=True, repr=False)
    is_time: bool = False  # whether later rows are expected
    direction: int = 0  # 1 or -1, if the target is known to rise or fall with it
    cut: float | None = None  # for a longitude: values are turned to lie within 360° after it

    @classmethod
    def fit(
        cls, name: str, values: Floats, weight: Floats, standardize: bool, enrich: bool
    ) -> "Number":
        seen, weight = values[~np.isnan(values)], weight[~np.isnan(values)]
        low, high = fences(seen) if standardize else (-np.inf, np.inf)
        tame = (seen >= low) & (seen <= high)
        center, scale = _center_and_scale(seen[tame], weight[tame]) if standardize else (0.0, 1.0)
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
        if not tame.all():
            column = replace(column, fences=((low - center) / scale, (high - center) / scale))
        if enrich:
            column = replace(column, bend=_bend(column._features(seen)[:, 0]))
        return column

    def parse(self, values: pd.Series) -> Floats:
        numbers = turned(to_numbers(values, self.name, self.parser), self.cut)
        base.warn_if_far(self.name, numbers, self.low, self.high, self._margins, self.is_time)
        return numbers

    def parse_cells(self, cells: list[Any]) -> Floats:
        are_usual = all(type(own) in (int, float) and self.low <= own <= self.high for own in cells)
        if are_usual and not self.parser.missing:
            return np.array(cells, float)
        return super().parse_cells(cells)

    def encoded(self, parsed: Floats) -> Encoded:
        return Encoded(*super().encoded(parsed)[:3], parsed)

    @cached
    def _margins(self) -> Floats:
        """From 1 sd at a sharp end to 3 at a long tail, where new rows pass the old ones often."""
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
        unit: dict[str, Any] = {"unit": self.parser.unit} if self.parser.unit else {}
        unit |= {"direction": self.direction} if self.direction else {}
        return super().describe() | {"mean": self.mean, "min": self.low, "max": self.high} | unit

    def _features(self, parsed: Floats) -> Floats:
        z = base.compressed((turned(parsed, self.cut) - self.center) / self.scale, self.fences)
        if self.scale != 1:
            z = np.minimum(np.maximum(z, -_LARGEST_FEATURE), _LARGEST_FEATURE)
        features = [z]
        if self.bend:
            origin, width, mean, sd = self.bend
            features.append((np.arcsinh((z - origin) / width) - mean) / sd)
        if self.offsets:
            features.append(_look_up(parsed, *map(np.array, self.offsets)))
        return np.column_stack(features) if features[1:] else z[:, None]


def turned(longitudes: Floats, cut: float | None) -> Floats:
    """Return the same directions, from `cut` to 360° more. With no cut, the values stay."""
    return longitudes if cut is None else longitudes - 360 * np.floor((longitudes - cut) / 360)


def _look_up(numbers: Floats, values: Floats, effects: Floats) -> Floats:
    """A value not met in training gets 0. The match allows for a passage through float32."""
    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, numbers)
    value, effect = (np.take_along_axis(own, nearest, 0) for own in (values, effects))
    return np.where(abs(numbers - value) <= 2e-7 * abs(value), effect, 0.0)


def fences(values: Floats) -> tuple[float, float]:
    """Bounds beyond which a value is wild. Repeats count once, so a code like -999 is caught."""
    levels = np.unique(values)
    if len(levels) < 10:
        return -np.inf, np.inf
    trimmed = max(1, len(levels) // 20)
    inner = levels[trimmed:-trimmed]
    low, high = float(inner[:2].mean()), float(inner[-2:].mean())  # neither is a row's own value
    return low - _FENCE * (high - low), high + _FENCE * (high - low)


def _center_and_scale(values: Floats, weight: Floats) -> tuple[float, float]:
    # A power of two, which divides exactly, keeps the squares of extreme units in range.
    size = float(np.ldexp(1.0, np.frexp(np.abs(values).max())[1] - 1))
    mean = np.average(values / size, weights=weight)
    variance = np.average((values / size - mean) ** 2, weights=weight)
    return float(mean) * size, float(np.sqrt(variance)) * size or size


def _skewness(values: Floats) -> float:
    return float(np.mean(((values - values.mean()) / values.std()) ** 3))


def _bend(z: Floats) -> tuple[float, float, float, float] | None:
    """The mildest log-like transform that makes a skewed column about symmetric."""
    if len(np.unique(z)) < 5 or abs(skewness := _skewness(z)) < _SKEWED:
        return None
    origin = float(np.quantile(base.blurred(z, z), 0.01 if skewness > 0 else 0.99))
    sample = np.sort(z)[:: 1 + len(z) // 5000]

    def cost(width: float) -> float:
        bent = np.arcsinh((sample - origin) / width)
        return (abs(_skewness(bent)) if np.ptp(bent) else 0.0) - 0.1 * float(np.log(width))

    width = min((2.0**power for power in range(-6, 2)), key=cost)
    bent = np.arcsinh((z - origin) / width)
    return origin, width, float(bent.mean()), float(bent.std())
