"""Wrappers that change only how observations are scored: censoring, and a floor on the density."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dubito.common.array_api import xp
from dubito.common.arrays import Cells, PerRow
from dubito.common.caching import forwarded
from dubito.common.special import Tails, log_between
from dubito.data.bounds import BELOW, BETWEEN, EXACT
from dubito.model.likelihoods.distribution import Numeric

_LEAST_LOG_TAIL = -14.0


@dataclass(frozen=True)
class Delegating(Numeric):
    """A distribution that takes everything but its log density from `inner`."""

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
    """Return the distribution that scores rows with these fields, allowing for censoring."""
    if "side" not in fields:
        return distribution
    return Censored(distribution, fields["side"], fields["limit"], fields.get("top"))


@dataclass(frozen=True)
class Censored(Delegating):
    """A distribution that scores left-, right- and interval-censored observations.

    `side` gives each row's kind of censoring, `limit` its bound, and `top` an interval's upper
    bound. In a censored row y is ignored, and the score is the log probability of the known range.
    """

    side: PerRow
    limit: PerRow
    top: PerRow | None

    def log_density(self, y: PerRow) -> Cells:
        tails = self.inner.tails(self.limit)
        log_probability = xp.where(self.side == BELOW, tails.lower, tails.upper)
        if self.top is not None:
            between = log_between(tails, self.inner.tails(self.top))
            log_probability = xp.where(self.side == BETWEEN, between, log_probability)
        return xp.where(self.side == EXACT, self.inner.log_density(y), log_probability)

    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        """Return the bounds of each row's probability integral transform (PIT)."""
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
    """A distribution with `floor(y)` as its least log density, and with floored log tails."""

    floor: Callable[[PerRow], PerRow]

    def log_density(self, y: PerRow) -> Cells:
        return xp.maximum(self.inner.log_density(y), self.floor(y))

    def tails(self, y: PerRow) -> Tails:
        return Tails(*(xp.maximum(t, _LEAST_LOG_TAIL) for t in self.inner.tails(y)))
