"""Score rows as if the model had not seen them.

Training rows are scored by leave-one-out importance sampling. For other rows, the draws have equal
weights.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_softmax, logsumexp, softmax

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.diagnostics.convergence import LEAST_DRAWS, ess
from dubito.prediction.fitted import Fitted, Observed
from dubito.prediction.mixture import recalibrated
from dubito.prediction.posterior import log_likelihoods

# It differs from any seed that simulates a table, or the PIT would correlate with that noise.
_SEED = 902_718_281


def reliable_k(draws: int) -> float:
    """Return the largest Pareto k at which so many draws still give a sound estimate."""
    return float(min(1 - 1 / np.log10(max(draws, 2)), 0.7))


def smoothed_log_weights(
    log_ratios: Floats, efficiency: Floats | float = 1.0
) -> tuple[Floats, Floats]:
    """Return normalised log weights, (draws, rows), and each row's Pareto shape k.

    This is Pareto-smoothed importance sampling (Vehtari et al., 2024), for all rows at once.
    `efficiency` is each row's effective sample size divided by the number of draws; the lower it
    is, the longer is the fitted tail.

    It uses NumPy, so it needs neither ArviZ nor compilation. The tests compare it with ArviZ's.
    """
    draws, rows = log_ratios.shape
    tails = np.broadcast_to(np.ceil(np.minimum(draws / 5, 3 * np.sqrt(draws / efficiency))), rows)
    weights, k = np.empty((draws, rows)), np.empty(rows)
    for tail in np.unique(tails):
        rows_with_tail = tails == tail
        weights[:, rows_with_tail], k[rows_with_tail] = _smoothed(
            log_ratios[:, rows_with_tail], int(tail)
        )
    return weights, k


def _smoothed(log_ratios: Floats, tail: int) -> tuple[Floats, Floats]:
    """Replace the `tail` largest ratios by the quantiles of a generalised Pareto fitted to them."""
    shifted = log_ratios - log_ratios.max(axis=0)
    if tail < 5:
        return log_softmax(shifted, axis=0), np.full(shifted.shape[1], np.inf)
    order = np.argsort(shifted, axis=0)[-tail - 1 :]
    top = np.exp(np.maximum(np.take_along_axis(shifted, order, axis=0), -700))
    with np.errstate(all="ignore"):
        k, sigma = _fit_pareto(top[1:] - top[0])
        levels = (np.arange(tail)[:, None] + 0.5) / tail
        smooth = np.log(top[0] + sigma * np.expm1(-k * np.log1p(-levels)) / k)
    fitted = np.isfinite(smooth).all(axis=0)
    smooth = np.where(fitted, np.minimum(smooth, 0), np.log(top[1:]))
    np.put_along_axis(shifted, order[1:], smooth, axis=0)
    # A tail that cannot be fitted is either flat, which is harmless, or a few huge ratios.
    return log_softmax(shifted, axis=0), np.where(fitted, k, np.where(top[0] > 0.5, 0, np.inf))


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Return the generalised Pareto's shape k and scale, from sorted excesses.

    This is the estimate of Zhang and Stephens (2009), with a weak prior at k = 0.5.
    """
    count = len(excess)
    grid = np.arange(1, 31 + int(count**0.5))[:, None]
    quartile = excess[int(count / 4 + 0.5) - 1]
    theta = 1 / excess[-1] + (1 - np.sqrt(len(grid) / (grid - 0.5))) / (3 * quartile)
    shapes = np.log1p(-theta[:, None] * excess).mean(axis=1)
    weights = softmax(count * (np.log(-theta / shapes) - shapes - 1), axis=0)
    best = np.sum(weights * theta, axis=0)
    k = np.log1p(-best * excess).mean(axis=0)
    return (count * k + 5) / (count + 10), -k / best


class HeldOut(NamedTuple):
    """The leave-one-out or held-out predictions and scores of each row."""

    log_density: Floats  # (rows,)
    pareto_k: Floats  # (rows,); 0 for rows that were not in training
    unreliable: Mask
    mean: Floats  # (targets or classes, rows)
    limits: Floats  # (2, targets, rows): the predictive P(Y < y) and P(Y ≤ y); empty for classes
    pit: Floats  # (targets, rows): drawn between those limits


