"""Likelihoods for positive targets with multiplicative noise."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc

from dubito.common import special
from dubito.common.array_api import rsqrt, xp
from dubito.common.arrays import Cells, PerRow
from dubito.common.special import LOG_ROOT_TWO_PI, Tails, log_of_positive
from dubito.common.specs import saved
from dubito.model.likelihoods.base import ForPositives, Outputs
from dubito.model.likelihoods.distribution import Numeric, Positive
from dubito.model.likelihoods.gaussian import ConstantNoise, Noisy, Varying
from dubito.model.likelihoods.normal import Normal
from dubito.model.units import Units, grid_step

_MOST_LOG_NORMAL_SD = 10.0  # keeps the variance finite
_LEAST_SKEW = 1e-3  # in absolute value; the family is practically log-normal there
_MOST_SD = 6.0


@dataclass(frozen=True)
class Gamma(ForPositives, Noisy):
    """Gamma regression: y has the mean m = exp f(x) and the variance m²/k.

    The shape k is learned. An exposure multiplies the mean.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.Gamma())
    """

    parameter_count = 1

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        dispersion = units.scale**2 * self.learned_variance(outputs, units)
        log_mean = self.log_level(outputs, units)
        return _GammaDistribution(
            log_mean, 1 / (dispersion + self.relative_error_variance(outputs, units, log_mean))
        )


@dataclass(frozen=True)
class _GammaDistribution(Positive):
    """The gamma distribution, parameterised by its log mean and its shape."""

    log_mean: Cells
    shape: Cells

    def mean(self) -> Cells:
        return np.exp(self.log_mean)

    def variance(self) -> Cells:
        return self.mean() ** 2 / self.shape

    def log_density(self, y: PerRow) -> Cells:
        log_y = log_of_positive(y)
        log_ratio = log_y - self.log_mean
        peak = 0.5 * xp.log(self.shape) - LOG_ROOT_TWO_PI - special.stirling_error(self.shape)
        return xp.where(
            y > 0, peak - log_y - self.shape * log_ratio**2 * special.bowl(log_ratio), -np.inf
        )

    def tails(self, y: PerRow) -> Tails:
        return special.gamma_tails(log_of_positive(y) - self.log_mean, self.shape).within(y <= 0)

    def moment_fraction(self, y: PerRow | float, power: int) -> Cells:
        return gammainc(self.shape + power, self.shape * y / self.mean())

    def sample(self, rng: np.random.Generator) -> Cells:
        return rng.gamma(self.shape, self.mean() / self.shape)


@dataclass(frozen=True)
class LogNormal(ForPositives, ConstantNoise):
    """Log-normal noise: log y ~ N(f(x), σ²). `output_bound` caps the median.

    Parameters
    ----------
    scale : float, scale prior or None, default=None
        A fixed σ, which is the sd of log y, or its prior, as for `Gaussian`.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.LogNormal())
    """

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        variance = units.scale**2 * self._variance(outputs, units._replace(unit=1.0))
        level = self.log_level(outputs, units)
        variance = xp.minimum(variance, _MOST_LOG_NORMAL_SD**2)
        added = xp.log1p(self.relative_error_variance(outputs, units, level + variance))
        # The measurement error adds variance, and the shift keeps the mean of y unchanged.
        return Exponentiated(Normal(level - added / 2, rsqrt(variance + added)))


@dataclass(frozen=True)
class Exponentiated(Positive):
    """The distribution of exp Z, where Z follows the normal distribution `log`."""

    log: Normal

    def mean(self) -> Cells:
        return np.exp(self.log.mean() + self.log.variance() / 2)

    def variance(self) -> Cells:
        return np.expm1(self.log.variance()) * self.mean() ** 2

    def log_density(self, y: PerRow) -> Cells:
        inside = self.log.log_density(log_of_positive(y)) - log_of_positive(y)
        return xp.where(y > 0, inside, -np.inf)

    def tails(self, y: PerRow) -> Tails:
        return self.log.tails(log_of_positive(y)).within(y <= 0)

    def moment_fraction(self, y: PerRow | float, power: int) -> Cells:
        return (y > 0) * self.log.cdf(log_of_positive(y) - power * self.log.variance())

    def sample(self, rng: np.random.Generator) -> Cells:
        return np.exp(self.log.sample(rng))


@dataclass(frozen=True)
class GeneralizedGamma(ForPositives, Varying):
    """Skewed positive values, by the generalised gamma in Prentice's (1974) form.

    y has the mean exp f(x), and log y = μ(x) + σ(x) w. Here w is the log of a gamma variable with a
    learned skew q: 0 gives the log-normal, q = σ the gamma and 1 the Weibull, while below 0 the
    upper tail is a power law. σ depends on the inputs as in `Heteroscedastic`. The network gives
    the mean itself, so an uncertain σ cannot inflate it.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.GeneralizedGamma())
    """

    words = "a skewed positive value"
    side_outputs = noise_outputs = 1
    parameter_count = 3

    skew: tuple[float, float] = saved((0.3, 0.6))  # its prior's mean and sd
    heaviest: float = saved(0.4)  # the least σq is minus this: no tail is heavier than y^-2.5
    # The variance of y grows as exp σ², so one draw with a large σ would outweigh all others. The
    # inputs add at most this to σ², and beyond it the power law fades, as σ gives a long tail then.
    most_added: float = saved(2.0)

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        """Return the units of log y, with `rounding` in multiples of exp(center)."""
        units = super().units(y, weight, standardize)
        steps = [
            [grid_step(values[weights > 0])] for values, weights in zip(y, weight, strict=True)
        ]
        return units._replace(rounding=np.array(steps) / 12**0.5 / np.exp(units.center))

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        skew = self.skew[0] + self.skew[1] * outputs.parameter(2)
        return self._with_noise(outputs, units, self.log_noise_factor(outputs), skew)

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        # The log-normal's gradients are bounded in both tails, however poor the fit still is.
        return self._with_noise(outputs, units, 0.0, 0.0)

    def _with_noise(
        self, outputs: Outputs, units: Units, log_factor: Cells, skew: Cells
    ) -> "_GeneralizedGammaDistribution":
        """Return the distribution with this skew, and with σ multiplied by exp(log_factor)."""
        log_mean = self.log_level(outputs, units)
        usual, variance = (
            units.scale**2 * self.learned_variance(outputs, units, k) for k in (0.0, log_factor)
        )
        variance = xp.minimum(variance, usual + self.most_added)
        variance = variance + xp.log1p(
            self.relative_error_variance(outputs, units, log_mean + variance / 2)
        )
        rounding = (units.rounding * xp.exp(xp.minimum(units.center - log_mean, 20.0))) ** 2
        sd = xp.sqrt(xp.minimum(variance + rounding / (1 + 4 * rounding), _MOST_SD**2))
        skew = xp.maximum(skew, -self.heaviest / (sd * (1 + sd**2 / self.most_added)))
        return _GeneralizedGammaDistribution(
            log_mean, sd, xp.where(abs(skew) < _LEAST_SKEW, _LEAST_SKEW, skew)
        )


@dataclass(frozen=True)
class _GeneralizedGammaDistribution(Positive):
    """The generalised gamma distribution, parameterised by its log mean, σ and q."""

    log_mean: Cells
    sd: Cells
    skew: Cells

    def _log_moment(self, power: int) -> Cells:
        """Return log E exp(power · σ w)."""
        sd = power * self.sd
        t, shape = sd * self.skew, 1 / self.skew**2
        is_near = abs(t) < 0.02
        far = xp.where(is_near, 1, t)
        series = 1 / 2 - t * (1 / 6 - t * (1 / 12 - t * (1 / 20 - t / 30)))
        ratio = xp.where(is_near, series, ((1 + far) * xp.log1p(far) - far) / far**2)
        errors = special.stirling_error(shape * (1 + t)) - special.stirling_error(shape)
        return sd**2 * ratio - 0.5 * xp.log1p(t) + errors

    def _standardised(self, y: PerRow | float) -> Cells:
        """Return w = (log y - μ) / σ."""
        return (log_of_positive(y) - self.log_mean + self._log_moment(1)) / self.sd

    def mean(self) -> Cells:
        return np.exp(self.log_mean)

    def log_normal_variance(self) -> Cells:
        """Return the σ² of the log-normal that has the same mean and variance."""
        return self._log_moment(2) - 2 * self._log_moment(1)

    def variance(self) -> Cells:
        return self.mean() ** 2 * np.expm1(self.log_normal_variance())

    def log_density(self, y: PerRow) -> Cells:
        of_log = special.log_gamma_density(self._standardised(y), self.skew) - xp.log(self.sd)
        return xp.where(y > 0, of_log - log_of_positive(y), -np.inf)

    def tails(self, y: PerRow) -> Tails:
        return special.log_gamma_tails(self._standardised(y), self.skew).within(y <= 0)

    def moment_fraction(self, y: PerRow | float, power: int) -> Cells:
        shape = 1 / self.skew**2
        at = shape * np.exp(np.minimum(self.skew * self._standardised(y), 500))
        fraction = gammainc(shape + power * self.sd / self.skew, at)
        return (y > 0) * np.where(self.skew > 0, fraction, 1 - fraction)

    def sample(self, rng: np.random.Generator) -> Cells:
        shape = np.broadcast_to(1 / self.skew**2, self.log_mean.shape)
        # A gamma variable of small shape would underflow, so its logarithm is drawn.
        log = np.log(rng.gamma(shape + 1) / shape) - rng.exponential(1 / shape)
        return np.exp(self.log_mean - self._log_moment(1) + self.sd * log / self.skew)
