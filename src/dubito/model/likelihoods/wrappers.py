"""Likelihoods that wrap another: with point masses, or rounded to whole numbers."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dubito.common import checks
from dubito.common.array_api import xp
from dubito.common.arrays import Cells, Floats, Mask, PerRow
from dubito.common.caching import forwarded
from dubito.common.specs import saved
from dubito.model.distributions import clipped, discrete
from dubito.model.distributions.base import Numeric, Support
from dubito.model.likelihoods.base import ForNumbers, Outputs
from dubito.model.likelihoods.gaussian import Heteroscedastic
from dubito.model.likelihoods.positive import GeneralizedGamma
from dubito.model.units import Units

_LARGEST_LOGIT = 25.0
_LEAST_LATENT_SD = 0.05  # under rounding; any less would only stiffen the sampler's problem


@dataclass(frozen=True)
class Wrapper(ForNumbers):
    """`family` is a likelihood for numbers, or its name."""

    family: Any

    main_outputs = forwarded("family.main_outputs")
    side_outputs = forwarded("family.side_outputs")
    parameter_count = forwarded("family.parameter_count")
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
    def _wrap(self, inner: Numeric, outputs: Outputs, units: Units) -> Numeric: ...

    def _inner(self, outputs: Outputs, units: Units) -> tuple[Outputs, Units]:
        """What the family is given."""
        return outputs, units

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        inner = self.family.distribution(*self._inner(outputs, units))
        return self._wrap(inner, outputs, units)

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        inner = self.family.warm_distribution(*self._inner(outputs, units))
        return self._wrap(inner, outputs, units)

    @property
    def rises(self) -> tuple[int, ...]:
        return tuple(self.family.rises)

    @property
    def takes(self) -> frozenset[str]:
        """Moving any mass to a point other than 0 would spoil a mean that follows the exposure."""
        return self.family.takes - {"exposure", "trials"}

    @property
    def marks(self) -> tuple[float, ...]:
        low, high, _, atoms = self.family.support
        return (*self.family.marks, *atoms, *filter(np.isfinite, (low, high)))

    def unit_targets(self, rows: int) -> Floats:
        return np.clip(self.family.unit_targets(rows), *self.support[:2])

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        """From the targets that the family can give."""
        own = self.family.supports(y) & (weight > 0)
        lacking = ~own.any(axis=1, keepdims=True)
        y = np.where(own, y, np.resize(self.family.unit_targets(9), y.shape))
        return self.family.units(y, np.where(lacking, 1, own * weight), standardize)


@dataclass(frozen=True)
class Clipped(Wrapper):
    """The family's values beyond an end are seen as that end (Tobin, 1958). None leaves it open.

    `piles` names the ends at which rows pile up: "both", "low", "high" or "neither". Another end
    only limits the predictions, and a row on it is scored by its density.
    """

    family: Any = Heteroscedastic()
    low: float | None = 0.0
    high: float | None = None
    piles: str = "both"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.ends("Clipped's", self.low, self.high)
        checks.one_of("value for piles", self.piles, PILES.values())

    @property
    def scored(self) -> tuple[bool, bool]:
        whole = self.family.support.whole
        return whole or self.piles in ("both", "low"), whole or self.piles in ("both", "high")

    @property
    def support(self) -> Support:
        inner, ends = self.family.support, (self.low, self.high)
        low, high = (
            own if end is None else float(end) for own, end in zip(inner, ends, strict=False)
        )
        piled = [end for end, scored in zip(ends, self.scored, strict=True) if scored]
        atoms = {*inner.atoms, *(float(end) for end in piled if end is not None)}
        return Support(low, high, inner.whole, tuple(sorted(atoms)))

    def supports(self, y: Floats) -> Mask:
        return super().supports(y) & self.family.supports(y)

    @property
    def words(self) -> str:
        added = set(self.support.atoms) - set(self.family.support.atoms)
        return self.family.words + _piled_at(added)

    def _wrap(self, inner: Numeric, outputs: Outputs, units: Units) -> Numeric:
        low, high = (end if end is None else units.at(float(end)) for end in (self.low, self.high))
        return clipped.Clipped(inner, low, high, self.scored, self.support.whole)


PILES = {
    (True, True): "both",
    (True, False): "low",
    (False, True): "high",
    (False, False): "neither",
}


@dataclass(frozen=True)
class Inflated(Wrapper):
    """A further chance, which follows the inputs, of each value in `at` (as text: 0/100).

    Around a continuous family that is a hurdle model, and around counts zero inflation.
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
        return (*super().rises, *(int(own == high) - int(own == low) for own in self.at))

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
        return self.family.words + _piled_at(set(self.at) - set(self.family.support.atoms))

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        of_family = self.family.support.whole | ~np.isin(y, self.at)
        return super().units(y, weight * of_family, standardize)

    def clip(self, values: Cells, bound: float, units: Units) -> Cells:
        own = len(units.center) * self.family.main_outputs
        inner, logits = xp.split(values, [own], axis=-2)
        return xp.concatenate([self.family.clip(inner, bound, units), logits], axis=-2)

    def _inner(self, outputs: Outputs, units: Units) -> tuple[Outputs, Units]:
        own = outputs.values.shape[-2] // self.main_outputs * self.family.main_outputs
        return outputs._replace(values=outputs.values[..., :own, :]), units

    def _wrap(self, inner: Numeric, outputs: Outputs, units: Units) -> Numeric:
        own = self.family.support
        logits = [
            xp.clip(self.usual_logit + self.logit_gain * values, -_LARGEST_LOGIT, _LARGEST_LOGIT)
            for values in xp.split(outputs.values, self.main_outputs, axis=-2)[-len(self.at) :]
        ]
        log_rest = -xp.log1p(sum(map(xp.exp, logits)))
        points = tuple(
            (units.at(point), logit + log_rest, own.whole or point in own.atoms)
            for point, logit in zip(self.at, logits, strict=True)
        )
        return discrete.Inflated(inner, log_rest, points)


