"""What a likelihood provides: above all, the distribution that a draw's outputs stand for."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from dubito.common.array_api import xp
from dubito.common.arrays import Cells, Floats, Mask, PerRow, PerTarget, Scalar, Tensor, snap
from dubito.common.specs import Spec
from dubito.data.roles import Measured
from dubito.io.cells.parser import name_rows
from dubito.model.distributions.base import Distribution, Numeric, Support
from dubito.model.units import Units

_SUITED = {
    "censoring": "'generalized_gamma', or 'binomial' with trials",
    "error": "'heteroscedastic'",
    "exposure": "'negative_binomial' or 'gamma'",
    "trials": "'beta_binomial'",
}


class Outputs(NamedTuple):
    """All that a row's distribution depends on: one draw's outputs, and what came with the row."""

    values: Annotated[Tensor, "*draws outputs rows"]
    side: Annotated[Tensor, "*draws side_outputs rows"]
    parameters: Annotated[Tensor, "*draws outputs parameter_count"]  # unconstrained
    fields: Mapping[str, Annotated[Tensor, "1 rows"]] = {}  # such as an exposure

    def parameter(self, index: int) -> Cells:
        """One of the likelihood's own parameters."""
        return self.parameters[..., index, None]


@dataclass(frozen=True)
class Likelihood(Spec, ABC):
    """Its counts of outputs and parameters are for each target."""

    @property
    def main_outputs(self) -> int:
        """Those with a linear path and a learned scale. The targets take turns in them."""
        return 1

    @property
    def side_outputs(self) -> int:
        return 0

    @property
    def rises(self) -> tuple[int, ...]:
        """1 or -1 for each main output that the mean always rises or falls with, and else 0."""
        return (1,)

    @property
    def noise_outputs(self) -> int:
        """How many of the first side outputs leave the mean alone."""
        return 0

    @property
    def parameter_count(self) -> int:
        return 0

    @property
    def words(self) -> str:
        """The shape of target that it is for."""
        return "a number"

    @property
    def support(self) -> Support:
        """In the user's units. Its atoms are the points whose mass it fits."""
        return Support()

    @property
    def usual_range(self) -> tuple[float, float]:
        """The support's ends, or those within it that predictions seldom pass."""
        return self.support[:2]

    @property
    def takes(self) -> frozenset[str]:
        """Of "censoring", "error", "exposure" and "trials"."""
        return frozenset()

    @property
    def needs_trials(self) -> bool:
        return False

    @abstractmethod
    def distribution(self, outputs: Outputs, units: Units) -> Distribution:
        """Of a new observation. Sampling and prediction both use it."""

    def warm_distribution(self, outputs: Outputs, units: Units) -> Distribution:
        """What the warm start fits. It must ignore the side outputs."""
        return self.distribution(outputs, units)

    def log_prior(self, parameters: Annotated[Tensor, "outputs parameter_count"]) -> Scalar:
        return -0.5 * xp.sum(parameters**2)

    @property
    def has_normal_parameters(self) -> bool:
        """Whether their prior is this class's."""
        return True

    def draw_parameters(self, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        """From their prior, for (draws, outputs)."""
        return rng.normal(size=(*shape, self.parameter_count))

    def warm_parameters(self) -> Floats:
        """Where its leading parameters are to start, so that it is like `warm_distribution`."""
        return np.zeros(0)

    def split_start(self) -> tuple[Floats, Floats]:
        """Side outputs, and a change of the parameters, that set apart any humps that it has.

        An optimiser needs them, since parts of a mixture that start alike would stay so.
        """
        return np.zeros(self.side_outputs), np.zeros(self.parameter_count)

    def outputs(self, outcomes: int) -> int:
        """How many the network gives, for so many targets or classes."""
        return outcomes * self.main_outputs

    def unit_targets(self, rows: int) -> Floats:
        """Stand-in targets, under which the network's units are the target's own."""
        values = np.random.default_rng(0).normal(size=rows)
        return (values - values.mean()) / (values.std() or 1)

    def supports(self, y: Floats) -> Mask:
        low, high, whole, _ = self.support
        return (low <= y) & (y <= high) & ((y == np.floor(y)) | (not whole))

    def by_target(self, count: int) -> Sequence["Likelihood"]:
        return [self] * count

    def check(self, names: tuple[str, ...], values: PerRow) -> None:
        """Refuse targets that it cannot give."""
        for name, own, y in zip(names, self.by_target(len(names)), values, strict=True):
            if (outside := ~own.supports(y) & ~np.isnan(y)).any():
                raise ValueError(
                    f"The target {name!r} is {name_rows(outside, None, y)}, but {own.rule}. "
                    "Correct those rows, or choose another likelihood or range."
                )

    def check_measured(self, names: tuple[str, ...], measured: Measured) -> None:
        """The same, and refuse a way of measuring that it cannot allow for."""
        self.check_terms(len(names), measured.fields)
        y, above = measured.y, measured.bounds.high == np.inf
        whole = np.array([[own.support.whole] for own in self.by_target(len(names))])
        y = np.where(measured.bounds.censored & whole, np.where(above, np.ceil(y), np.floor(y)), y)
        self.check(names, np.where(measured.weight > 0, y, np.nan))

    def check_terms(self, targets: int, fields: Mapping[str, Floats]) -> None:
        for own in self.by_target(targets):
            if own.needs_trials and "trials" not in fields:
                raise ValueError(
                    f"The likelihood {own.text()} needs each row's number of trials. Name that "
                    "column with --trials, or roles={'trials': ...}."
                )
            for term in sorted(terms(fields) - own.takes):
                raise ValueError(
                    f"The likelihood {own.text()} cannot allow for {term!r}. Leave the likelihood "
                    f"and the range at 'auto', or name one such as {_SUITED[term]}."
                )

    @property
    def rule(self) -> str:
        kind = "a whole number" if self.support.whole else "a number"
        return f"under {self.text()} it must be {kind}{in_words(*self.support[:2])}"

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        return Units.identity(len(y))

    def for_sampling(self, y: PerRow, units: Units) -> tuple[PerRow, Units]:
        """The targets in a form that float32 can hold, and the units that go with that form."""
        return y, units

    def clip(self, values: Cells, bound: float, units: Units) -> Cells:
        """Apply an output bound that is given in the user's units."""
        ends = (units.zero + units.unit * end for end in (-bound, bound))
        return xp.clip(values, *((end - units.center) / units.scale for end in ends))


@dataclass(frozen=True)
class ForNumbers(Likelihood):
    """A likelihood for regression."""

    @property
    def takes(self) -> frozenset[str]:
        return frozenset({"censoring"})

    @abstractmethod
    def distribution(self, outputs: Outputs, units: Units) -> Numeric: ...

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        return Units.of(y, weight, standardize)

    def for_sampling(self, y: PerRow, units: Units) -> tuple[PerRow, Units]:
        if self.support.whole:
            return y, units
        shift, factor, units = self.frame(units)

        def moved(values: PerRow | float) -> PerRow:
            values = (values - shift) / factor
            return np.where(shift == 0, values, snap(values))

        ends = [end for end in (*self.support[:2], *self.support.atoms) if np.isfinite(end)]
        marks, single = {float(v): np.float32(moved(v)) for v in (*ends, *self.marks)}, moved(y)
        for value, mark in marks.items():  # float32 must not round a value onto a mark
            beside = mark + np.sign(y - value) * np.maximum(np.abs(np.spacing(mark)), 1e-36)
            single = np.where(np.abs(np.float32(single) - mark) < 1e-36, beside, single)
        return single, units._replace(
            zero=-shift / factor,
            unit=1 / factor,
            marks=marks,
            middle=moved(units.middle),
            width=units.width / factor,
        )

    def frame(self, units: Units) -> tuple[PerTarget, PerTarget, Units]:
        """The shift and the divisor that bring the targets near 1, and the link's units after."""
        center, scale = units.center, units.scale
        return center, scale, units._replace(center=0 * center, scale=scale / scale)

    @property
    def marks(self) -> tuple[float, ...]:
        """Values that it compares targets with, beside the ends and atoms of its support."""
        return ()


@dataclass(frozen=True)
class ForPositives(ForNumbers):
    """The network works on the scale of log y, and `output_bound` caps exp f(x)."""

    support = Support(0.0)
    takes = frozenset({"censoring", "error", "exposure"})
    largest_log: ClassVar[float] = 150.0  # keeps a wild extrapolation's variance finite

    def supports(self, y: Floats) -> Mask:
        return y > 0

    @property
    def rule(self) -> str:
        return super().rule if self.support.whole else f"under {self.text()} it must be positive"

    def unit_targets(self, rows: int) -> Floats:
        return np.exp(super().unit_targets(rows))

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        return Units.of(np.log(y), weight, standardize)

    def frame(self, units: Units) -> tuple[PerTarget, PerTarget, Units]:
        return 0 * units.center, np.exp(units.center), units._replace(center=0 * units.center)

    def clip(self, values: Cells, bound: float, units: Units) -> Cells:
        return xp.minimum(values, (xp.log(units.unit * bound) - units.center) / units.scale)

    def log_level(self, outputs: Outputs, units: Units) -> Cells:
        """Above the ceiling, the level grows as a line, where an exponential would run away."""
        values = outputs.values
        capped = xp.minimum(values, units.ceiling)
        level = units.center + units.scale * capped + xp.log1p(units.scale * (values - capped))
        level = xp.clip(level, -self.largest_log, self.largest_log)
        return level + xp.log(outputs.fields["exposure"]) if "exposure" in outputs.fields else level

    def error_share(self, outputs: Outputs, units: Units, log_mean: Cells) -> Cells:
        """The square of a known error over the mean, which adds to the noise's own."""
        if "error" not in outputs.fields:
            return 0.0
        share = outputs.fields["error"] * units.unit * xp.exp(-xp.maximum(log_mean, -40.0))
        return xp.minimum(share, 1e3) ** 2


def of_target(fields: Mapping[str, PerRow], index: int) -> dict[str, PerRow]:
    """A field with one line serves all targets."""
    return {
        name: own[index : index + 1] if len(own) > index else own for name, own in fields.items()
    }


def terms(fields: Mapping[str, Floats]) -> set[str]:
    """What a likelihood must take, to score rows with these fields."""
    return {term for term in _SUITED if ("side" if term == "censoring" else term) in fields}


def in_words(low: float, high: float) -> str:
    if np.isfinite(low) and np.isfinite(high):
        return f" from {low:.10g} to {high:.10g}"
    lower = f" from {low:.10g} up" * bool(low > -np.inf)
    return lower + f" up to {high:.10g}" * bool(high < np.inf)
