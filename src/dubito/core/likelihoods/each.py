"""A likelihood of its own for each target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dubito.backends.arrays import xp
from dubito.backends.tails import Tails
from dubito.common.arrays import Floats, Tensor
from dubito.core.distributions.base import Numeric
from dubito.core.likelihoods.base import ForNumbers, Likelihood, Outputs, of_target
from dubito.core.shapes import Cells, PerRow, Scalar
from dubito.core.units import Units


@dataclass(frozen=True)
class Each(ForNumbers):
    """Every target has room for the most outputs and parameters that any needs; the rest idle."""

    family: tuple[ForNumbers, ...]

    @property
    def main_outputs(self) -> int:
        return max(own.main_outputs for own in self.family)

    @property
    def side_outputs(self) -> int:
        return max(own.side_outputs for own in self.family)

    @property
    def parameter_count(self) -> int:
        return max(own.parameter_count for own in self.family)

    def by_target(self, count: int) -> Sequence[Likelihood]:
        return self.family

    def log_prior(self, parameters: Tensor) -> Scalar:
        total = xp.zeros(())
        for own, row in zip(self.family, parameters[:, None], strict=True):
            count = own.parameter_count
            total += own.log_prior(row[:, :count]) + super().log_prior(row[:, count:])
        return total

    @property
    def has_normal_parameters(self) -> bool:
        return all(own.has_normal_parameters for own in self.family)

    def draw_parameters(self, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        drawn = super().draw_parameters(rng, shape)
        for index, own in enumerate(self.family):
            drawn[:, index, None, : own.parameter_count] = own.draw_parameters(rng, (shape[0], 1))
        return drawn

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        each = zip(self.family, y[:, None], weight[:, None], strict=True)
        return Units.joined([own.units(v, w, standardize) for own, v, w in each])

    def for_sampling(self, y: PerRow, units: Units) -> tuple[PerRow, Units]:
        each = (own.for_sampling(y[[k]], units.of_target(k)) for k, own in enumerate(self.family))
        values, parts = zip(*each, strict=True)
        return np.vstack(values), Units.joined(parts)

    def clip(self, values: Cells, bound: float, units: Units) -> Cells:
        count = len(self.family)
        each = (
            own.clip(values[..., k::count, :], bound, units.of_target(k))
            for k, own in enumerate(self.family)
        )
        return xp.stack(list(each), axis=-2).reshape(values.shape)

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        return _Joined(
            tuple(own.distribution(*given) for own, *given in self._split(outputs, units))
        )

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        each = self._split(outputs, units)
        return _Joined(tuple(own.warm_distribution(*given) for own, *given in each))

    def _split(self, outputs: Outputs, units: Units) -> list[tuple[Any, Outputs, Units]]:
        count = len(self.family)
        return [
            (
                own,
                outputs._replace(
                    values=outputs.values[..., k::count, :][..., : own.main_outputs, :],
                    side=outputs.side[..., k::count, :][..., : own.side_outputs, :],
                    parameters=outputs.parameters[..., k : k + 1, : own.parameter_count],
                    fields=of_target(outputs.fields, k),
                ),
                units.of_target(k),
            )
            for k, own in enumerate(self.family)
        ]


@dataclass(frozen=True)
class _Joined(Numeric):
    parts: tuple[Numeric, ...]

    def by_target(self) -> list[tuple[Numeric, slice]]:
        return [(part, slice(k, k + 1)) for k, part in enumerate(self.parts)]

    def _at(self, method: str, y: PerRow) -> list[Any]:
        shape = np.shape(y) or (1,)
        y = xp.broadcast_to(y, (*shape[:-2], len(self.parts), shape[-1]))
        return [getattr(part, method)(y[..., own, :]) for part, own in self.by_target()]

    def _each(self, function: Callable[[Numeric], Cells]) -> Cells:
        return _joined([function(part) for part in self.parts])

    def log_density(self, y: PerRow) -> Cells:
        return _joined(self._at("log_density", y))

    def cdf(self, y: PerRow) -> Cells:
        return _joined(self._at("cdf", y))

    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        before, at = map(_joined, zip(*self._at("cdf_limits", y), strict=True))
        return before, at

    def tails(self, y: PerRow) -> Tails:
        return Tails(*map(_joined, zip(*self._at("tails", y), strict=True)))

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        first, second = map(_joined, zip(*self._at("shortfall", y), strict=True))
        return first, second

    def mean(self) -> Cells:
        return self._each(lambda part: part.mean())

    def variance(self) -> Cells:
        return self._each(lambda part: part.variance())

    def sample(self, rng: np.random.Generator) -> Cells:
        return self._each(lambda part: part.sample(rng))


def _joined(parts: Sequence[Cells]) -> Cells:
    return xp.concatenate(xp.broadcast_arrays(*parts), axis=-2)
