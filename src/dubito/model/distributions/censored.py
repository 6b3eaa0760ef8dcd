"""Distributions that change how observations are scored, and nothing else."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dubito.common.array_api import xp
from dubito.common.arrays import Cells, PerRow
from dubito.common.caching import forwarded
from dubito.common.special import Tails, log_between
from dubito.data.bounds import BELOW, BETWEEN, EXACT
from dubito.model.distributions.base import Numeric

_LEAST_LOG_TAIL = -14.0


@dataclass(frozen=True)
class Delegating(Numeric):
    """It takes all from the inner one but the log density."""

    inner: Numeric

    support = forwarded("inner.support")
    density = forwarded("inner.density")
    mean = forwarded("inner.mean")
    variance = forwarded("inner.variance")
    cdf = forwarded("inner.cdf")
    cdf_limits = forwarded("inner.cdf_limits")
    tails = forwarded("inner.tails")
    masses = forwarded("inner.masses")
    shortfall = forwarded("inner.shortfall")
    sample = forwarded("inner.sample")


def observed(distribution: Any, fields: Mapping[str, PerRow]) -> Any:
    """The distribution, as it scores rows with these fields."""
    if "side" not in fields:
        return distribution
    return Censored(distribution, fields["side"], fields["limit"], fields.get("top"))


@dataclass(frozen=True)
class Censored(Delegating):
    """Rows whose value is known only to lie on one side of a limit, or between two.

    In a censored row, y is ignored: the score is the chance of what is known.
    """

    side: PerRow
    limit: PerRow
    top: PerRow | None

    def log_density(self, y: PerRow) -> Cells:
        tails = self.inner.tails(self.limit)
        found = xp.where(self.side == BELOW, tails.lower, tails.upper)
        if self.top is not None:
            between = log_between(tails, self.inner.tails(self.top))
            found = xp.where(self.side == BETWEEN, between, found)
        return xp.where(self.side == EXACT, self.inner.log_density(y), found)

    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        """Those between which the row's PIT lies."""
        (before, at), limit = self.inner.cdf_limits(y), self.inner.cdf(self.limit)
        top = 1 if self.top is None else np.where(self.side == BETWEEN, self.inner.cdf(self.top), 1)
        cases = [self.side == EXACT, self.side == BELOW]
        return np.select(cases, [before, 0], limit), np.select(cases, [at, limit], top)

    def by_target(self) -> list[tuple[Numeric, slice]]:
        def censored(part: Numeric, k: slice) -> Numeric:
            top = None if self.top is None else self.top[k]
            return Censored(part, self.side[k], self.limit[k], top)

        return [(censored(part, k), k) for part, k in self.inner.by_target()]


@dataclass(frozen=True)
class Floored(Delegating):
    """Its log density is never below `floor(y)`, and its tails have a floor too."""

    floor: Callable[[PerRow], PerRow]

    def log_density(self, y: PerRow) -> Cells:
        own = self.inner.log_density(y)
        return xp.maximum(own, self.floor(y))

    def tails(self, y: PerRow) -> Tails:
        return Tails(*(xp.maximum(t, _LEAST_LOG_TAIL) for t in self.inner.tails(y)))
