"""Predict the rows that a fit held out, with the draws that have not seen them and a baseline."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from dubito.common.arrays import Floats, Ints
from dubito.common.caching import cached
from dubito.data.bounds import EXACT
from dubito.data.inputs import SEEDS, Inputs
from dubito.diagnostics.held_out import LEVEL
from dubito.model.model import Member
from dubito.prediction.mixture import PredictiveMixture, share_inside
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import FOLDS, TrainingTable

_MOST_ROWS, _NOISE_DRAWS = 1000, 32  # the rows are counted per fold
_LEAST_BLOCKS = 8
_MOST_BASELINE_ROWS = 5000
_PENALTIES = 10.0 ** np.arange(-3, 5)


class OutOfFold:
    """The held-out rows, fold after fold, and the draws that have not seen them.

    `folds` holds each fold's held-out rows, `others` its training rows, and `pools` its posterior.
    An argument `repair` is a recalibration factor for `with_wider_noise`.
    """

    def __init__(
        self,
        posterior: Posterior,
        draws: dict[int, list[Member]],
        table: TrainingTable,
        folds: Ints | None = None,
    ) -> None:
        """Collect the rows of each fold in `draws`. Given `folds` do not hold groups out whole."""
        blocks, self.group = table.held_together(FOLDS) if folds is None else (table.blocks, None)
        fold_of_row, rng = table.folds(FOLDS) if folds is None else folds, np.random.default_rng(0)
        self.folds = [rng.permutation(np.flatnonzero(fold_of_row == k))[:_MOST_ROWS] for k in draws]
        self.others = [rng.permutation(np.flatnonzero(fold_of_row != k)) for k in draws]
        self.pools = [
            replace(posterior, members=tuple(members), n_jobs=1) for members in draws.values()
        ]
        self.table, self.posterior, rows = table, posterior, np.concatenate(self.folds)
        self.y, self.weight = np.nan_to_num(table.y[:, rows]), table.weight[:, rows]
        self.labels = blocks  # of all rows; those that share one were held out together
        self.blocks = np.unique(blocks[rows], return_inverse=True)[1]
        self.exact = table.fields["side"][:, rows] == EXACT if "side" in table.fields else True

    def map(self, function: Callable[[Any, Floats], Floats], repair: Any = 1.0) -> Floats:
        """Apply a function of the draws' distributions and the targets to all held-out rows."""
        parts = []
        for pool, rows in zip(self.pools, self.folds, strict=True):
            y, pool = np.nan_to_num(self.table.y[:, rows]), with_wider_noise(pool, repair)
            if len(rows):
                of_block = lambda each, at, y=y: function(each, y[:, at])  # noqa: E731
                parts.append(pool.map_rows(of_block, self._as_new(rows)))
        return np.concatenate(parts, axis=-1)

    def _as_new(self, rows: Ints) -> Inputs:
        """Return the rows' inputs, in which a group that was held out whole counts as new."""
        inputs = self.table.inputs(rows)
        if self.group is None:
            return inputs
        seeds = inputs.values[:, list(self.table.schema.coded_features[1])].T
        inputs.values[:, self.group] = 0
        return replace(inputs, fields=inputs.fields | {SEEDS: seeds})

    def limits(self, repair: Any = 1.0) -> Floats:
        """Return the predictive P(Y < y) and P(Y ≤ y), with shape (2, targets, rows)."""
        return self.map(lambda each, y: PredictiveMixture(each).cdf_limits(y), repair)

    @cached
    def limits_of_the_fit(self) -> Floats:
        """The `limits` under the whole fit, which has seen these rows and so bounds coverage.

        That matters where the held-out draws came so early in their chains that they are vague.
        """
        whole = copy.copy(self)
        whole.pools = [self.posterior.thinned(_NOISE_DRAWS)] * len(self.pools)
        return whole.limits()

    def inside(self, repair: Any = 1.0) -> Floats:
        """Return the probability that each row lies in its central 90% interval."""
        return share_inside(self.limits(repair), LEVEL)

    def crps(self, repair: Any = 1.0) -> Floats:
        """Return the CRPS, E|Y - y| - E|Y - Y'| / 2, estimated without bias from a few samples."""
        rng = np.random.default_rng(0)

        def of_block(each: Any, y: Floats) -> Floats:
            drawn = np.sort(np.concatenate([each.sample(rng) for _ in range(4)]), axis=0)
            weights = np.linspace(-1, 1, len(drawn))[:, None, None]
            return np.mean(np.abs(drawn - y) - weights * drawn, axis=0)

        return self.map(of_block, repair)

    def log_loss(self, repair: Any = 1.0) -> Floats:
        """Return the negative log predictive density of each target and row."""

        def of_block(each: Any, y: Floats) -> Floats:
            logs = each.log_density(y)
            return np.log(len(logs)) - logsumexp(logs, axis=0)

        return self.map(of_block, repair)

    def gain_to_come(self, inside: Floats, target: int) -> float:
        """Return the coverage that the fit's further chains are expected to add.

        If the shortfall of n chains falls as 1 / n, that is half of what the second chain added.
        """
        if sum(len(member.draws) for member in self.posterior.members) <= len(
            self.pools[0].members
        ):
            return 0.0
        single, covered = copy.copy(self), []
        for k in (0, -1):
            single.pools = [replace(pool, members=(pool.members[k],)) for pool in self.pools]
            covered.append(self.mean(single.inside()[target], target)[0])
        return max(0.0, self.mean(inside, target)[0] - sum(covered) / 2) / 2

    def noise_ratio(self, target: int) -> float:
        """Return the median ratio of the noise sd under the held-out draws to the whole fit's."""

        def noise(each: Any, _: Any) -> Floats:
            return each.variance().mean(axis=0) ** 0.5

        rows = self._as_new(np.concatenate(self.folds))
        whole = self.posterior.thinned(_NOISE_DRAWS).map_rows(noise, rows)[target]
        plain = copy.copy(self)
        plain.pools = [replace(pool, local=None) for pool in self.pools]
        return float(np.median(plain.map(noise)[target] / np.maximum(whole, 1e-300)))

    def mean(self, values: Floats, target: int = 0) -> tuple[float, float]:
        """Return the weighted mean of the values, and its standard error clustered by block."""
        weight = self.weight[target]
        mean = float(np.average(values, weights=weight))
        if self.table.counted and self.group is None:
            return mean, np.sqrt(weight @ (values - mean) ** 2) / weight.sum()
        sums = np.bincount(self.blocks, weight * (values - mean)) / weight.sum()
        return mean, float(np.linalg.norm(sums)) if len(sums) >= _LEAST_BLOCKS else np.inf

    def count(self, weight: Floats) -> int:
        """Return the number of rows with any weight, or the sum of their frequencies."""
        return int(weight.max(axis=0).sum() if self.table.counted else weight.any(axis=0).sum())


