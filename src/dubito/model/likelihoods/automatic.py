"""The wrappers that likelihood="auto" puts around the families that it selects."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from scipy.special import logsumexp

from dubito.common.array_api import is_jax, xp
from dubito.common.arrays import Cells, Floats, Mask, PerRow, Scalar, Tensor
from dubito.common.caching import forwarded
from dubito.common.special import Tails
from dubito.common.specs import saved
from dubito.data.inputs import LOG_WEIGHT
from dubito.model.likelihoods import base
from dubito.model.likelihoods.base import ForNumbers, ForPositives, Likelihood, Outputs
from dubito.model.likelihoods.censored import Floored
from dubito.model.likelihoods.clipped import SoftClipped
from dubito.model.likelihoods.distribution import Numeric
from dubito.model.likelihoods.wrappers import Wrapper
from dubito.model.units import Units


@dataclass(frozen=True)
class AutoFamily(Wrapper):
    """An automatically selected family, with safeguards in case the selection is wrong.

    Every value in the range that the user stated, `low` to `high`, stays possible. A new row's
    density never falls below that of a rare Cauchy outlier, whose location and scale are the
    target's mean and sd. So a value beyond an inferred bound, or a fraction after whole numbers,
    gets a finite score. That floor plays no part in sampling, in moments or in quantiles.

    `soft` holds inferred bounds that have no point mass. Sampling ignores them, and predictions
    respect them as `SoftClipped` describes.

    If `log_weights` are given, the noise variance is multiplied by c + (1 - c) / w, as for a mean
    of w values. The fraction c is an extra, last parameter, and w is the row's weight divided by
    the harmonic mean of the training weights. For a row without a weight, the draws cycle through
    the training weights.
    """

    low: float | None = None
    high: float | None = None
    soft: tuple[float | None, float | None] = (None, None)
    stray: float = saved(1e-4)  # the probability of the Cauchy outlier
    wrong_guess: float = saved(0.03)  # the prior odds that a soft bound is wrong
    log_weights: tuple[float, ...] = saved(())  # quantiles of the training rows' log weights

    support = forwarded("family.support")
    words = forwarded("family.words")
    takes = forwarded("family.takes")
    text = forwarded("family.text")

    @property
    def parameter_count(self) -> int:
        return self.family.parameter_count + bool(self.log_weights)

    def draw_parameters(self, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        return Likelihood.draw_parameters(self, rng, shape)

    def split_start(self) -> tuple[Floats, Floats]:
        sides, parameters = self.family.split_start()
        return sides, np.pad(parameters, (0, bool(self.log_weights)))

    @property
    def usual_range(self) -> tuple[float, float]:
        (low, high), support = self.soft, self.support
        return support.low if low is None else low, support.high if high is None else high

    @property
    def noise_outputs(self) -> int:
        return self.family.noise_outputs * (self.soft == (None, None))

    @property
    def stated_range(self) -> tuple[float, float]:
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high

    @property
    def marks(self) -> tuple[float, ...]:
        return (*super().marks, *filter(np.isfinite, self.stated_range))

    def supports(self, y: Floats) -> Mask:
        return (self.stated_range[0] <= y) & (y <= self.stated_range[1])

    @property
    def rule(self) -> str:
        return f"its stated range runs{base.in_words(*self.stated_range)}"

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

    def _inner(self, outputs: Outputs, units: Units) -> tuple[Outputs, Units]:
        if not self.log_weights:
            return outputs, units
        quantiles, log_weight = np.array(self.log_weights), outputs.fields.get(LOG_WEIGHT, np.nan)
        if not is_jax(outputs.values):
            cycled = np.resize(np.random.default_rng(0).permutation(quantiles), len(outputs.values))
            log_weight = np.where(np.isnan(log_weight), cycled[:, None, None], log_weight)
        fraction = 1 / (1 + xp.exp(-3 * outputs.parameter(-1)))
        factor = fraction + (1 - fraction) * xp.exp(
            -log_weight - logsumexp(-quantiles, b=1 / len(quantiles))
        )
        outputs = outputs._replace(parameters=outputs.parameters[..., :-1])
        return outputs, units._replace(spread=units.spread * xp.sqrt(factor))

    def _wrap(self, inner: Numeric, outputs: Outputs, units: Units) -> Numeric:
        if is_jax(outputs.values):
            return inner

        def floor(y: PerRow) -> PerRow:
            low, high = map(units.at, self.stated_range)
            width = np.maximum(units.width, 1.0 * self.support.whole)
            is_mass = reduce(or_, (y == units.at(atom) for atom in self.support.atoms), False)
            log_floor = np.log(self.stray / np.pi / np.where(is_mass, 1, width))
            log_floor = log_floor - 2 * np.log(np.hypot(1, (y - units.middle) / width))
            return np.where((low <= y) & (y <= high), log_floor, -np.inf)

        if self.soft != (None, None):
            inner = SoftClipped.of(inner, *self.soft, self.wrong_guess)
        return Floored(inner, floor)


@dataclass(frozen=True)
class Each(ForNumbers):
    """A separate likelihood for each target.

    Every target gets as many outputs and parameters as the largest family needs. The surplus is
    unused.
    """

    family: tuple[ForNumbers, ...]

    @property
    def main_outputs(self) -> int:
        return max(family.main_outputs for family in self.family)

    @property
    def side_outputs(self) -> int:
        return max(family.side_outputs for family in self.family)

    @property
    def parameter_count(self) -> int:
        return max(family.parameter_count for family in self.family)

    def by_target(self, count: int) -> Sequence[Likelihood]:
        return self.family

    def log_prior(self, parameters: Tensor) -> Scalar:
        total = xp.zeros(())
        for family, row in zip(self.family, parameters[:, None], strict=True):
            count = family.parameter_count
            total += family.log_prior(row[:, :count]) + super().log_prior(row[:, count:])
        return total

    @property
    def has_normal_parameters(self) -> bool:
        return all(family.has_normal_parameters for family in self.family)

    def draw_parameters(self, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        drawn = super().draw_parameters(rng, shape)
        for index, family in enumerate(self.family):
            drawn[:, index, None, : family.parameter_count] = family.draw_parameters(
                rng, (shape[0], 1)
            )
        return drawn

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        each = zip(self.family, y[:, None], weight[:, None], strict=True)
        return Units.joined([family.units(v, w, standardize) for family, v, w in each])

    def for_sampling(self, y: PerRow, units: Units) -> tuple[PerRow, Units]:
        each = (
            family.for_sampling(y[[k]], units.of_target(k)) for k, family in enumerate(self.family)
        )
        values, parts = zip(*each, strict=True)
        return np.vstack(values), Units.joined(parts)

    def clip(self, values: Cells, bound: float, units: Units) -> Cells:
        count = len(self.family)
        each = (
            family.clip(values[..., k::count, :], bound, units.of_target(k))
            for k, family in enumerate(self.family)
        )
        return xp.stack(list(each), axis=-2).reshape(values.shape)

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        each = self._split(outputs, units)
        return _JoinedDistribution(tuple(family.distribution(*given) for family, *given in each))

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        each = self._split(outputs, units)
        return _JoinedDistribution(
            tuple(family.warm_distribution(*given) for family, *given in each)
        )

    def _split(self, outputs: Outputs, units: Units) -> Iterator[tuple[Any, Outputs, Units]]:
        """Yield each target's family with the outputs and the units that belong to it."""
        count = len(self.family)
        for k, family in enumerate(self.family):
            part = outputs._replace(
                values=outputs.values[..., k::count, :][..., : family.main_outputs, :],
                side=outputs.side[..., k::count, :][..., : family.side_outputs, :],
                parameters=outputs.parameters[..., k : k + 1, : family.parameter_count],
                fields=base.of_target(outputs.fields, k),
            )
            yield family, part, units.of_target(k)


