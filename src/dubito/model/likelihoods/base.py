"""The base classes of the likelihood families.

To add a family, subclass `ForNumbers` or `ForPositives` as a frozen dataclass, and implement
`distribution`, which maps one draw's outputs to a `Numeric` distribution. Set `parameter_count` if
the family learns parameters such as a dispersion. Then import it in `dubito.likelihoods`, which
registers it. `Noisy`, in gaussian.py, is a base class that supplies a learned noise level. "Adding
a likelihood" in docs/architecture.md has a whole example, and names the tests to extend.
"""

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
from dubito.model.likelihoods.distribution import Distribution, Numeric, Support
from dubito.model.units import Units

# For each way of measuring a target, the likelihoods that an error message suggests.
_SUGGESTED = {
    "censoring": "'generalized_gamma', or 'binomial' with trials",
    "error": "'heteroscedastic'",
    "exposure": "'negative_binomial' or 'gamma'",
    "trials": "'beta_binomial'",
}


class Outputs(NamedTuple):
    """Everything that determines a row's distribution under one draw.

    `values` are the main outputs, such as the mean on the link scale. `side` holds the auxiliary
    outputs, such as the log noise level. `parameters` are those of the likelihood, which all rows
    share. `fields` holds what is known about each row.
    """

    values: Annotated[Tensor, "*draws outputs rows"]
    side: Annotated[Tensor, "*draws side_outputs rows"]
    parameters: Annotated[Tensor, "*draws outputs parameter_count"]  # unconstrained
    fields: Mapping[str, Annotated[Tensor, "1 rows"]] = {}  # such as an exposure

    def parameter(self, index: int) -> Cells:
        """Return one unconstrained parameter of the likelihood, shaped to broadcast over rows."""
        return self.parameters[..., index, None]