def with_wider_noise(posterior: Posterior, repair: Any) -> Posterior:
    """Return the posterior with its noise multiplied, or its logits divided, by `repair`."""
    units = posterior.units._replace(spread=posterior.units.spread * repair)
    return replace(posterior, units=units)


def plain_predictions(table: TrainingTable, unknown: int | None) -> Callable[[Ints, Ints], Floats]:
    """Return the baseline: ridge or logistic regression on all features but `unknown`.

    The result takes the rows to fit and the rows to predict, and returns (outcomes, rows).
    """
    import joblib  # both are slow to import, and only a fit needs them
    from sklearn import linear_model

    x = table.uncoded()
    x = x if unknown is None else x * (np.arange(x.shape[1]) != unknown)
    size = np.ones(len(x)) * np.ravel(table.fields.get("exposure", table.fields.get("trials", 1)))

    def of_number(y: Floats, weight: Floats, seen: Ints, new: Ints) -> Floats:
        seen = seen[weight[seen] > 0][:_MOST_BASELINE_ROWS]
        if len(seen) < 2 or not len(new):
            return np.full(len(new), np.average(y[weight > 0]))
        rates, weight = y[seen] / size[seen], (weight * size)[seen]
        ridge = linear_model.RidgeCV(_PENALTIES).fit(x[seen], rates, weight / weight.mean())
        return ridge.predict(x[new]) * size[new]

    def of_classes(seen: Ints, new: Ints) -> Floats:
        seen, count = seen[:_MOST_BASELINE_ROWS], len(table.targets.classes)
        codes, weight = table.y[0, seen].astype(int), table.weight[0, seen]
        probabilities = np.zeros((count, len(new)))
        probabilities[codes[0]] = 1
        if np.ptp(codes) and len(new):
            strength = min(1.0, 10 / x.shape[1])
            logistic = linear_model.LogisticRegression(C=strength, max_iter=2000, tol=1e-3)
            probabilities[np.unique(codes)] = (
                logistic.fit(x[seen], codes, weight).predict_proba(x[new]).T
            )
        return (weight.sum() * probabilities + 1 / count) / (weight.sum() + 1)

    def predict(seen: Ints, new: Ints) -> Floats:
        with joblib.parallel_config("sequential"):
            if table.targets.classes is not None:
                return of_classes(seen, new)
            each = zip(table.y, table.weight, strict=True)
            return np.array([of_number(y, weight, seen, new) for y, weight in each])

    return predict
