"""The result of a fit. It holds summaries of the training rows, and not the rows themselves."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints
from dubito.data.bounds import Bounds, FollowUp
from dubito.data.columns.category import Category
from dubito.data.hashing import BloomFilter, fingerprint, row_keys
from dubito.data.inputs import Inputs
from dubito.data.roles import Measured, measure
from dubito.data.schema import Schema
from dubito.data.targets import Targets, check_length, rows_that_count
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

    features: Ints  # (inputs,): the position of each input among the table's features
    levels: Ints  # (inputs,): the category level that it indicates, or -1 for a number
    frequencies: Floats  # (targets, inputs, waves)
    weights: Floats  # (targets, draws, 2 waves)
    center: Floats  # (targets,)

    def inputs(self, x: Floats) -> Floats:
        """Return the process's inputs: the numbers as they are, and categories as indicators."""
        values = x[:, self.features]
        return np.where(self.levels < 0, values, values == self.levels)

    def draws(self, x: Floats) -> Floats:
        """Return draws of the function, (draws, targets, rows), at x of shape (rows, features)."""
        centred = self.weights @ waves(self.inputs(x), self.frequencies).swapaxes(1, 2)
        return np.asarray(centred.swapaxes(0, 1) + self.center[:, None])


def waves(x: Floats, frequencies: Floats) -> Floats:
    """Return random Fourier features, of shape (..., rows, 2 waves).

    Their inner products approximate the squared-exponential kernel.
    """
    angles = x @ frequencies
    return np.concatenate([np.cos(angles), np.sin(angles)], axis=-1) / angles.shape[-1] ** 0.5


class Observed(NamedTuple):
    """The rows of a table that have a target."""

    positions: Ints
    inputs: Inputs
    y: Floats  # (targets, rows)
    in_training: bool  # whether they are all of the training rows
    seen: bool  # whether they are the table of the first fit or of any update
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


class Effects(NamedTuple):
    """The treatment's average effects on the training rows, after the doubly robust correction."""

    draws: Floats  # (2, levels but the control, replicates): on all rows, and on the treated
    poor_overlap: Ints  # the positions of the rows that could hardly have had another level


@dataclass(frozen=True)
class Fitted:
    """Everything that a fitted estimator knows, and that a model file stores."""

    schema: Schema
    targets: Targets
    posterior: Posterior
    diagnostics: Diagnostics
    rows: int
    weight: float  # the sum of the rows' weights
    fingerprint: str  # a hash of the training table, and of each update's after a space
    relevance: Floats  # (draws, columns in use)
    trace: Floats  # (chains, draws): the log likelihood per row
    conformal_scores: Floats | None = None  # (rows, outcomes), once calibrated
    widths: Widths | None = None  # if the width was sampled
    follow_up: FollowUp | None = None  # if any row was censored
    spread: Floats | None = None  # (outcomes,): the sd that `relevance` is a share of
    sketch: BloomFilter | None = None  # recognises training rows without storing them
    counted: bool = False  # whether its weights were frequencies
    smooth: GaussianProcess | None = None  # guides experiment design, if the rows were few
    effects: Effects | None = None  # if there is a treatment

    @property
    def tables(self) -> list[str]:
        """The hashes of the tables that the model has learned from, in order."""
        return self.fingerprint.split()

    def repeats(self, weight: Floats) -> Floats:
        """Return how many independent outcomes each row stands for: its frequency, or else 1."""
        are_frequencies = self.counted and not np.any(weight % 1)
        return np.maximum(weight, 1) if are_frequencies else np.ones(weight.shape)

    def revealed(self, X: Any) -> "Fitted":
        """Return a copy in which the hashed rare labels that occur in X have their text back."""
        with notes.silenced():
            frame = self.schema.select(X)
        columns = (
            column.revealed(frame[column.name]) if isinstance(column, Category) else column
            for column in self.schema.columns
        )
        return replace(self, schema=replace(self.schema, columns=tuple(columns)))

    def predictive(self, inputs: Inputs) -> Any:
        """Return the posterior predictive distribution of the encoded rows."""
        last = None if self.follow_up is None else self.follow_up.last
        return predictive(self.posterior, self.targets, inputs, last)

    def interval(self, distribution: Predictive, level: float) -> Floats:
        """Return central prediction intervals, which are split-conformal once calibrated."""
        if self.conformal_scores is None:
            return distribution.quantile([(1 - level) / 2, (1 + level) / 2])
        return conformal_interval(distribution, self.conformal_scores, level, self.posterior)

    def measure(self, X: Any, y: Any) -> Measured:
        """Read the targets of a table, with their weights and censoring."""
        frame, bounds = self.schema.select(X), self.targets.read(y)
        check_length(len(frame), bounds.low)
        if absent := [role.name for role in self.schema.roles if role.name not in frame]:
            notes.note(
                f"The table has no column {checks.listing(absent)}, so its targets are taken to be "
                "exact, and of equal weight."
            )
        return measure(self.schema.roles, frame, self.targets.names, bounds)

    def observe(self, X: Any, y: Any, new_classes: bool = False) -> Observed:
        """Encode a table and its targets, and keep the rows that have a target."""
        inputs, measured = self.schema.encode(X), self.measure(X, y)
        if not new_classes or self.targets.classes is None:
            self.posterior.likelihood.check_measured(self.targets.names, measured)
        rows = np.flatnonzero(rows_that_count(measured.y, measured.weight))
        digest = fingerprint(inputs.values, measured.y)
        return Observed(
            np.arange(len(inputs)),
            replace(inputs, fields=inputs.fields | measured.fields),
            np.where(measured.weight > 0, measured.y, np.nan),
            digest == self.fingerprint,
            digest in self.tables,
            measured.weight,
            measured.bounds,
        ).take(rows)

    def calibrated(self, observed: Observed) -> "Fitted":
        """Return a copy with conformal scores from those of the rows that were not in training."""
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
    """Return the targets, with each censored one imputed from the predictive distribution."""
    y, censored = observed.y, observed.bounds.censored & (observed.weight > 0)
    if not censored.any():
        return y
    return np.where(censored, distribution._imputed(np.nan_to_num(y.T)).reshape(y.T.shape).T, y)


def predictive(
    posterior: Posterior, targets: Targets, inputs: Inputs, last: Floats | None = None
) -> Any:
    """Return the predictive distribution that suits the targets, which are numbers or classes."""
    kind = Predictive if targets.classes is None else ClassPredictive
    return kind(posterior, inputs, targets.flat, last)
