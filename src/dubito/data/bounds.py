"""Exact and censored target values, each given as an interval that contains it."""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints, Mask
from dubito.io.cells.parser import name_rows

BELOW, EXACT, ABOVE, BETWEEN = -1.0, 0.0, 1.0, 2.0


class Bounds(NamedTuple):
    """The interval that holds each target value. Its two ends are equal for an exact value.

    The arrays are (targets, rows). An open end is infinite. Both ends of a missing value are NaN.
    """

    low: Floats
    high: Floats
    strict: Mask  # True where the only finite end is itself excluded, as in "< 5".
    times: bool = False  # True if the values are times to an event.

    @classmethod
    def exact(cls, values: Floats) -> "Bounds":
        return cls(values, values, np.zeros(values.shape, bool))

    @classmethod
    def signed(cls, values: Floats, signs: np.ndarray) -> "Bounds":
        """Return the bounds of values that may follow a sign such as "<" or ">="."""
        low = np.where(np.isin(signs, ["<", "<="]), -np.inf, values)
        high = np.where(np.isin(signs, [">", ">="]), np.inf, values)
        return cls(low, high, np.isin(signs, ["<", ">"]))

    def take(self, rows: Ints | Mask) -> "Bounds":
        return Bounds(self.low[:, rows], self.high[:, rows], self.strict[:, rows], self.times)

    @property
    def censored(self) -> Mask:
        return self.low < self.high

    @property
    def ends(self) -> tuple[Floats, Floats]:
        """Return closed intervals, in which a strict end is moved inwards by one float."""
        low = np.where(
            self.strict & (self.high == np.inf), np.nextafter(self.low, np.inf), self.low
        )
        below = self.strict & (self.low == -np.inf)
        return low, np.where(below, np.nextafter(self.high, -np.inf), self.high)

    @property
    def values(self) -> Floats:
        """Return a point in each interval: its middle, or one at or just inside its only end."""
        if not self.censored.any():
            return self.low
        low = np.where(self.low == -np.inf, self.high, self.low)
        middle = low + (np.where(self.high == np.inf, self.low, self.high) - low) / 2
        spread = np.nanstd(middle, axis=1, keepdims=True)
        sizes = (np.where(size > 0, size, np.inf) for size in (np.abs(middle), spread))
        step = 1e-3 * np.nan_to_num(np.minimum(*sizes), posinf=1)
        return middle + self.strict * np.where(self.high == np.inf, step, -step)

    @property
    def fields(self) -> dict[str, Floats]:
        """Return the censoring for a likelihood: Y ≤ limit, Y > limit or limit < Y ≤ top, as `side`
        says.
        """
        if not self.censored.any():
            return {}
        (low, high), values = self.ends, self.values
        values = np.where(np.isnan(values), np.nanmax(values, axis=1, keepdims=True), values)
        cases = [~self.censored, low == -np.inf, high == np.inf]
        side = np.select(cases, [EXACT, BELOW, ABOVE], BETWEEN)
        limit = np.select(cases[:2], [values, high], np.nextafter(low, -np.inf))
        top = {"top": np.where(side == BETWEEN, high, values)} if BETWEEN in side else {}
        return {"side": side, "limit": limit, **top}

    def texts(self, target: int, rows: Ints) -> list[str]:
        """Return one target's intervals in those rows as text, such as "≥ 5" or "2 to 3"."""

        def text(low: float, high: float, strict: bool) -> str:
            if high == np.inf or low == -np.inf:
                sign, end = ("≥>"[strict], low) if high == np.inf else ("≤<"[strict], high)
                return f"{sign} {end:.6g}"
            return f"{low:.6g}" + f" to {high:.6g}" * (low < high)

        return list(map(text, *(part[target, rows].tolist() for part in self[:3])))  # type: ignore[index]

    def up_to(self, names: tuple[str, ...], upper: Floats) -> "Bounds":
        """Return intervals from each value up to `upper`. A missing end is open."""
        low = np.where(np.isnan(self.low), -np.inf, self.low)
        high = np.where(self.censored, self.high, np.where(np.isnan(upper), np.inf, upper))
        refuse(names, low > high, low, "above its upper end. Swap or correct the two ends.")
        unknown = (low == -np.inf) & (high == np.inf)
        return self._replace(
            low=np.where(unknown, np.nan, low), high=np.where(unknown, np.nan, high)
        )

    def with_events(self, names: tuple[str, ...], happened: Mask) -> "Bounds":
        """Return the bounds as times to an event, right-censored where the event has not happened.

        An event at time 0 is left-censored at the smallest positive time on record.
        """
        stated = np.where(self.low == -np.inf, self.high, self.low)
        refuse(names, stated < 0, stated, "but a time cannot be negative. Correct those rows.")
        tick = np.min(stated, axis=1, keepdims=True, where=stated > 0, initial=np.inf)
        at_once, later = happened & (self.high == 0), ~happened & ~np.isnan(stated)
        low = np.where(at_once, -np.inf, np.where(later, stated, self.low))
        high = np.where(later, np.inf, np.where(at_once, np.nan_to_num(tick, posinf=1), self.high))
        return Bounds(low, high, self.strict | at_once | later, times=True)


class FollowUp(NamedTuple):
    """What a model keeps about the censoring of its training rows, for each target."""

    last: Floats  # The largest value on record if any row is right-censored, and else inf.
    exact: Floats  # The proportion of the rows that were not censored.

    @classmethod
    def of(cls, weight: Floats, side: Floats, limit: Floats) -> "FollowUp":
        last = np.max(limit, axis=1, where=weight > 0, initial=-np.inf)
        exact = np.average(side == EXACT, axis=1, weights=weight)
        return cls(np.where(np.any(side == ABOVE, axis=1), last, np.inf), exact)


def refuse(names: tuple[str, ...], wrong: Mask, values: Floats, fault: str) -> None:
    """Raise an error that names the first target with `wrong` rows, and says their `fault`."""
    for name, rows, target_values in zip(names, wrong, values, strict=True):
        if rows.any():
            raise ValueError(
                f"The target {name!r} is {name_rows(rows, None, target_values)}, {fault}"
            )
