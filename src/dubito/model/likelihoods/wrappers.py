"""The base class of likelihoods that modify another one."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from dubito.common.arrays import Floats, PerRow
from dubito.common.caching import forwarded
from dubito.model.likelihoods.base import ForNumbers, Outputs
from dubito.model.likelihoods.distribution import Numeric
from dubito.model.units import Units


@dataclass(frozen=True)
class Wrapper(ForNumbers):
    """A likelihood that modifies `family`, which is a regression likelihood or its name.

    A subclass implements `_wrap`. Everything that it does not override is the family's.
    """

    family: Any

    main_outputs = forwarded("family.main_outputs")
    side_outputs = forwarded("family.side_outputs")
    parameter_count = forwarded("family.parameter_count")
    rises = forwarded("family.rises")
    needs_trials = forwarded("family.needs_trials")
    has_normal_parameters = forwarded("family.has_normal_parameters")
    log_prior = forwarded("family.log_prior")
    draw_parameters = forwarded("family.draw_parameters")
    warm_parameters = forwarded("family.warm_parameters")
    split_start = forwarded("family.split_start")
    frame = forwarded("family.frame")
    clip = forwarded("family.clip")

    def __post_init__(self) -> None:
        if not isinstance(self.family, str | ForNumbers):
            raise ValueError(f"The family must be a likelihood for numbers, not {self.family!r}.")

    @abstractmethod
    def _wrap(self, inner: Numeric, outputs: Outputs, units: Units) -> Numeric:
        """Return the modified distribution, given the family's."""

    def _inner(self, outputs: Outputs, units: Units) -> tuple[Outputs, Units]:
        """Return the outputs and the units that are passed on to the family."""
        return outputs, units

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        inner = self.family.distribution(*self._inner(outputs, units))
        return self._wrap(inner, outputs, units)

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        inner = self.family.warm_distribution(*self._inner(outputs, units))
        return self._wrap(inner, outputs, units)

    @property
    def takes(self) -> frozenset[str]:
        """Moving mass to a point other than 0 would break proportionality to the exposure."""
        return self.family.takes - {"exposure", "trials"}

    @property
    def marks(self) -> tuple[float, ...]:
        low, high, _, atoms = self.family.support
        return (*self.family.marks, *atoms, *filter(np.isfinite, (low, high)))

    def unit_targets(self, rows: int) -> Floats:
        return np.clip(self.family.unit_targets(rows), *self.support[:2])

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        """Return the family's units, estimated from the targets that lie in its support."""
        supported = self.family.supports(y) & (weight > 0)
        lacking = ~supported.any(axis=1, keepdims=True)
        y = np.where(supported, y, np.resize(self.family.unit_targets(9), y.shape))
        return self.family.units(y, np.where(lacking, 1, supported * weight), standardize)


def describe_point_masses(points: set[float]) -> str:
    """Return the clause that names these point masses in a likelihood's description."""
    listed = " and ".join(f"{point:.10g}" for point in sorted(points))
    return f", with a point mass at {listed}" if points else ""
