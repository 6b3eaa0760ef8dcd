"""Rows whose value is known only to lie on one side of a limit, or between two."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dubito.backends.arrays import xp
from dubito.backends.tails import log_between
from dubito.core.distributions.base import Numeric
from dubito.core.distributions.passing import Passing
from dubito.core.shapes import Cells, PerRow
from dubito.core.table.bounds import BELOW, BETWEEN, EXACT


def observed(distribution: Any, fields: Mapping[str, PerRow]) -> Any:
    """The distribution, as it scores rows with these fields."""
    if "side" not in fields:
        return distribution
    return Censored(distribution, fields["side"], fields["limit"], fields.get("top"))


@dataclass(frozen=True)
class Censored(Passing):
    """In a censored row, y is ignored: the score is the chance of what is known."""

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
        return [
            (
                Censored(
                    part, self.side[k], self.limit[k], None if self.top is None else self.top[k]
                ),
                k,
            )
            for part, k in self.inner.by_target()
        ]
