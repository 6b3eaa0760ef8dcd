"""Score a model's predictions on rows whose targets are known or censored.

A censored row lies between `low` and `high`, both included, as in `Bounds.ends`.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.data.targets import Targets
from dubito.model.likelihoods.base import ForPositives
from dubito.model.likelihoods.wrappers import Wrapper
from dubito.prediction import classes
from dubito.prediction.fitted import Fitted, Observed, completed, predictive
from dubito.prediction.mixture import share_inside

_MOST_PAIRED_ROWS = 5000
_BRIER_TIMES = 20
LEAST_PROBABILITY = 1e-15


def kaplan_meier(times: Floats, happened: Mask, weight: Floats, at: Floats) -> Floats:
    """Return the survival function at each of `at` (Kaplan and Meier, 1958)."""
    moments, which = np.unique(times, return_inverse=True)
    at_risk = np.cumsum(np.bincount(which, weight)[::-1])[::-1]
    steps = np.cumprod(1 - np.bincount(which, weight * happened) / at_risk)
    return np.append(1.0, steps)[np.searchsorted(moments, at, "right")]


def observed_survival(low: Floats, high: Floats, weight: Floats, at: Floats) -> Floats:
    """Return the Kaplan-Meier curve, or Turnbull's (1976) with left or interval censoring."""
    if np.all((low == high) | (high == np.inf)):
        return kaplan_meier(low, high < np.inf, weight, at)
    ends = np.append(low, high)
    edges = np.unique(np.quantile(ends[np.isfinite(ends)], np.linspace(0, 1, 300), method="lower"))
    cells = np.arange(len(edges) + 1)[:, None]
    first, last = np.searchsorted(edges, low), np.searchsorted(edges, high)
    allowed = 1.0 * ((first <= cells) & (cells <= last))
    masses = np.full(len(cells), 1 / len(cells))
    for _ in range(300):
        masses *= allowed @ (weight / (masses @ allowed)) / weight.sum()
    return 1 - np.append(0, np.cumsum(masses))[np.searchsorted(edges, at, "right")]


def concordance(low: Floats, high: Floats, weight: Floats, predicted: Floats) -> float:
    """Return the share of comparable pairs that are predicted in order (Harrell, 1982)."""
    rows = np.random.default_rng(0).permutation(len(low))[:_MOST_PAIRED_ROWS]
    known, sampled, weight = high[rows, None] < low[rows], predicted[rows], weight[rows]
    right, tied = (known & order(sampled[:, None], sampled) for order in (np.less, np.equal))
    pairs, right, tied = (
        np.einsum("i,ij,j", weight, part, weight) for part in (known, right, tied)
    )
    return float((right + tied / 2) / pairs) if pairs else np.nan


def grid(low: Floats, high: Floats, share: float = 0.8, count: int = _BRIER_TIMES) -> Floats:
    """Return evenly spaced times that span the central `share` of the recorded values."""
    ends = np.where(low == -np.inf, high, low), np.where(high == np.inf, low, high)
    first, last = np.quantile(ends, [(1 - share) / 2, (1 + share) / 2])
    return np.linspace(first, last, count)


def integrated_brier(low: Floats, high: Floats, weight: Floats, at: Floats, cdf: Floats) -> float:
    """Return the integrated Brier score of Graf and others (1999). `cdf` is (times, rows).

    A row counts while its state is known, with inverse probability of censoring weights.
    """
    censored = high == np.inf
    times = np.where(censored, low, high)
    ended, at_risk = high <= at[:, None], low > at[:, None]
    uncensored = kaplan_meier(times, censored, weight, np.minimum(times, at[:, None]))
    counts = weight * (ended | at_risk) / np.maximum(uncensored, 1e-3)
    totals = np.maximum(counts.sum(axis=1), 1e-300)
    return float(np.mean(np.sum(counts * (cdf - ended) ** 2, axis=1) / totals))