def caveats(fitted: Fitted, observed: Observed) -> list[str]:
    """Return the reasons, other than Pareto k, why the scores of these rows may be optimistic."""
    if not observed.in_training:
        return ["An updated model has seen these rows, so its scores flatter it."] * observed.seen
    is_tilted = bool(np.any(fitted.posterior.units.tilt))
    weighted = is_tilted or not np.isclose(fitted.weight, fitted.rows)
    learned = any(getattr(column, "learned", False) for column in fitted.schema.used)
    return [
        *["Leave-one-out takes each row's weight as 1, and the fit had other weights."] * weighted,
        *["This older model encodes a category by its rows' own targets. Fit anew."] * learned,
    ]


def held_out(fitted: Fitted, observed: Observed, name: str = "the model") -> HeldOut:
    """Score the rows, and warn where the scores may be optimistic."""
    posterior, draws = fitted.posterior, fitted.diagnostics.draws
    if observed.in_training:  # importance weights cannot take a row out of the local term
        posterior = replace(posterior, local=None)
    else:  # the same draws as give the model's answers
        is_number = fitted.targets.classes is None
        posterior = posterior.for_distributions if is_number else posterior.for_means
    for caveat in caveats(fitted, observed):
        notes.warn(caveat, notes.FlatteringScore)

    def of_block(each: Any, rows: slice) -> Floats:
        y = observed.y[:, rows]
        log_likelihood = log_likelihoods(each, y).sum(axis=1)
        log_weights = np.full(log_likelihood.shape, -np.log(posterior.size))
        k: Floats = np.zeros(y.shape[1])
        if observed.in_training:
            by_chain = log_likelihood.reshape(-1, draws, y.shape[1])
            efficiency = ess(by_chain) / posterior.size if draws >= LEAST_DRAWS else 1.0
            log_weights, k = smoothed_log_weights(-log_likelihood, efficiency)
        parts = each.mean(), *each.cdf_limits(np.nan_to_num(y))
        means = [np.sum(np.exp(log_weights)[:, None] * part, axis=0) for part in parts]
        return np.vstack([logsumexp(log_weights + log_likelihood, axis=0), k, *means])

    log_density, k, *rest = posterior.map_rows(of_block, observed.inputs)
    mean, limits = np.split(np.array(rest), [len(fitted.targets.outcomes)])
    if not observed.in_training and fitted.targets.classes is None:  # the means of `predict`
        few = fitted.posterior.for_means
        mean = few.map_rows(lambda each, _: each.mean().mean(axis=0), few.apart(observed.inputs))
    before, after = limits = recalibrated(limits.reshape(2, -1, len(k)), posterior.coverages)
    pit = before + (after - before) * np.random.default_rng(_SEED).random(before.shape)
    most = reliable_k(posterior.size)
    if (unreliable := observed.in_training & (k > most)).any():
        notes.warn(
            f"Leave-one-out is unreliable for {checks.counted(int(unreliable.sum()), 'row')} of "
            f"{len(k):,} in {name} (Pareto k above {most:.2f}), and flatters it there. "
            "If they are many, use held-out rows or `dubito cv`.",
            notes.FlatteringScore,
        )
    return HeldOut(log_density, k, unreliable, mean, limits, pit)


def table(fitted: Fitted, observed: Observed) -> pd.DataFrame:
    """Return each row's log density, Pareto k, and its mean and PIT or class probabilities."""
    if not observed.in_training:
        notes.note("This is not the training table, so its rows are scored as new ones.")
    scores, names = held_out(fitted, observed), fitted.targets.outcomes
    columns = {"log_density": scores.log_density, "pareto_k": scores.pareto_k}
    if fitted.targets.classes is not None:
        columns |= {f"p_{name}": mean for name, mean in zip(names, scores.mean, strict=True)}
    else:
        for name, mean, pit, y in zip(names, scores.mean, scores.pit, observed.y, strict=True):
            prefix = f"{name}_" * (len(names) > 1)
            columns |= {f"{prefix}mean": mean, f"{prefix}pit": np.where(np.isnan(y), np.nan, pit)}
    return pd.DataFrame(columns, observed.positions)
