"""The terms of the treatment role: an effect whose average is not shrunk, and the propensity."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from dubito.common.array_api import anywhere, look_up
from dubito.common.arrays import Features, Floats, Tensor
from dubito.common.specs import hidden
from dubito.model.priors.scales import LogNormal, Run, Scaling
from dubito.model.terms.base import Term
from dubito.model.terms.curve import Curve
from dubito.model.terms.spatial import prior_draws

_AVERAGE = LogNormal(2.5, 0.01)  # This sd is wide, and all but fixed, so nothing is shrunk by it.
_VARIATION, _PROPENSITY = LogNormal(0.04, 1.3), LogNormal(0.2, 1.0)
_CURVE = LogNormal(0.005, 1.6)
_TAIL = 0.15  # With this `Run.tail`, a few inputs can change the effect and the rest add no noise.
_UNSUPPORTED_SD = 0.5  # In the outputs' units, for a level that no similar row has had.
LARGEST_NUMBER = 4.0  # In standard deviations. The propensity holds its value beyond that.


@dataclass(frozen=True)
class Treatment(Term):
    """The sum of (z - e(x)) (τ + x · γ) over the levels but the control, and a line in e(x).

    Here z indicates a level, and e(x) is its propensity, from a logistic regression that is fitted
    first. The average effect τ has a wide prior, and its variation γ a learned scale. The
    propensity also feeds the network, so that shrinking the rest does not pass confounding on to
    the effect (Hahn, Murray and Carvalho, 2020). The network sees the treatment too, so the effect
    can vary nonlinearly.
    """

    _: KW_ONLY
    lines: int = 1  # type: ignore[misc]
    feeds: int = 1  # type: ignore[misc]
    column: str = hidden("", compare=False)
    feature: int = hidden(0, compare=False)
    codes: tuple[int, ...] = hidden(())  # Each level's value of that feature, the control's first.
    numbers: tuple[int, ...] = hidden((), compare=False)
    # For each level, the intercept of its logit and the slopes on the numbers and their squares.
    slopes: Any = hidden((), compare=False)
    tables: Any = hidden((), compare=False)  # Each pair is a category's feature and its logits.
    rows: float = hidden(1.0, compare=False)

    def _numbers(self, x: Features) -> Features:
        return np.clip(x[..., np.array(self.numbers, int), :], -LARGEST_NUMBER, LARGEST_NUMBER)

    def propensities(self, x: Features) -> Features:
        """Return each level's probability given the other inputs, (..., levels, rows)."""
        numbers, slopes = self._numbers(x), np.array(self.slopes)
        ones = 1 + 0 * x[..., :1, :]
        logits = slopes @ np.concatenate([ones, numbers, numbers * numbers / 2], axis=-2)
        for feature, table in self.tables:
            entries = np.rint(x[..., feature, :])
            entries = (entries * (entries < len(table[0]))).astype(np.int64)
            logits = logits + np.stack([look_up(entries, np.array(t)) for t in table], axis=-2)
        odds = np.exp(logits - np.max(logits, axis=-2, keepdims=True))
        return odds / np.sum(odds, axis=-2, keepdims=True)

    def basis(self, x: Features) -> Features:
        """Return the propensities, the effects' lines, and the propensity of the row's level."""
        chances, numbers = self.propensities(x), self._numbers(x)
        given = 1.0 * (np.rint(x[..., self.feature, None, :]) == np.array(self.codes)[:, None])
        surprises = (given - chances)[..., 1:, :]
        varying = [surprises[..., k, None, :] * numbers for k in range(len(self.codes) - 1)]
        of_others = np.sum((1 - given) * chances, axis=-2, keepdims=True)
        of_row = np.where(np.sum(given, axis=-2, keepdims=True) > 0, 1 - of_others, 1.0)
        centred = 4 * (chances[..., 1:, :] - 1 / len(self.codes))
        return np.concatenate([centred, surprises, *varying, of_row], axis=-2)

    def scaling(self) -> Scaling:
        levels = len(self.codes) - 1
        count = self.lines - 2 * levels - 1
        of_propensity = np.append(np.ones(levels), np.zeros(self.lines - levels))
        scaling = Scaling([Run(of_propensity, 0)] * self.feeds, [_PROPENSITY] * self.feeds)
        variation = np.append(np.full(count, (levels / max(count, 1)) ** 0.5), 0.0)
        for _ in range(self.outputs):
            for factors, prior, tail in (
                (np.ones(levels), _PROPENSITY, 0.0),
                (np.ones(levels), _AVERAGE, 0.0),
                (variation, _VARIATION, _TAIL),
            ):
                scaling.runs.append(Run(factors, len(scaling.scales), tail=tail))
                scaling.scales.append(self._on_outputs(prior))
        return scaling

    def beyond(self, scales: Floats, basis: Features, fields: dict[str, Floats]) -> Tensor:
        """Add uncertainty where less than one training row like this one would have its level."""
        lack = np.maximum(1 - self.rows * basis[..., -1:, :], 0)
        if not anywhere(lack > 0):
            return None
        return lack * prior_draws(np.full((len(scales), self.outputs), _UNSUPPORTED_SD), 0 * lack)


@dataclass(frozen=True)
class CurveByLevel(Curve):
    """One number's curve for each level of the treatment, with which an effect can bend or jump."""

    treatment: int = hidden(0, compare=False)  # This feature holds the level's code, from 1.

    feeds = bends = 0

    @classmethod
    def beside(cls, curve: Curve, treatment: Treatment) -> "CurveByLevel":
        """Return the term on the curve's knots, or on every second one for over two levels."""
        levels = len(treatment.codes)
        knots = curve.knots[:: 1 + (levels > 2)]
        size, at = levels * (len(knots) - 1), treatment.feature
        return cls(curve.feature, size, among=curve.among, knots=knots, roots=levels, treatment=at)

    def basis(self, x: Features) -> Features:
        level = np.clip(np.rint(x[..., self.treatment, None, :]) - 1, 0, self.roots - 1)
        return self.size // self.roots * level + super().basis(x)

    def scaling(self) -> Scaling:
        return self._scaling([self._on_outputs(_CURVE)] * self.outputs)