def censored_scores(distribution: Any, low: Floats, high: Floats, weight: Floats) -> list[dict]:
    """Return each target's concordance and integrated Brier score. Arrays are (targets, rows)."""
    medians, counts = distribution.quantile(0.5).reshape(low.T.shape).T, weight > 0
    each = zip(low, high, counts, strict=True)
    grids = np.array([grid(a[k], b[k]) if k.any() else np.zeros(_BRIER_TIMES) for a, b, k in each])
    cdf = np.array([distribution.cdf(at[None]).reshape(low.T.shape).T for at in grids.T])
    return [
        {
            "concordance": concordance(*ends, medians[k, rows]),
            "integrated_brier": integrated_brier(*ends, grids[k], cdf[:, k, rows]),
        }
        for k, rows in enumerate(counts)
        for ends in [(low[k, rows], high[k, rows], weight[k, rows])]
    ]


def score(fitted: Fitted, X: Any, y: Any, level: float = 0.9) -> dict[str, Any]:
    """Return mean scores over the rows with a target. Several targets are also scored singly."""
    checks.fraction("level", level)
    observed = fitted.observe(X, y, new_classes=True)
    if observed.seen:
        notes.note("The model was fitted on these rows, so expect worse scores on new ones.")
    distribution = predictive(fitted.posterior, fitted.targets, observed.inputs)
    if fitted.targets.classes is not None:
        return class_scores(
            fitted.targets, distribution.probabilities, observed.y[0], observed.weight[0]
        )

    known, values = ~np.isnan(observed.y.T), np.nan_to_num(observed.y.T, nan=1.0)
    cells: dict[str, Any] = {"nll": -distribution.log_density(values).reshape(values.shape)}
    if fitted.follow_up is not None or observed.bounds.censored.any():
        each = censored_scores(distribution, *observed.bounds.ends, observed.weight)
        cells |= {name: known * [target[name] for target in each] for name in each[0]}
    else:
        cells["rmse"] = (distribution.mean.reshape(values.shape) - values) ** 2
        cells["crps"] = distribution.crps(values).reshape(values.shape)
    cells["coverage"] = covered(fitted, distribution, observed, level)

    def over(chosen: Mask) -> dict[str, Any]:
        weight = observed.weight.T[chosen]
        means = {
            name: float(np.average(cell[chosen], weights=weight)) for name, cell in cells.items()
        }
        means = {name: mean**0.5 if name == "rmse" else mean for name, mean in means.items()}
        return {"rows": int(chosen.any(axis=1).sum()), **means}

    scores, supports = over(known), fitted.posterior.supports
    if len(supports) == 1 and "rmse" in scores and is_amount(fitted):
        means = distribution.mean.ravel()
        scores = (
            {"rows": 0} | _deviance_scores(values[:, 0], means, observed.weight[0], fitted) | scores
        )
    if any(support.has_masses for support in supports):
        are_whole = all(support.whole for support in supports)
        scores["nll_of"] = "masses" if are_whole else "masses and densities"
    if len(names := fitted.targets.names) > 1:
        masks = {name: known & (np.arange(len(names)) == i) for i, name in enumerate(names)}
        scores["targets"] = {name: over(mask) for name, mask in masks.items() if mask.any()}
    return scores


def covered(fitted: Fitted, distribution: Any, observed: Observed, level: float) -> Floats:
    """Return whether each interval covers its value, as (rows, targets).

    A value on a point mass counts by the fraction of that mass inside the interval.
    """
    values = np.nan_to_num(observed.y.T, nan=1.0)
    if fitted.conformal_scores is None:
        return share_inside(distribution._cdf_limits(values), level).reshape(values.shape)
    ends = fitted.interval(distribution, level).reshape(*values.shape, 2)
    seen = completed(distribution, observed).T
    return np.where((ends[..., 0] <= seen) & (seen <= ends[..., 1]), 1.0, 0.0)


def is_amount(fitted: Fitted, target: int = 0) -> bool:
    """Return whether the target is a count or a positive value, modelled on a log scale."""
    family = fitted.posterior.likelihood.by_target(len(fitted.targets.names))[target]
    while isinstance(family, Wrapper):
        family = family.family
    return isinstance(family, ForPositives)


def _deviance_scores(y: Floats, means: Floats, weight: Floats, fitted: Fitted) -> dict[str, float]:
    """Return the mean Tweedie deviance, and the ratio of the actual to the expected total.

    The power is 1 (Poisson) for counts, 2 (gamma) for positive values, and 1.5 if some are zero.
    """
    from sklearn.metrics import mean_tweedie_deviance  # slow to import

    if y.min() < 0 or means.min() <= 0:
        return {}
    support = fitted.posterior.supports[0]
    power = 1 if support.whole else 1.5 if support.has_masses or not y.min() else 2
    return {
        "deviance": float(mean_tweedie_deviance(y, means, sample_weight=weight, power=power)),
        "actual_to_expected": float(y @ weight / (means @ weight)),
    }


