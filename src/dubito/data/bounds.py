"""What is known of each target cell: its value, or ends that it lies between."""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints, Mask
from dubito.io.cells.parser import name_rows

BELOW, EXACT, ABOVE, BETWEEN = -1.0, 0.0, 1.0, 2.0


class Bounds(NamedTuple):
    """Arrays are (targets, rows). An open end is infinite, and both ends of a gap are NaN."""

    low: Floats
    high: Floats
    strict: Mask  # where the one finite end is ruled out itself
    times: bool = False  # whether they are times to an event

    @classmethod
    def exact(cls, values: Floats) -> "Bounds":
        return cls(values, values, np.zeros(values.shape, bool))

    @classmethod
    def signed(cls, values: Floats, signs: np.ndarray) -> "Bounds":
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
        """Closed: a strict one is moved inwards by the least amount."""
        low = np.where(
            self.strict & (self.high == np.inf), np.nextafter(self.low, np.inf), self.low
        )
        below = self.strict & (self.low == -np.inf)
        return low, np.where(below, np.nextafter(self.high, -np.inf), self.high)

    @property
    def values(self) -> Floats:
        """A censored cell has the middle of its ends, or a value just inside its only one."""
        if not self.censored.any():
            return self.low
        low = np.where(self.low == -np.inf, self.high, self.low)
        middle = low + (np.where(self.high == np.inf, self.low, self.high) - low) / 2
        spread = np.nanstd(middle, axis=1, keepdims=True)
        sizes = (np.where(own > 0, own, np.inf) for own in (np.abs(middle), spread))
        step = 1e-3 * np.nan_to_num(np.minimum(*sizes), posinf=1)
        return middle + self.strict * np.where(self.high == np.inf, step, -step)

    @property
    def fields(self) -> dict[str, Floats]:
        """For a likelihood: Y ≤ limit, Y > limit or limit < Y ≤ top, as `side` says."""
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
        def text(low: float, high: float, strict: bool) -> str:
            if high == np.inf or low == -np.inf:
                sign, end = ("≥>"[strict], low) if high == np.inf else ("≤<"[strict], high)
                return f"{sign} {end:.6g}"
            return f"{low:.6g}" + f" to {high:.6g}" * (low < high)

        return list(map(text, *(part[target, rows].tolist() for part in self[:3])))  # type: ignore[index]

    def up_to(self, names: tuple[str, ...], upper: Floats) -> "Bounds":
        """With `upper` as the other end of each value. A missing end is open."""
        low = np.where(np.isnan(self.low), -np.inf, self.low)
        high = np.where(self.censored, self.high, np.where(np.isnan(upper), np.inf, upper))
        refuse(names, low > high, low, "above its upper end. Swap or correct the two ends.")
        unknown = (low == -np.inf) & (high == np.inf)
        return self._replace(
            low=np.where(unknown, np.nan, low), high=np.where(unknown, np.nan, high)
        )

    def with_events(self, names: tuple[str, ...], happened: Mask) -> "Bounds":
        """As times. One whose event has not happened is later, and 0 is before the first tick."""
        stated = np.where(self.low == -np.inf, self.high, self.low)
        refuse(names, stated < 0, stated, "but a time cannot be negative. Correct those rows.")
        tick = np.min(stated, axis=1, keepdims=True, where=stated > 0, initial=np.inf)
        at_once, later = happened & (self.high == 0), ~happened & ~np.isnan(stated)
        low = np.where(at_once, -np.inf, np.where(later, stated, self.low))
        high = np.where(later, np.inf, np.where(at_once, np.nan_to_num(tick, posinf=1), self.high))
        return Bounds(low, high, self.strict | at_once | later, times=True)


class FollowUp(NamedTuple):
    """What a model remembers of its censored training rows, for each target."""

    last: Floats  # the largest value on record, if any is known only to lie above one; else inf
    exact: Floats  # the share of the rows that were not censored

    @classmethod
    def of(cls, weight: Floats, side: Floats, limit: Floats) -> "FollowUp":
        last = np.max(limit, axis=1, where=weight > 0, initial=-np.inf)
        exact = np.average(side == EXACT, axis=1, weights=weight)
        return cls(np.where(np.any(side == ABOVE, axis=1), last, np.inf), exact)


def refuse(names: tuple[str, ...], wrong: Mask, values: Floats, fault: str) -> None:
    for name, rows, own in zip(names, wrong, values, strict=True):
        if rows.any():
            raise ValueError(f"The target {name!r} is {name_rows(rows, None, own)}, {fault}")
