"""Residuals on the scale of the network's outputs, for any likelihood.

They are the working residuals of quasi-likelihood (Wedderburn, 1974): the score s and the
information w of an output give the Newton step s / w. They depend on the mean and the variance
alone, so a correction that is fitted to them aims at the mean, whatever the noise's shape.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints
from dubito.data.inputs import NOISE_FACTOR
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import TrainingTable

_DRAWS, _BLOCK_ROWS, _NUDGE = 8, 4096, 1e-3
_LARGEST_RESIDUAL = 4.0  # in predictive standard deviations, so that no outlier spreads
_PRECISION_RANGE = 4.0  # a factor around the median, beyond which a row's precision is held
_NEWTON_STEPS, _LONGEST_STEP = 10, 1.5


class Residuals(NamedTuple):
    """Each array is (outputs, rows), and includes the rows' weights."""

    scores: Floats
    information: Floats

    def of_rows(self, rows: Ints) -> "Residuals":
        return Residuals(self.scores[:, rows], self.information[:, rows])


class Linearised:
    """A posterior's predictions for some training rows, and how they move with its outputs."""

    def __init__(self, posterior: Posterior, table: TrainingTable, rows: Ints) -> None:
        self.posterior = replace(posterior, local=None).tilted(0.0).thinned(_DRAWS)
        self.inputs = table.inputs(rows)
        self.classifies, self.weight = table.targets.classes is not None, table.weight[:, rows]
        self.y = np.nan_to_num(table.y[:, rows])
        self.outputs = posterior.model.network.outputs if self.classifies else len(self.y)
        parts = []
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = self.inputs[start : start + _BLOCK_ROWS]
            last = self.posterior.last_layer(block)
            each = self.posterior.given(last, block.fields)
            means = each.mean()
            variance = means.var(axis=0) + (each.variance() + 0 * means).mean(axis=0)
            parts.append((last.mean(axis=0, dtype=float)[None], means.mean(axis=0), variance))
        self.last, self.mean, variance = (np.concatenate(p, -1) for p in zip(*parts, strict=True))
        self.sd = np.sqrt(variance + 1e-300)
        classes = np.arange(len(self.mean))[:, None]
        self.outcomes = 1.0 * (self.y == classes) if self.classifies else self.y

    @property
    def errors(self) -> Floats:
        """Return each outcome less its predicted mean, (outcomes, rows)."""
        errors = self.outcomes - self.mean
        if self.classifies:
            return errors
        return np.clip(errors, -_LARGEST_RESIDUAL * self.sd, _LARGEST_RESIDUAL * self.sd)

    def residuals(self) -> Residuals:
        """Return the working residuals. For numbers, a typical row has the information 1."""
        scores, information = self._newton(self.last, self.errors)
        if "side" in self.inputs.fields:  # a censored row has no error, but it has a likelihood
            limit = _LARGEST_RESIDUAL * np.sqrt(information)
            scores = np.clip(self._likelihood_scores(), -limit, limit)
        if not self.classifies:
            usual = np.median(information, axis=1, keepdims=True) + 1e-300
            steps, relative = scores / (information + 1e-300), information / usual
            longest = _LONGEST_STEP * self.posterior.units.sd  # for rows whose mean is nearly flat
            steps = np.clip(steps, -longest, longest)
            held = np.clip(relative, 1 / _PRECISION_RANGE, _PRECISION_RANGE)
            information = np.minimum(held, _PRECISION_RANGE * relative)
            scores = steps * information
        return Residuals(scores * self.weight, information * self.weight)

    def drift_with_noise(self, factors: Floats) -> Floats:
        """Return how far the mean moves if the noise variance is multiplied by those factors.

        It does for a mixture whose offsets are in units of the noise, and for a bounded target.
        """
        if self.classifies:
            return 0 * self.mean
        inputs = replace(
            self.inputs, fields=self.inputs.fields | {NOISE_FACTOR: np.sqrt(factors)[None]}
        )
        plain = replace(self.posterior, state_space=None)
        return plain.map_rows(lambda each, _: each.mean().mean(axis=0), inputs) - self.mean

    def shifts_for(self, changes: Floats) -> Floats:
        """Return the shifts of the outputs that would change the mean by so much."""
        # A small probability comes from the draws' spread, so their mean output cannot stand in.
        start = self.posterior.last_layer(self.inputs) if self.classifies else self.last
        last, aim = start.astype(float), self._mean(start) + changes
        for _ in range(_NEWTON_STEPS):
            steps = self._steps_towards(aim, last)
            last[:, : self.outputs] += np.clip(steps, -_LONGEST_STEP, _LONGEST_STEP)
        return np.asarray((last - start)[0, : self.outputs])

    def _steps_towards(self, aim: Floats, last: Floats) -> Floats:
        """Return a Newton step, or a step of proportional fitting if each class has a logit."""
        mean = self._mean(last)
        if self.classifies and self.outputs == len(mean):
            return np.log((np.maximum(aim, 0) + 1e-12) / (mean + 1e-12))
        scores, information = self._newton(last, aim - mean)
        return scores / (information + 1e-12)

    def _mean(self, last: Floats) -> Floats:
        """Return the mean outcome, averaged over the draws that `last` holds."""
        each = self.posterior.given(last, self.inputs.fields, slice(len(last)))
        return np.asarray(each.mean().mean(axis=0))

    def _nudges(self) -> Floats:
        """Return a small change of each output, (outputs, all outputs, 1)."""
        return _NUDGE * np.eye(self.last.shape[1])[: self.outputs, :, None]

    def _slopes(self, last: Floats, mean: Floats) -> Iterator[Floats]:
        """Yield the slope of the mean in each output.

        With little noise, the mean of whole numbers is a staircase. Its slope is therefore that of
        the secant over one whole unit.
        """
        for output, nudge in enumerate(self._nudges()):
            if not self.classifies and self.posterior.supports[output].whole:
                unit = 1 / self.posterior.units.scale[output]
                half = nudge / _NUDGE * unit / 2
                yield (self._mean(last + half) - self._mean(last - half)) / unit
            else:
                yield (self._mean(last + nudge) - mean) / _NUDGE

    def _newton(self, last: Floats, errors: Floats) -> tuple[Floats, Floats]:
        """Return the score and the information of each output, one at a time."""
        mean = self._mean(last)
        variance = mean + 1e-9 if self.classifies else self.sd**2
        scores, information = np.empty((2, self.outputs, mean.shape[1]))
        for output, slopes in enumerate(self._slopes(last, mean)):
            scores[output] = np.sum(slopes * errors / variance, axis=0)
            information[output] = np.sum(slopes**2 / variance, axis=0)
        # Several logits move together, and their joint information is at most twice the diagonal.
        return scores, information * (1 + (self.classifies and self.outputs > 1))

    def _likelihood_scores(self) -> Floats:
        def logs(last: Floats) -> Floats:
            return self.posterior.given(last, self.inputs.fields, [0]).log_density(self.y)[0]

        here = logs(self.last)
        with np.errstate(invalid="ignore"):
            changes = [np.sum(logs(self.last + nudge) - here, axis=0) for nudge in self._nudges()]
        return np.nan_to_num(np.array(changes) / _NUDGE, posinf=0, neginf=0)