@dataclass(frozen=True)
class Rounded(Wrapper):
    """The family's values, rounded to the nearest whole number from `low` to `high`.

    It suits ratings, and counts that vary less than a Poisson's.
    """

    words = "a whole number"

    family: Any = Heteroscedastic()
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.ends("Rounded's", self.low, self.high)

    @property
    def support(self) -> Support:
        low = -np.inf if self.low is None else np.ceil(self.low)
        high = np.inf if self.high is None else np.floor(self.high)
        return Support(float(low), float(high), True)

    @property
    def takes(self) -> frozenset[str]:
        """With no end but 0, its mean follows an exposure but for the rounding."""
        return super().takes if self.low or self.high is not None else self.family.takes

    def unit_targets(self, rows: int) -> Floats:
        return np.round(super().unit_targets(rows))

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        units = super().units(y, weight, standardize)
        return units._replace(rounding=_LEAST_LATENT_SD / units.scale)

    def _wrap(self, inner: Numeric, outputs: Outputs, units: Units) -> Numeric:
        return discrete.Rounded(inner, *self.support[:2])


def within(family: Any, low: float, high: float, piled: Sequence[bool] = (False, False)) -> Any:
    """The same likelihood, with no value beyond those ends. Rows lie on those that are `piled`."""
    own = family.support
    if own.whole:
        low, high, piled = float(np.ceil(low)), float(np.floor(high)), (True, True)
    if isinstance(family, Inflated):
        return replace(family, family=within(family.family, low, high, piled))
    ends = [low if low > own.low else None, high if high < own.high else None]
    if ends == [None, None]:
        return family
    piled = list(piled)
    if isinstance(family, Clipped | Rounded):  # it keeps an end of its own that is the tighter
        for side, end in enumerate((family.low, family.high)):
            if ends[side] is None:
                ends[side], piled[side] = end, end in own.atoms
        if isinstance(family, Rounded):
            return replace(family, low=ends[0], high=ends[1])
        family = family.family
    scored = [pile and end is not None for pile, end in zip(piled, ends, strict=True)]
    every = scored == [end is not None for end in ends]
    return Clipped(family, ends[0], ends[1], "both" if every else PILES[scored[0], scored[1]])


def _piled_at(points: set[float]) -> str:
    listed = " and ".join(f"{point:.10g}" for point in sorted(points))
    return f", piled up at {listed}" if points else ""
