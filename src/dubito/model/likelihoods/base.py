"""What a likelihood provides: above all, the distribution that a draw's outputs stand for."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from dubito.common.arrays import Floats, Mask, Tensor, snap
from dubito.common.specs import Spec
from dubito.io.cells.text import name_rows
from dubito.model.distributions.base import Distribution, Numeric
from dubito.model.shapes import Cells, PerRow, Scalar
from dubito.model.special import namespace
from dubito.model.units import Units


class Outputs(NamedTuple):
    """All that a row's distribution depends on: one draw's outputs, and what came with the row."""

    values: Float[Tensor, "*draws outputs rows"]
    side: Float[Tensor, "*draws side_outputs rows"]
    parameters: Float[Tensor, "*draws outputs parameter_count"]  # unconstrained
    fields: Mapping[str, Float[Tensor, "1 rows"]] = {}  # such as an exposure

    def parameter(self, index: int) -> Cells:
        """One of the likelihood's own parameters."""
        return self.parameters[..., index, None]


@dataclass(frozen=True)
class Likelihood(Spec, ABC):
    side_outputs: ClassVar[int] = 0  # for each target
    support: ClassVar[str] = "a number"
    discrete: ClassVar[bool] = False

    @property
    def parameter_count(self) -> int:
        """How many parameters of its own the likelihood has for each target."""
        return 0

    @abstractmethod
    def distribution(self, outputs: Outputs, units: Units) -> Distribution:
        """Of a new observation. Sampling and prediction both use it."""

    def warm_distribution(self, outputs: Outputs, units: Units) -> Distribution:
        """What the warm start fits. It must ignore the side outputs."""
        return self.distribution(outputs, units)

    def log_prior(self, parameters: Float[Array, "outputs parameter_count"]) -> Scalar:
        return -0.5 * jnp.sum(parameters**2)

    def draw_parameters(self, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        """From their prior, for (draws, outputs)."""
        return rng.normal(size=(*shape, self.parameter_count))

    def outputs(self, outcomes: int) -> int:
        """How many the network gives, for so many targets or classes."""
        return outcomes

    def unit_targets(self, rows: int) -> Floats:
        """Stand-in targets, under which the network's units are the target's own."""
        values = np.random.default_rng(0).normal(size=rows)
        return (values - values.mean()) / (values.std() or 1)

    def supports(self, y: Floats) -> Mask:
        return np.isfinite(y)

    def check(self, names: tuple[str, ...], values: PerRow) -> None:
        """Refuse targets that it cannot give."""
        for name, y in zip(names, values, strict=True):
            if (outside := ~self.supports(y) & ~np.isnan(y)).any():
                raise ValueError(
                    f"Under the likelihood {self.label()!r} the target must be {self.support}, "
                    f"but {name!r} is {name_rows(outside, None, y)}. "
                    "Correct those rows, or choose another likelihood."
                )

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        return Units.identity(len(y))

    def for_sampling(self, y: PerRow, units: Units) -> tuple[PerRow, Units]:
        """The targets in a form that float32 can hold, and the units that go with that form."""
        return y, units

    def clip(self, values: Cells, bound: float, units: Units) -> Cells:
        """Apply an output bound that is given in the user's units."""
        ends = (units.zero + units.unit * end for end in (-bound, bound))
        return namespace(values).clip(values, *((end - units.center) / units.scale for end in ends))


@dataclass(frozen=True)
class ForNumbers(Likelihood):
    """A likelihood for regression."""

    @abstractmethod
    def distribution(self, outputs: Outputs, units: Units) -> Numeric: ...

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        return Units.of(y, weight, standardize)

    def for_sampling(self, y: PerRow, units: Units) -> tuple[PerRow, Units]:
        center, scale = units.center, units.scale
        standard = (y - center) / scale
        return np.where(center == 0, standard, snap(standard)), units._replace(
            center=0 * center, scale=scale / scale, zero=-center / scale, unit=1 / scale
        )


@dataclass(frozen=True)
class ForPositives(ForNumbers):
    """The network works on the scale of log y, and `output_bound` caps exp f(x)."""

    support = "positive"
    largest_log: ClassVar[float] = 150.0  # keeps a wild extrapolation's variance finite

    def supports(self, y: Floats) -> Mask:
        return y > 0

    def unit_targets(self, rows: int) -> Floats:
        return np.exp(super().unit_targets(rows))

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        return Units.of(np.log(y), weight, standardize)

    def for_sampling(self, y: PerRow, units: Units) -> tuple[PerRow, Units]:
        unit = np.exp(-units.center)
        return unit * y, units._replace(center=0 * units.center, unit=unit)

    def clip(self, values: Cells, bound: float, units: Units) -> Cells:
        xp = namespace(values)
        return xp.minimum(values, (xp.log(units.unit * bound) - units.center) / units.scale)

    def log_level(self, outputs: Outputs, units: Units) -> Cells:
        level = units.center + units.scale * outputs.values
        return namespace(level).clip(level, -self.largest_log, self.largest_log)