def decision_scores(fitted: Fitted, X: Any, y: Any, costs: dict[str, float]) -> dict[str, float]:
    """Return the cost per row of `decide`, and its precision and recall for the positive class."""
    if (labels := fitted.targets.classes) is None:
        raise ValueError("--cost is for classes, and this model predicts numbers.")
    observed = fitted.observe(X, y, new_classes=True)
    prices = classes.prices(fitted.targets, costs)
    codes, weight = observed.y[0].astype(int), observed.weight[0]
    probabilities = fitted.predictive(observed.inputs).probabilities
    chosen = classes.decide(fitted.targets, probabilities, costs)
    paid = (chosen != codes) * np.where(codes < 0, 1, prices[codes])
    scores = {"cost": float(np.average(paid, weights=weight))}
    if (positive := fitted.targets.positive) is not None:
        hits = weight @ ((chosen == positive) & (codes == positive))
        for name, among in (("precision", chosen == positive), ("recall", codes == positive)):
            scores[name] = float(hits / (weight @ among)) if among.any() else np.nan
        if len(labels) == 2:
            scores["threshold"] = float(prices[1 - positive] / (prices.sum() or 1))
    return scores


def class_scores(
    targets: Targets, probabilities: Floats, codes: Floats, weight: Floats | None = None
) -> dict[str, Any]:
    """Return a classifier's scores. For two classes the Brier score is halved, as in sklearn."""
    if new := int(np.sum(codes < 0)):
        notes.warn(
            f"The class in {checks.counted(new, 'row')} is one that the model has never seen, "
            "so it gets them wrong with certainty."
        )
    truth = codes[:, None] == np.arange(probabilities.shape[1])
    of_truth = np.sum(probabilities * truth, axis=1)
    mean = partial(np.average, weights=weight)
    brier = mean(np.sum((probabilities - truth) ** 2, axis=1) + (codes < 0))
    return {
        "rows": len(codes),
        "log_loss": float(-mean(np.log(np.maximum(of_truth, LEAST_PROBABILITY)))),
        "accuracy": float(mean(probabilities.argmax(axis=1) == codes)),
        "brier": float(brier / 2 if probabilities.shape[1] == 2 else brier),
        **_ranking(probabilities, truth, weight, targets.positive),
        "positive": None if targets.positive is None else targets.outcomes[targets.positive],
    }


def _ranking(
    probabilities: Floats, truth: Mask, weight: Floats | None, positive: int | None
) -> dict[str, float]:
    """Return the AUC and average precision of the positive class, or else their macro averages."""
    from sklearn import metrics  # slow to import

    columns = np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))
    columns = columns if positive is None else columns[columns == positive]

    def mean(of: Any) -> float:
        each = [of(truth[:, k], probabilities[:, k], sample_weight=weight) for k in columns]
        return float(np.mean(each or np.nan))

    auc, precision = mean(metrics.roc_auc_score), mean(metrics.average_precision_score)
    return {"auc": auc, "average_precision": precision}


def coverages(fitted: Fitted, X: Any, y: Any, levels: Sequence[float]) -> dict[str, float]:
    """Return the coverage at each level: of the intervals, or of the prediction sets of classes."""
    if fitted.targets.classes is None:
        return {f"coverage_{level:g}": score(fitted, X, y, level)["coverage"] for level in levels}
    observed, scores = fitted.observe(X, y, new_classes=True), {}
    probabilities = fitted.predictive(observed.inputs).probabilities
    for level in levels:
        sets = classes.sets(fitted.targets, probabilities, fitted.conformal_scores, level, False)
        held = np.any(sets & (np.arange(probabilities.shape[1]) == observed.y.T), axis=1)
        for name, values in (("coverage", held), ("set_size", sets.sum(axis=1))):
            scores[f"{name}_{level:g}"] = float(np.average(values, weights=observed.weight[0]))
    return scores
