"""What "auto" adds to the likelihood that it chose, since a guess at a shape can be wrong."""

from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from dubito.backends.arrays import is_jax, xp
from dubito.common.arrays import Floats, Mask
from dubito.common.specs import saved
from dubito.core.distributions.base import Numeric, Support
from dubito.core.distributions.floored import Floored
from dubito.core.distributions.softened import Softened
from dubito.core.likelihoods.base import ForPositives, Likelihood, Outputs, in_words
from dubito.core.likelihoods.each import Each
from dubito.core.likelihoods.wrappers import Wrapper
from dubito.core.shapes import PerRow
from dubito.core.units import Units


@dataclass(frozen=True)
class Guessed(Wrapper):
    """No value from `low` to `high`, the range that the user stated, is impossible.

    The log density never falls below that of a rare Cauchy stray, with the target's own mean and
    sd. So a wild value cannot bend the fit, and a later value beyond a guessed end, or a fraction
    after whole numbers, gets a finite score. Strays have no part in moments, quantiles or samples.

    `soft` holds ends that were guessed where no rows pile up. Sampling does without them, and
    predictions keep to them as `Softened` says.
    """

    low: float | None = None
    high: float | None = None
    soft: tuple[float | None, float | None] = (None, None)
    stray: float = saved(1e-4)  # the chance of a value that owes nothing to the model
    wrong_guess: float = saved(0.03)  # the odds against a soft end, before a row's prediction

    @property
    def usual_range(self) -> tuple[float, float]:
        (low, high), own = self.soft, self.support
        return own.low if low is None else low, own.high if high is None else high

    @property
    def support(self) -> Support:
        return self.family.support

    @property
    def words(self) -> str:
        return self.family.words

    @property
    def takes(self) -> frozenset[str]:
        return self.family.takes

    @property
    def side_spares_mean(self) -> bool:
        return bool(self.family.side_spares_mean and self.soft == (None, None))

    def text(self) -> str:
        return self.family.text()

    @property
    def walls(self) -> tuple[float, float]:
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high

    @property
    def marks(self) -> tuple[float, ...]:
        return (*super().marks, *filter(np.isfinite, self.walls))

    def supports(self, y: Floats) -> Mask:
        return (self.walls[0] <= y) & (y <= self.walls[1])

    @property
    def rule(self) -> str:
        return f"its stated range runs{in_words(*self.walls)}"

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        units, plain = super().units(y, weight, standardize), Units.of(y, weight, True)
        units = units._replace(middle=plain.center, width=plain.scale)
        family = self.family
        while isinstance(family, Wrapper):
            family = family.family
        if not isinstance(family, ForPositives):
            return units
        largest = np.max(y, axis=1, keepdims=True, where=weight > 0, initial=np.finfo(float).tiny)
        return units._replace(ceiling=(np.log(largest) - units.center) / units.scale)

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        # Under the floor, a row that the fit has not yet reached would pull on nothing.
        return self.family.warm_distribution(outputs, units)

    def _wrap(self, inner: Numeric, outputs: Outputs, units: Units) -> Numeric:
        def floor(y: PerRow) -> PerRow:
            low, high = map(units.at, self.walls)
            width = xp.maximum(units.width, 1.0 * self.support.whole)
            is_mass = reduce(or_, (y == units.at(atom) for atom in self.support.atoms), False)
            stray = xp.log(self.stray / np.pi / xp.where(is_mass, 1, width))
            stray = stray - 2 * xp.log(xp.hypot(1, (y - units.middle) / width))
            return xp.where((low <= y) & (y <= high), stray, -np.inf)

        if self.soft != (None, None) and not is_jax(outputs.values):
            inner = Softened.of(inner, *self.soft, self.wrong_guess)
        return Floored(inner, floor)


def without_strays(likelihood: Likelihood) -> Likelihood:
    """The same, but that every row pulls on the fit, however far off it is."""
    if isinstance(likelihood, Each):
        return Each(tuple(map(without_strays, likelihood.family)))  # type: ignore[arg-type]
    return likelihood.family if isinstance(likelihood, Guessed) else likelihood