@dataclass(frozen=True)
class Likelihood(Spec, ABC):
    """A likelihood family. Its numbers of outputs and parameters are per target."""

    @property
    def main_outputs(self) -> int:
        """The number of outputs that have a linear term and a learned scale.

        With several targets, the outputs are interleaved: the first of each target, then the
        second.
        """
        return 1

    @property
    def side_outputs(self) -> int:
        """The number of auxiliary network outputs, such as the log noise level."""
        return 0

    @property
    def rises(self) -> tuple[int, ...]:
        """For each main output, 1 or -1 if the mean always rises or falls with it, and else 0."""
        return (1,)

    @property
    def noise_outputs(self) -> int:
        """The number of leading side outputs that do not affect the mean."""
        return 0

    @property
    def parameter_count(self) -> int:
        """The number of learned parameters, which are unconstrained and N(0, 1) by default."""
        return 0

    @property
    def words(self) -> str:
        """A description, for messages, of the kind of target that the family suits."""
        return "a number"

    @property
    def support(self) -> Support:
        """The support in the target's units. Its atoms are the point masses that are fitted."""
        return Support()

    @property
    def usual_range(self) -> tuple[float, float]:
        """The bounds of the support, or tighter bounds that predictions seldom pass."""
        return self.support[:2]

    @property
    def takes(self) -> frozenset[str]:
        """Those of "censoring", "error", "exposure" and "trials" that the family can model."""
        return frozenset()

    @property
    def needs_trials(self) -> bool:
        return False

    @abstractmethod
    def distribution(self, outputs: Outputs, units: Units) -> Distribution:
        """Return the distribution of an observation. Sampling and prediction both use it."""

    def warm_distribution(self, outputs: Outputs, units: Units) -> Distribution:
        """Return the distribution that the warm start fits, which must ignore side outputs."""
        return self.distribution(outputs, units)

    def log_prior(self, parameters: Annotated[Tensor, "outputs parameter_count"]) -> Scalar:
        """Return the log prior density of the unconstrained parameters, up to a constant."""
        return -0.5 * xp.sum(parameters**2)

    @property
    def has_normal_parameters(self) -> bool:
        """Whether the unconstrained parameters have the default standard normal prior."""
        return True

    def draw_parameters(self, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        """Draw the unconstrained parameters from their prior. `shape` is (draws, outputs)."""
        return rng.normal(size=(*shape, self.parameter_count))

    def warm_parameters(self) -> Floats:
        """Return initial leading parameters under which it resembles `warm_distribution`."""
        return np.zeros(0)

    def split_start(self) -> tuple[Floats, Floats]:
        """Return side outputs and a shift of the parameters that separate a mixture's modes.

        An optimiser needs them, since mixture components that start alike stay alike.
        """
        return np.zeros(self.side_outputs), np.zeros(self.parameter_count)

    def outputs(self, outcomes: int) -> int:
        """Return the network's number of main outputs for this many targets or classes."""
        return outcomes * self.main_outputs

    def unit_targets(self, rows: int) -> Floats:
        """Return artificial targets for which standardisation changes nothing."""
        values = np.random.default_rng(0).normal(size=rows)
        return (values - values.mean()) / (values.std() or 1)

    def supports(self, y: Floats) -> Mask:
        """Return whether each value lies in the support."""
        low, high, whole, _ = self.support
        return (low <= y) & (y <= high) & ((y == np.floor(y)) | (not whole))

    def by_target(self, count: int) -> Sequence["Likelihood"]:
        """Return the likelihood of each of `count` targets."""
        return [self] * count

    def check(self, names: tuple[str, ...], values: PerRow) -> None:
        """Raise a ValueError if a target has values outside the support."""
        for name, family, y in zip(names, self.by_target(len(names)), values, strict=True):
            if (outside := ~family.supports(y) & ~np.isnan(y)).any():
                raise ValueError(
                    f"The target {name!r} is {name_rows(outside, None, y)}, but "
                    f"{family.rule}. Correct those rows, or choose another likelihood or range."
                )

    def check_measured(self, names: tuple[str, ...], measured: Measured) -> None:
        """Raise a ValueError if `check_terms` fails, or `check` does for a weighted row."""
        self.check_terms(len(names), measured.fields)
        y, above = measured.y, measured.bounds.high == np.inf
        whole = np.array([[family.support.whole] for family in self.by_target(len(names))])
        y = np.where(measured.bounds.censored & whole, np.where(above, np.ceil(y), np.floor(y)), y)
        self.check(names, np.where(measured.weight > 0, y, np.nan))

    def check_terms(self, targets: int, fields: Mapping[str, Floats]) -> None:
        """Raise a ValueError if the family cannot model a row field, or needs an absent one."""
        for family in self.by_target(targets):
            if family.needs_trials and "trials" not in fields:
                raise ValueError(
                    f"The likelihood {family.text()} needs each row's number of trials. Name that "
                    "column with --trials, or roles={'trials': ...}."
                )
            for term in sorted(terms(fields) - family.takes):
                raise ValueError(
                    f"The likelihood {family.text()} cannot allow for {term!r}. Leave the "
                    f"likelihood and the range at 'auto', or name one such as {_SUGGESTED[term]}."
                )

    @property
    def rule(self) -> str:
        """The support, as the clause that an error message quotes."""
        kind = "a whole number" if self.support.whole else "a number"
        return f"under {self.text()} it must be {kind}{in_words(*self.support[:2])}"

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        """Return the standardisation of these training targets, on the link scale."""
        return Units.identity(len(y))

    def for_sampling(self, y: PerRow, units: Units) -> tuple[PerRow, Units]:
        """Return the targets rescaled so that float32 can hold them, and the matching units."""
        return y, units

    def clip(self, values: Cells, bound: float, units: Units) -> Cells:
        """Return the outputs clipped to `output_bound`, which is in the target's units."""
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

        def rescaled(values: PerRow | float) -> PerRow:
            values = (values - shift) / factor
            return np.where(shift == 0, values, snap(values))

        ends = [end for end in (*self.support[:2], *self.support.atoms) if np.isfinite(end)]
        marks, targets = (
            {float(v): np.float32(rescaled(v)) for v in (*ends, *self.marks)},
            rescaled(y),
        )
        for value, mark in marks.items():  # float32 must not round a value onto a mark
            beside = mark + np.sign(y - value) * np.maximum(np.abs(np.spacing(mark)), 1e-36)
            targets = np.where(np.abs(np.float32(targets) - mark) < 1e-36, beside, targets)
        return targets, units._replace(
            zero=-shift / factor,
            unit=1 / factor,
            marks=marks,
            middle=rescaled(units.middle),
            width=units.width / factor,
        )

    def frame(self, units: Units) -> tuple[PerTarget, PerTarget, Units]:
        """Return the shift and divisor that bring the targets near 1, and the resulting units."""
        center, scale = units.center, units.scale
        return center, scale, units._replace(center=0 * center, scale=scale / scale)

    @property
    def marks(self) -> tuple[float, ...]:
        """Values that targets must match exactly, besides the support's bounds and atoms."""
        return ()


@dataclass(frozen=True)
class ForPositives(ForNumbers):
    """A likelihood with a log link. `output_bound` caps exp f(x)."""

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
        """Return the linear predictor on the log scale, plus the log exposure if there is one.

        Above `units.ceiling` its exponential grows linearly, so that extrapolation cannot explode.
        """
        values = outputs.values
        capped = xp.minimum(values, units.ceiling)
        level = units.center + units.scale * capped + xp.log1p(units.scale * (values - capped))
        level = xp.clip(level, -self.largest_log, self.largest_log)
        return level + xp.log(outputs.fields["exposure"]) if "exposure" in outputs.fields else level

    def relative_error_variance(self, outputs: Outputs, units: Units, log_mean: Cells) -> Cells:
        """Return (known measurement error / mean)², which adds to the relative noise variance."""
        if "error" not in outputs.fields:
            return 0.0
        ratio = outputs.fields["error"] * units.unit * xp.exp(-xp.maximum(log_mean, -40.0))
        return xp.minimum(ratio, 1e3) ** 2


def of_target(fields: Mapping[str, PerRow], index: int) -> dict[str, PerRow]:
    """Return the row fields of one target. A field with a single line serves all targets."""
    return {
        name: lines[index : index + 1] if len(lines) > index else lines
        for name, lines in fields.items()
    }


def terms(fields: Mapping[str, Floats]) -> set[str]:
    """Return what a likelihood must have in `takes` to score rows with these fields."""
    return {term for term in _SUGGESTED if ("side" if term == "censoring" else term) in fields}


def in_words(low: float, high: float) -> str:
    """Return a range as the end of a sentence, such as " from 0 to 1"."""
    if np.isfinite(low) and np.isfinite(high):
        return f" from {low:.10g} to {high:.10g}"
    lower = f" from {low:.10g} up" * bool(low > -np.inf)
    return lower + f" up to {high:.10g}" * bool(high < np.inf)
