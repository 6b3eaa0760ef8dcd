"""A positive target whose noise is in proportion to it."""

from dataclasses import dataclass

import numpy as np

from dubito.common.arrays import Floats, Mask, Tensor, namespace
from dubito.likelihoods.base import Outputs, Units
from dubito.likelihoods.families import Family, Normal
from dubito.likelihoods.gaussian import Gaussian

_LARGEST_LOG = 150.0  # keeps a wild extrapolation's variance finite


@dataclass(frozen=True)
class LogNormal(Gaussian):
    """log y ~ N(f(x), σ²). A fixed `scale` is that of log y; `output_bound` caps the median."""

    support = "positive"

    def supports(self, y: Floats) -> Mask:
        return y > 0

    def unit_targets(self, rows: int) -> Floats:
        return np.exp(super().unit_targets(rows))

    def units(self, y: Floats, weight: Floats, standardize: bool) -> Units:
        return super().units(np.log(y), weight, standardize)

    def encode(self, y: Floats, units: Units) -> Floats:
        return super().encode(np.log(y), units)

    def clip(self, values: Tensor, bound: float, units: Units) -> Tensor:
        return namespace(values).minimum(values, (np.log(bound) - units.center) / units.scale)

    def observations(self, outputs: Outputs, units: Units) -> Family:
        normal = super().observations(outputs, units)
        location = np.clip(normal.mean(), -_LARGEST_LOG, _LARGEST_LOG)
        return _LogNormal(location, np.minimum(normal.variance() ** 0.5, 10))


@dataclass(frozen=True)
class _LogNormal(Family):
    location: Floats
    sd: Floats

    least = 0.0

    def mean(self) -> Floats:
        return np.exp(self.location + self.sd**2 / 2)

    def variance(self) -> Floats:
        return np.expm1(self.sd**2) * self.mean() ** 2

    def cdf(self, y: Floats) -> Floats:
        return Normal(self.location, self.sd).cdf(_log(y))

    def log_density(self, y: Floats) -> Floats:
        inside = Normal(self.location, self.sd).log_density(_log(y)) - _log(y)
        return np.where(y > 0, inside, -np.inf)

    def sample(self, rng: np.random.Generator) -> Floats:
        return rng.lognormal(self.location, self.sd)


def _log(y: Floats) -> Floats:
    return np.log(np.maximum(y, 1e-300))
