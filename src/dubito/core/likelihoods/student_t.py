"""Heavy-tailed noise."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from dubito.backends.arrays import xp
from dubito.backends.special import LOG_ROOT_TWO_PI, between, stirling_error
from dubito.backends.tails import Tails, beta_tails
from dubito.common.specs import saved
from dubito.core.distributions.base import Numeric
from dubito.core.likelihoods.base import Outputs
from dubito.core.likelihoods.gaussian import ConstantNoise, measured, normal
from dubito.core.shapes import Cells, PerRow
from dubito.core.units import Units


@dataclass(frozen=True)
class StudentT(ConstantNoise):
    """y = f(x) + σ t, with t's degrees of freedom learned between 2.1 and 50.

    `scale` sets σ or its prior, as for `Gaussian`.
    """

    df_range: tuple[float, float] = saved((2.1, 50.0))  # above 2, so that there is an sd
    df_logit: tuple[float, float] = saved((-0.5, 1.5))  # the mean and sd of its place in that

    @property
    def parameter_count(self) -> int:
        return super().parameter_count + 1

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        df = between(*self.df_range, self.df_logit[0] + self.df_logit[1] * outputs.parameter(-1))
        like = normal(outputs.values, self._variance(outputs, units), units)
        (like,) = measured([like], outputs, units)
        return _Student(like.location, 1 / like.sharpness, df)


@dataclass(frozen=True)
class _Student(Numeric):
    location: Cells
    scale: Cells
    df: Cells

    def mean(self) -> Cells:
        return self.location

    def variance(self) -> Cells:
        return self.scale**2 * self.df / (self.df - 2)

    def log_density(self, y: PerRow) -> Cells:
        df = self.df
        peak = df / 2 * xp.log1p(1 / df) - 0.5 - LOG_ROOT_TWO_PI - xp.log(self.scale)
        peak += stirling_error((df + 1) / 2) - stirling_error(df / 2)
        return peak - (df + 1) / 2 * xp.log1p(((y - self.location) / self.scale) ** 2 / df)

    def cdf(self, y: PerRow) -> Cells:
        return stdtr(self.df, (y - self.location) / self.scale)

    def tails(self, y: PerRow) -> Tails:
        t = (y - self.location) / self.scale
        both = beta_tails(xp.log(self.df / (t**2 + 1e-20)), self.df / 2, 0.5).lower
        return Tails.of(both - np.log(2), t > 0)

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        gap, chance, df = y - self.location, self.cdf(y), self.df
        first = gap * chance + (df * self.scale**2 + gap**2) / (df - 1) * self.density(y)
        return first, ((df - 3) * gap * first + (df * self.scale**2 + gap**2) * chance) / (df - 2)

    def sample(self, rng: np.random.Generator) -> Cells:
        return self.location + self.scale * rng.standard_t(self.df, self.location.shape)
