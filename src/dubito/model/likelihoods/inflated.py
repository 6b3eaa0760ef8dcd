"""A likelihood with extra point masses (hurdle or zero-inflated), and its distribution."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dubito.common.array_api import xp
from dubito.common.arrays import Cells, Floats, Mask, PerRow, PerTarget
from dubito.common.caching import forwarded
from dubito.common.special import Tails, mixed_tails
from dubito.common.specs import saved
from dubito.model.likelihoods.base import Outputs
from dubito.model.likelihoods.distribution import Numeric, Support
from dubito.model.likelihoods.positive import GeneralizedGamma
from dubito.model.likelihoods.wrappers import Wrapper, describe_point_masses
from dubito.model.units import Units

_LARGEST_LOGIT = 25.0


@dataclass(frozen=True)
class Inflated(Wrapper):
    """A likelihood with extra point masses, whose probabilities depend on the inputs.

    Around a continuous family this is a hurdle model, and around counts it is zero inflation. Each
    point has one more network output, from which a multinomial logit gives the probabilities.

    Parameters
    ----------
    family : likelihood or str, default=GeneralizedGamma()
        The likelihood of the other values.
    at : float, sequence of float or str, default=(0.0,)
        The positions of the point masses. As text, they are written as in "0/100".

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.Inflated("poisson", at=0))
    """

    family: Any = GeneralizedGamma()
    at: Any = (0.0,)
    usual_logit: float = saved(-1.0)
    logit_gain: float = saved(2.0)

    noise_outputs = forwarded("family.noise_outputs")

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.at.split("/") if isinstance(self.at, str) else np.ravel(self.at)
        try:
            points = tuple(sorted({float(point) for point in given}))
        except (TypeError, ValueError):
            points = ()
        if not points or not np.isfinite(points).all():
            raise ValueError(f"Inflated's at must be one or more numbers, not {self.at!r}.")
        object.__setattr__(self, "at", points)

    @property
    def main_outputs(self) -> int:
        return self.family.main_outputs + len(self.at)

    @property
    def rises(self) -> tuple[int, ...]:
        low, high, *_ = self.support
        return (*super().rises, *(int(point == high) - int(point == low) for point in self.at))

    @property
    def support(self) -> Support:
        low, high, whole, atoms = self.family.support
        atoms = tuple(sorted({*atoms, *self.at}))
        return Support(min(low, *self.at), max(high, *self.at), whole, atoms)

    @property
    def takes(self) -> frozenset[str]:
        return self.family.takes if self.at == (0.0,) else super().takes

    def supports(self, y: Floats) -> Mask:
        return self.family.supports(y) | np.isin(y, self.at)

    @property
    def words(self) -> str:
        return self.family.words + describe_point_masses(
            set(self.at) - set(self.family.support.atoms)
        )

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        of_family = self.family.support.whole | ~np.isin(y, self.at)
        return super().units(y, weight * of_family, standardize)

    def clip(self, values: Cells, bound: float, units: Units) -> Cells:
        count = len(units.center) * self.family.main_outputs
        inner, logits = xp.split(values, [count], axis=-2)
        return xp.concatenate([self.family.clip(inner, bound, units), logits], axis=-2)

    def _inner(self, outputs: Outputs, units: Units) -> tuple[Outputs, Units]:
        count = outputs.values.shape[-2] // self.main_outputs * self.family.main_outputs
        return outputs._replace(values=outputs.values[..., :count, :]), units

    def _wrap(self, inner: Numeric, outputs: Outputs, units: Units) -> Numeric:
        support = self.family.support
        logits = [
            xp.clip(self.usual_logit + self.logit_gain * values, -_LARGEST_LOGIT, _LARGEST_LOGIT)
            for values in xp.split(outputs.values, self.main_outputs, axis=-2)[-len(self.at) :]
        ]
        log_rest = -xp.log1p(sum(map(xp.exp, logits)))
        points = tuple(
            (units.at(point), logit + log_rest, support.whole or point in support.atoms)
            for point, logit in zip(self.at, logits, strict=True)
        )
        return InflatedDistribution(inner, log_rest, points)


@dataclass(frozen=True)
class InflatedDistribution(Numeric):
    """A mixture of point masses and `inner`, whose log probability is `log_rest`.

    Each point is its position, its log probability, and whether `inner` has a mass there too.
    """

    inner: Numeric
    log_rest: Cells
    points: tuple[tuple[PerTarget, Cells, bool], ...]

    @property
    def support(self) -> Support:
        inner, points = self.inner.support, [point for point, _, _ in self.points]
        low, high = min(inner.low, *points), np.maximum(inner.high, max(points))
        return Support(low, high, inner.whole, tuple({*inner.atoms, *points}))

    def log_density(self, y: PerRow) -> Cells:
        log_density = rest = self.log_rest + self.inner.log_density(y)
        for point, log_weight, shared in self.points:
            if shared:
                log_weight = xp.logaddexp(log_weight, xp.where(y == point, rest, 0))
            log_density = xp.where(y == point, log_weight, log_density)
        return log_density

    def tails(self, y: PerRow) -> Tails:
        zero = Tails(0 * self.log_rest, 0 * self.log_rest)
        parts = [
            (xp.exp(log_weight), zero.within(y < at, y >= at)) for at, log_weight, _ in self.points
        ]
        return mixed_tails([(xp.exp(self.log_rest), self.inner.tails(y)), *parts])

    def _mixed(self, of_inner: Cells, of_point: Callable[[float], Cells]) -> Cells:
        """Return the mixture's expectation of a quantity, given that of each component."""
        of_points = sum(
            np.exp(log_weight) * of_point(point) for point, log_weight, _ in self.points
        )
        return np.exp(self.log_rest) * of_inner + of_points

    def mean(self) -> Cells:
        return self._mixed(self.inner.mean(), lambda point: point)

    def variance(self) -> Cells:
        mean = self.mean()
        of_inner = self.inner.variance() + (self.inner.mean() - mean) ** 2
        return self._mixed(of_inner, lambda point: (point - mean) ** 2)

    def cdf(self, y: PerRow) -> Cells:
        return self._mixed(self.inner.cdf(y), lambda point: y >= point)

    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        before, at = self.inner.cdf_limits(y)
        return self._mixed(before, lambda p: y > p), self._mixed(at, lambda p: y >= p)

    def masses(self, first: PerRow) -> Iterator[Cells]:
        rest = np.exp(self.log_rest)
        weights = [(point, np.exp(log_weight)) for point, log_weight, _ in self.points]
        for step, mass in enumerate(self.inner.masses(first)):
            yield rest * mass + sum(weight * (first + step == point) for point, weight in weights)

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        first, second = self.inner.shortfall(y)
        return (
            self._mixed(first, lambda point: np.maximum(y - point, 0)),
            self._mixed(second, lambda point: np.maximum(y - point, 0) ** 2),
        )

    def sample(self, rng: np.random.Generator) -> Cells:
        drawn = self.inner.sample(rng)
        uniform = rng.random(drawn.shape)
        for point, log_weight, _ in self.points:
            drawn = np.where((uniform >= 0) & (uniform < np.exp(log_weight)), point, drawn)
            uniform = uniform - np.exp(log_weight)
        return drawn