@dataclass(frozen=True)
class _JoinedDistribution(Numeric):
    """The distributions of several targets, joined along the target axis."""

    parts: tuple[Numeric, ...]

    def by_target(self) -> list[tuple[Numeric, slice]]:
        return [(part, slice(k, k + 1)) for k, part in enumerate(self.parts)]

    def _at(self, method: str, y: PerRow) -> list[Any]:
        """Call a method of each target's distribution on that target's values."""
        shape = np.shape(y) or (1,)
        y = xp.broadcast_to(y, (*shape[:-2], len(self.parts), shape[-1]))
        return [getattr(part, method)(y[..., target, :]) for part, target in self.by_target()]

    def _each(self, function: Callable[[Numeric], Cells]) -> Cells:
        return _concatenated([function(part) for part in self.parts])

    def log_density(self, y: PerRow) -> Cells:
        return _concatenated(self._at("log_density", y))

    def cdf(self, y: PerRow) -> Cells:
        return _concatenated(self._at("cdf", y))

    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        before, at = map(_concatenated, zip(*self._at("cdf_limits", y), strict=True))
        return before, at

    def tails(self, y: PerRow) -> Tails:
        return Tails(*map(_concatenated, zip(*self._at("tails", y), strict=True)))

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        first, second = map(_concatenated, zip(*self._at("shortfall", y), strict=True))
        return first, second

    def mean(self) -> Cells:
        return self._each(lambda part: part.mean())

    def variance(self) -> Cells:
        return self._each(lambda part: part.variance())

    def sample(self, rng: np.random.Generator) -> Cells:
        return self._each(lambda part: part.sample(rng))


def _concatenated(parts: Sequence[Cells]) -> Cells:
    return xp.concatenate(xp.broadcast_arrays(*parts), axis=-2)
