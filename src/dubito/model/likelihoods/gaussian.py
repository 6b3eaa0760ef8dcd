"""Symmetric noise: constant and Gaussian (Kong and Kim's Theorem 2), varying, or heavy-tailed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from dubito.common import checks
from dubito.common.array_api import rsqrt, xp
from dubito.common.arrays import Cells, Floats, PerRow, Scalar, Tensor
from dubito.common.special import LOG_ROOT_TWO_PI, Tails, beta_tails, between, stirling_error
from dubito.common.specs import saved
from dubito.model.distributions.base import Numeric
from dubito.model.distributions.normal import Normal, Normals
from dubito.model.likelihoods.base import ForNumbers, Outputs
from dubito.model.priors.scales import LogNormal, ScalePrior
from dubito.model.units import Units

_MOST_LOG_FACTOR = 15.0


@dataclass(frozen=True)
class Noisy(ForNumbers):
    """Its first parameter sets the noise, in standard deviations of the target."""

    noise: LogNormal = saved(LogNormal(0.37, 2.0))
    # Below this, float32 rounding in the network's output would dominate the log density.
    least_noise: float = saved(1e-4)

    def learned_variance(self, outputs: Outputs, units: Units, log_factor: Cells = 0.0) -> Cells:
        """The noise variance under the default prior, times exp(2 · log_factor).

        The factor cannot lift the sd above the target's range. Where no rows hold it, it runs away
        in a few draws, which would then make up all of a prediction's variance.
        """
        usual = self.noise.value(outputs.parameter(0))
        sd = xp.minimum(usual * xp.exp(log_factor), xp.maximum(usual, units.span))
        return units.spread**2 * (sd**2 + self.least_noise**2)


@dataclass(frozen=True)
class Varying(Noisy):
    """Its noise follows the first side output, by a gain that is its second parameter."""

    gain: LogNormal = saved(LogNormal(0.2, 0.4))

    def log_noise_factor(self, outputs: Outputs) -> Cells:
        log_factor = self.gain.value(outputs.parameter(1)) * outputs.side
        return xp.clip(log_factor, -_MOST_LOG_FACTOR, _MOST_LOG_FACTOR)

    def constant_normal(self, outputs: Outputs, units: Units) -> Normal:
        """For the warm start. Under varying noise it could settle on explaining signal as noise."""
        variance = self.learned_variance(outputs, units) + units.rounding**2
        return measured([normal(outputs.values, variance, units)], outputs, units)[0]


def normal(location: Cells, variance: Cells, units: Units) -> Normal:
    """From a location and a variance in the network's units."""
    return Normal(units.center + units.scale * location, rsqrt(variance) * (1 / units.scale))


def measured(parts: Sequence[Normal], outputs: Outputs, units: Units) -> Sequence[Normal]:
    """Exposure multiplies the mean and the variance, and a known error adds to the variance."""
    if (exposure := outputs.fields.get("exposure")) is not None:
        moved = {id(p.location): units.zero + exposure * (p.location - units.zero) for p in parts}
        parts = [Normal(moved[id(p.location)], p.inverse_sd * rsqrt(exposure)) for p in parts]
    if (error := outputs.fields.get("error")) is not None:
        parts = [Normal(p.location, rsqrt(p.variance() + (error * units.unit) ** 2)) for p in parts]
    return parts


@dataclass(frozen=True)
class ConstantNoise(Noisy):
    """Noise of one scale σ for all rows. If it is learned, it is the first parameter.

    A number as `scale` fixes σ, in the target's units. A prior object is the prior of σ in the
    network's units. By default σ is log-normal around 0.37 standard deviations of the target,
    with a log-scale sd of 2.
    """

    takes = frozenset({"censoring", "error", "exposure"})

    scale: float | ScalePrior | None = None

    def __post_init__(self) -> None:
        if not (self.scale is None or isinstance(self.scale, ScalePrior)):
            checks.positive("The noise scale", self.scale)

    @property
    def parameter_count(self) -> int:
        return int(self.scale is None or isinstance(self.scale, ScalePrior))

    def log_prior(self, parameters: Tensor) -> Scalar:
        if not isinstance(self.scale, ScalePrior):
            return super().log_prior(parameters)
        return xp.sum(self.scale.log_prob(parameters[:, 0])) + super().log_prior(parameters[:, 1:])

    @property
    def has_normal_parameters(self) -> bool:
        return not isinstance(self.scale, ScalePrior)

    def draw_parameters(self, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        parameters = super().draw_parameters(rng, shape)
        if isinstance(self.scale, ScalePrior):
            parameters[..., 0] = self.scale.draw(rng, shape)
        return parameters

    def _variance(self, outputs: Outputs, units: Units) -> Cells:
        if self.scale is None:
            return self.learned_variance(outputs, units)
        if isinstance(self.scale, ScalePrior):
            return self.scale.value(outputs.parameter(0)) ** 2
        return (self.scale * units.unit / units.scale) ** 2


@dataclass(frozen=True)
class Gaussian(ConstantNoise):
    """y ~ N(f(x), σ²). `scale` is a fixed σ in the target's units, or a prior on σ."""

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        own = normal(outputs.values, self._variance(outputs, units), units)
        return measured([own], outputs, units)[0]


@dataclass(frozen=True)
class Heteroscedastic(Varying):
    """y - f(x) is N(0, v(x)), with v(x) = r² + σ² exp(2 γ g(x)), but for two wider components.

    g is a second output of the network, and its learned gain γ can shrink it to a constant.
    A free noise level collapses on repeated rows and rounded targets, so it has two guards. r is
    the rounding error of a target on a coarse grid. A rare component N(0, 9 v(x) + τ²), of about
    0.05%, keeps an outlier from bending the fit, and any new row from a vanishing density. The
    shoulder, 2.5 times as wide as the core and of a learned share, takes up mildly heavy tails.
    """

    words = "a number with symmetric noise"
    takes = frozenset({"censoring", "error", "exposure"})
    side_outputs = noise_outputs = 1
    parameter_count = 5

    shoulder: float = saved(2.5)
    shoulder_odds: LogNormal = saved(LogNormal(0.05, 1.2))
    wide_factor: float = saved(9.0)
    wide_sd: LogNormal = saved(LogNormal(0.47, 0.5))
    wide_odds: LogNormal = saved(LogNormal(0.0005, 1.0))

    def _variances(self, outputs: Outputs, units: Units) -> tuple[Cells, Cells]:
        """The usual and the wide one."""
        usual = self.learned_variance(outputs, units, self.log_noise_factor(outputs))
        usual += units.rounding**2
        floor = (units.spread * self.wide_sd.value(outputs.parameter(2))) ** 2
        return usual, self.wide_factor * usual + floor

    def _odds(self, outputs: Outputs) -> tuple[Cells, Cells]:
        """Of the shoulder and of the wide component, against the core."""
        of_shoulder = self.shoulder_odds.value(outputs.parameter(4))
        return of_shoulder, self.wide_odds.value(outputs.parameter(3))

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        core, wide = (normal(outputs.values, v, units) for v in self._variances(outputs, units))
        shoulder = Normal(core.location, core.inverse_sd / self.shoulder)
        parts = core, shoulder, Normal(core.location, wide.inverse_sd)
        return Normals.by_odds((1.0, *self._odds(outputs)), measured(parts, outputs, units))

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        return self.constant_normal(outputs, units)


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
        return _Student(like.location, 1 / like.inverse_sd, df)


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
