"""Constant Gaussian noise: the model of Kong and Kim's Theorem 2."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dubito.backends.arrays import rsqrt, xp
from dubito.common import checks
from dubito.common.arrays import Floats, Tensor
from dubito.common.specs import saved
from dubito.core.distributions.base import Numeric
from dubito.core.distributions.normal import Normal
from dubito.core.likelihoods.base import ForNumbers, Outputs
from dubito.core.priors.scales import LogNormal, ScalePrior
from dubito.core.shapes import Cells, Scalar
from dubito.core.units import Units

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
        parts = [Normal(moved[id(p.location)], p.sharpness * rsqrt(exposure)) for p in parts]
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
