"""Likelihoods with symmetric noise: Gaussian, heteroscedastic and Student's t."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from dubito.common import checks
from dubito.common.array_api import rsqrt, xp
from dubito.common.arrays import Cells, Floats, PerRow, Scalar, Tensor
from dubito.common.special import LOG_ROOT_TWO_PI, Tails, beta_tails, between, stirling_error
from dubito.common.specs import saved
from dubito.model.likelihoods.base import ForNumbers, Outputs
from dubito.model.likelihoods.distribution import Numeric
from dubito.model.likelihoods.normal import Normal, Normals
from dubito.model.priors.scales import LogNormal, ScalePrior
from dubito.model.units import Units

_MOST_LOG_FACTOR = 15.0


@dataclass(frozen=True)
class Noisy(ForNumbers):
    """A likelihood whose first parameter is the noise level, in sds of the target."""

    noise: LogNormal = saved(LogNormal(0.37, 2.0))
    # Below this, float32 rounding in the network's output would dominate the log density.
    least_noise: float = saved(1e-4)

    def learned_variance(self, outputs: Outputs, units: Units, log_factor: Cells = 0.0) -> Cells:
        """Return the noise variance under the default prior, times exp(2 · log_factor).

        The factor cannot lift the sd above the target's range. Far from the data it would otherwise
        explode in a few draws, which would then dominate the predictive variance.
        """
        usual = self.noise.value(outputs.parameter(0))
        sd = xp.minimum(usual * xp.exp(log_factor), xp.maximum(usual, units.span))
        return units.spread**2 * (sd**2 + self.least_noise**2)


@dataclass(frozen=True)
class Varying(Noisy):
    """A heteroscedastic likelihood, whose log noise sd follows the first side output.

    Its second parameter is the gain that multiplies that output.
    """

    gain: LogNormal = saved(LogNormal(0.2, 0.4))

    def log_noise_factor(self, outputs: Outputs) -> Cells:
        """Return the log of each row's noise sd, relative to the typical one."""
        log_factor = self.gain.value(outputs.parameter(1)) * outputs.side
        return xp.clip(log_factor, -_MOST_LOG_FACTOR, _MOST_LOG_FACTOR)

    def constant_normal(self, outputs: Outputs, units: Units) -> Normal:
        """Return a homoscedastic normal, so that the warm start cannot mistake signal for noise."""
        variance = self.learned_variance(outputs, units) + units.rounding**2
        return measured([normal(outputs.values, variance, units)], outputs, units)[0]


def normal(location: Cells, variance: Cells, units: Units) -> Normal:
    """Return the normal with this location and variance, which are in standardised units."""
    return Normal(units.center + units.scale * location, rsqrt(variance) * (1 / units.scale))


def measured(parts: Sequence[Normal], outputs: Outputs, units: Units) -> Sequence[Normal]:
    """Return the normals adjusted for each row's exposure and known measurement error.

    An exposure multiplies the mean and the variance. The error's square adds to the variance.
    """
    if (exposure := outputs.fields.get("exposure")) is not None:
        moved = {id(p.location): units.zero + exposure * (p.location - units.zero) for p in parts}
        parts = [Normal(moved[id(p.location)], p.inverse_sd * rsqrt(exposure)) for p in parts]
    if (error := outputs.fields.get("error")) is not None:
        parts = [Normal(p.location, rsqrt(p.variance() + (error * units.unit) ** 2)) for p in parts]
    return parts


@dataclass(frozen=True)
class ConstantNoise(Noisy):
    """A likelihood with one noise scale σ for all rows, which is its first parameter if learned.

    A number as `scale` fixes σ, in the target's units. A prior object is the prior of σ in
    standardised units. By default σ is log-normal around 0.37 standard deviations of the target,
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
    """Homoscedastic normal noise: y ~ N(f(x), σ²), as in Kong and Kim's Theorem 2.

    Parameters
    ----------
    scale : float, scale prior or None, default=None
        A number fixes σ, in the target's units. A prior object is the prior of σ in standardised
        units. With None, σ is log-normal around 0.37 standard deviations of the target, with a
        log-scale sd of 2.

    Examples
    --------
    >>> from dubito import likelihoods
    >>> likelihoods.Gaussian(scale=0.5).text()
    'gaussian(scale=0.5)'
    """

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        noise = normal(outputs.values, self._variance(outputs, units), units)
        return measured([noise], outputs, units)[0]


@dataclass(frozen=True)
class Heteroscedastic(Varying):
    """Symmetric noise whose variance depends on the inputs.

    y - f(x) is a scale mixture of three normals. The core is N(0, v(x)), with v(x) = r² + σ² exp(2
    γ g(x)). Here g is a second output of the network, whose learned gain γ can shrink it to a
    constant, and r is the rounding error of a target on a coarse grid.

    A "shoulder", 2.5 times as wide as the core and with a learned weight, absorbs mildly heavy
    tails. A rare component N(0, 9 v(x) + τ²), with a weight of about 0.05%, keeps an outlier from
    distorting the fit and a new row from getting a vanishing density. It and r guard against the
    collapse of the noise level on duplicated rows and rounded targets.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.Heteroscedastic())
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
        """Return the variances of the core and of the rare wide component."""
        usual = self.learned_variance(outputs, units, self.log_noise_factor(outputs))
        usual += units.rounding**2
        floor = (units.spread * self.wide_sd.value(outputs.parameter(2))) ** 2
        return usual, self.wide_factor * usual + floor

    def _odds(self, outputs: Outputs) -> tuple[Cells, Cells]:
        """Return the odds of the shoulder and of the wide component against the core."""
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
    """Robust regression: y = f(x) + σ t, where t has Student's t distribution.

    The degrees of freedom are learned between 2.1 and 50.

    Parameters
    ----------
    scale : float, scale prior or None, default=None
        A fixed σ or its prior, as for `Gaussian`.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.StudentT())
    """

    df_range: tuple[float, float] = saved((2.1, 50.0))  # above 2, so that there is an sd
    df_logit: tuple[float, float] = saved((-0.5, 1.5))  # prior mean and sd on the logit scale

    @property
    def parameter_count(self) -> int:
        return super().parameter_count + 1

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        df = between(*self.df_range, self.df_logit[0] + self.df_logit[1] * outputs.parameter(-1))
        noise = normal(outputs.values, self._variance(outputs, units), units)
        (noise,) = measured([noise], outputs, units)
        return _StudentDistribution(noise.location, 1 / noise.inverse_sd, df)


@dataclass(frozen=True)
class _StudentDistribution(Numeric):
    """Student's t distribution with a location and a scale."""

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
        distance, cdf, df = y - self.location, self.cdf(y), self.df
        first = distance * cdf + (df * self.scale**2 + distance**2) / (df - 1) * self.density(y)
        return first, ((df - 3) * distance * first + (df * self.scale**2 + distance**2) * cdf) / (
            df - 2
        )

    def sample(self, rng: np.random.Generator) -> Cells:
        return self.location + self.scale * rng.standard_t(self.df, self.location.shape)
