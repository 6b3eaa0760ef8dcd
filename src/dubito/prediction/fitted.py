"""All that a fit leaves behind. It holds summaries of the training rows, and not the rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints
from dubito.data import row_weights
from dubito.data.bounds import Bounds, FollowUp
from dubito.data.columns.category import Category
from dubito.data.hashing import BloomFilter, fingerprint, row_keys
from dubito.data.inputs import Inputs
from dubito.data.roles import Measured, measure
from dubito.data.schema import Schema
from dubito.data.targets import Targets
from dubito.diagnostics.convergence import Widths
from dubito.diagnostics.verdict import Diagnostics
from dubito.prediction import classes
from dubito.prediction.classes import ClassPredictive
from dubito.prediction.posterior import Posterior
from dubito.prediction.predictive import Predictive, conformal_interval, conformal_scores


class GaussianProcess(NamedTuple):
    """A Gaussian process for few rows, kept as draws of the weights of random Fourier features.

    So it holds no training rows, and each draw is one function everywhere (Rahimi and Recht, 2007).
    """

    features: Ints  # (inputs,): which of the table's each is
    levels: Ints  # (inputs,): the entry that it indicates, or -1 for a number
    frequencies: Floats  # (targets, inputs, waves)
    weights: Floats  # (targets, draws, 2 waves)
    center: Floats  # (targets,)

    def inputs(self, x: Floats) -> Floats:
        own = x[:, self.features]
        return np.where(self.levels < 0, own, own == self.levels)

    def draws(self, x: Floats) -> Floats:
        """(draws, targets, rows), from (rows, features)."""
        found = self.weights @ waves(self.inputs(x), self.frequencies).swapaxes(1, 2)
        return np.asarray(found.swapaxes(0, 1) + self.center[:, None])


def waves(x: Floats, frequencies: Floats) -> Floats:
    """(..., rows, 2 waves), whose inner products are about the squared-exponential kernel."""
    angles = x @ frequencies
    return np.concatenate([np.cos(angles), np.sin(angles)], axis=-1) / angles.shape[-1] ** 0.5


class Observed(NamedTuple):
    """The rows of a table that have a target."""

    positions: Ints
    inputs: Inputs
    y: Floats  # (targets, rows)
    in_training: bool  # whether they are all of the training rows
    seen: bool  # whether they are that, or the table of the first fit or of an update
    weight: Floats  # (targets, rows)
    bounds: Bounds

    def take(self, rows: Ints) -> "Observed":
        return self._replace(
            positions=self.positions[rows],
            inputs=self.inputs[rows],
            y=self.y[:, rows],
            weight=self.weight[:, rows],
            bounds=self.bounds.take(rows),
        )


@dataclass(frozen=True)
class Fitted:
    schema: Schema
    targets: Targets
    posterior: Posterior
    diagnostics: Diagnostics
    rows: int
    weight: float  # the rows' total
    fingerprint: str  # a hash of the training table, and of each update's after a space
    relevance: Floats  # (draws, columns in use)
    trace: Floats  # (chains, draws): the log likelihood per row
    conformal_scores: Floats | None = None  # (rows, outcomes), once calibrated
    widths: Widths | None = None  # if the width was sampled
    follow_up: FollowUp | None = None  # if any row was censored
    spread: Floats | None = None  # (outcomes,): the sd that `relevance` is a share of
    sketch: BloomFilter | None = None
    counted: bool = False  # whether its weights were frequencies
    smooth: GaussianProcess | None = None  # if the rows were few

    @property
    def tables(self) -> list[str]:
        """The hashes of the tables that the model has learned from, in order."""
        return self.fingerprint.split()

    def repeats(self, weight: Floats) -> Floats:
        """The number of independent outcomes that each row stands for: its frequency, or else 1."""
        are_frequencies = self.counted and not np.any(weight % 1)
        return np.maximum(weight, 1) if are_frequencies else np.ones(weight.shape)

    def revealed(self, X: Any) -> "Fitted":
        """Give their text back to the rare labels of a loaded model that occur in X."""
        with notes.silenced():
            frame = self.schema.select(X)
        columns = (
            own.revealed(frame[own.name]) if isinstance(own, Category) else own
            for own in self.schema.columns
        )
        return replace(self, schema=replace(self.schema, columns=tuple(columns)))

    def predictive(self, inputs: Inputs) -> Any:
        last = None if self.follow_up is None else self.follow_up.last
        return predictive(self.posterior, self.targets, inputs, last)

    def interval(self, distribution: Predictive, level: float) -> Floats:
        """Central intervals for new observations; split-conformal ones, once calibrated."""
        if self.conformal_scores is None:
            return distribution.quantile([(1 - level) / 2, (1 + level) / 2])
        return conformal_interval(distribution, self.conformal_scores, level, self.posterior)

    def measure(self, X: Any, y: Any) -> Measured:
        frame, bounds = self.schema.select(X), self.targets.read(y)
        row_weights.check_length(len(frame), bounds.low)
        if absent := [own.name for own in self.schema.roles if own.name not in frame]:
            notes.note(
                f"The table has no column {checks.listing(absent)}, so its targets are taken to be "
                "exact, and of equal weight."
            )
        return measure(self.schema.roles, frame, self.targets.names, bounds)

    def observe(self, X: Any, y: Any, new_classes: bool = False) -> Observed:
        inputs, measured = self.schema.encode(X), self.measure(X, y)
        if not new_classes or self.targets.classes is None:
            self.posterior.likelihood.check_measured(self.targets.names, measured)
        rows = np.flatnonzero(row_weights.rows_that_count(measured.y, measured.weight))
        mark = fingerprint(inputs.values, measured.y)
        return Observed(
            np.arange(len(inputs)),
            replace(inputs, fields=inputs.fields | measured.fields),
            np.where(measured.weight > 0, measured.y, np.nan),
            mark == self.fingerprint,
            mark in self.tables,
            measured.weight,
            measured.bounds,
        ).take(rows)

    def calibrated(self, observed: Observed) -> "Fitted":
        known = np.full(len(observed.positions), observed.seen)
        if self.sketch:
            known |= self.sketch.known(row_keys(observed.inputs.values, observed.y))
        if known.mean() > 0.5:
            raise ValueError(
                f"The model was fitted on {'these' if observed.seen else 'most of these'} rows, so "
                "they would give no guarantee. Calibrate on rows that were held out."
            )
        if known.any():
            observed = observed.take(np.flatnonzero(~known))
            notes.warn(
                "The model was fitted on some of these rows. So it is calibrated on only the "
                f"{len(observed.positions):,} of {len(known):,} that it has certainly not seen."
            )
        distribution = predictive(self.posterior, self.targets, observed.inputs)
        if self.targets.classes is not None:
            scores = classes.set_scores(distribution.probabilities, observed.y[0])
            return replace(self, conformal_scores=scores)
        if observed.bounds.censored.any():
            notes.note(
                "The model itself fills in the values of censored rows, so the guarantee is only "
                "approximate."
            )
        scores = conformal_scores(distribution, completed(distribution, observed), self.posterior)
        return replace(self, conformal_scores=scores)


def completed(distribution: Predictive, observed: Observed) -> Floats:
    """The targets, with a value drawn for each censored one."""
    y, censored = observed.y, observed.bounds.censored & (observed.weight > 0)
    if not censored.any():
        return y
    return np.where(censored, distribution._imputed(np.nan_to_num(y.T)).reshape(y.T.shape).T, y)


def predictive(
    posterior: Posterior, targets: Targets, inputs: Inputs, last: Floats | None = None
) -> Any:
    kind = Predictive if targets.classes is None else ClassPredictive
    return kind(posterior, inputs, targets.flat, last)
