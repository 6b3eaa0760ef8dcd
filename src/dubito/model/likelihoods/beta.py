"""The beta likelihood, for proportions and other values strictly between two bounds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, expit, logit

from dubito.common import checks
from dubito.common.array_api import xp
from dubito.common.arrays import Cells, Floats, Mask, PerRow, PerTarget
from dubito.common.special import Tails, beta_tails, log_of_positive, logit_beta_density
from dubito.common.specs import saved
from dubito.model.likelihoods.base import Outputs
from dubito.model.likelihoods.distribution import Numeric, Support
from dubito.model.likelihoods.gaussian import Varying
from dubito.model.units import Units, grid_step

_LARGEST_LOGIT = 15.0


@dataclass(frozen=True)
class Beta(Varying):
    """Beta regression with a logit link, for values strictly between two bounds.

    (y - low) / (high - low) has a beta distribution with the mean m = logistic f(x) and the
    variance m (1 - m) / (1 + φ). The precision φ depends on the inputs.

    Parameters
    ----------
    low : float, default=0.0
        The lower bound.
    high : float, default=1.0
        The upper bound.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.Beta(low=0, high=100))
    """

    words = "a proportion"
    takes = frozenset({"censoring", "error"})
    side_outputs = noise_outputs = 1
    parameter_count = 2

    low: float = 0.0
    high: float = 1.0
    least_precision: float = saved(0.05)

    def __post_init__(self) -> None:
        checks.ends("Beta's", self.low, self.high, finite=True)

    @property
    def support(self) -> Support:
        return Support(float(self.low), float(self.high))

    def supports(self, y: Floats) -> Mask:
        return (self.low < y) & (y < self.high)

    @property
    def rule(self) -> str:
        return f"under {self.text()} it must lie strictly between {self.low:g} and {self.high:g}"

    def unit_targets(self, rows: int) -> Floats:
        return self.low + (self.high - self.low) * expit(super().unit_targets(rows))

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        """Return the units of the logit, with `rounding` as a fraction of the range."""
        proportion = (y - self.low) / (self.high - self.low)
        steps = [
            [grid_step(values[weights > 0])]
            for values, weights in zip(proportion, weight, strict=True)
        ]
        logits = np.clip(logit(proportion), -_LARGEST_LOGIT, _LARGEST_LOGIT)
        return Units.of(logits, weight, standardize)._replace(rounding=np.array(steps) / 12**0.5)

    def frame(self, units: Units) -> tuple[PerTarget, PerTarget, Units]:
        return 0 * units.center + self.low, 0 * units.center + self.high - self.low, units

    def clip(self, values: Cells, bound: float, units: Units) -> Cells:
        proportion = np.clip((np.array([-bound, bound]) - self.low) / (self.high - self.low), 0, 1)
        ends = np.clip(logit(proportion), -_LARGEST_LOGIT, _LARGEST_LOGIT)
        return xp.clip(values, *((end - units.center) / units.scale for end in ends))

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        return self._with_noise(outputs, units, self.log_noise_factor(outputs))

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        return self._with_noise(outputs, units, 0.0)

    def _with_noise(self, outputs: Outputs, units: Units, log_factor: Cells) -> Numeric:
        """Return the distribution whose noise on the logit scale is scaled by exp(log_factor)."""
        level = units.center + units.scale * outputs.values
        level = xp.clip(level, -_LARGEST_LOGIT, _LARGEST_LOGIT)
        mean, complement = 1 / (1 + xp.exp(-level)), 1 / (1 + xp.exp(level))
        # 1 / φ is about the logit's variance times m (1 - m), here taken at the typical m.
        typical = 1 / (2 + xp.exp(units.center) + xp.exp(-units.center))
        dispersion = units.scale**2 * self.learned_variance(outputs, units, log_factor) * typical
        from_measurement = units.rounding**2 / (mean * complement + units.rounding**2)
        if "error" in outputs.fields:
            error = (outputs.fields["error"] / (self.high - self.low)) ** 2
            room = xp.maximum(mean * complement - error * (1 + dispersion), error + 1e-30)
            from_measurement = from_measurement + error * (1 + dispersion) ** 2 / room
        precision = self.least_precision + 1 / (dispersion + from_measurement)
        return _BetaDistribution(
            precision * mean, precision * complement, *map(units.at, self.support[:2])
        )


@dataclass(frozen=True)
class _BetaDistribution(Numeric):
    """The beta distribution with the shapes a and b, stretched to (low, high)."""

    a: Cells
    b: Cells
    low: PerTarget
    high: PerTarget

    @property
    def support(self) -> Support:
        return Support(self.low, self.high)

    def _proportion(self, y: PerRow | float) -> PerRow:
        return np.clip((y - self.low) / (self.high - self.low), 0, 1)

    def mean(self) -> Cells:
        return self.low + (self.high - self.low) * self.a / (self.a + self.b)

    def variance(self) -> Cells:
        total = self.a + self.b
        return (self.high - self.low) ** 2 * self.a * self.b / total**2 / (total + 1)

    def log_density(self, y: PerRow) -> Cells:
        up, down = log_of_positive(y - self.low), log_of_positive(self.high - y)
        inside = logit_beta_density(up - down, self.a, self.b) + xp.log(self.high - self.low)
        return xp.where((self.low < y) & (y < self.high), inside - up - down, -np.inf)

    def tails(self, y: PerRow) -> Tails:
        at = log_of_positive(y - self.low) - log_of_positive(self.high - y)
        return beta_tails(at, self.a, self.b).within(y <= self.low, y >= self.high)

    def cdf(self, y: PerRow) -> Cells:
        return betainc(self.a, self.b, self._proportion(y))

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        distance, mean = y - self.low, self.mean() - self.low
        chance, first, second = (betainc(self.a + k, self.b, self._proportion(y)) for k in range(3))
        first, second = mean * first, (self.variance() + mean**2) * second
        return distance * chance - first, distance**2 * chance - 2 * distance * first + second

    def sample(self, rng: np.random.Generator) -> Cells:
        return self.low + (self.high - self.low) * rng.beta(self.a, self.b)
