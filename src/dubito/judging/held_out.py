"""What a model says of rows as if it had not seen them.

For its own training rows that takes leave-one-out importance weights. For other rows, equal ones.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.core.diagnostics.convergence import LEAST_DRAWS, ess
from dubito.core.fitted.fitted import Fitted, Observed
from dubito.core.fitted.posterior import log_likelihoods
from dubito.core.fitted.recalibration import recalibrated
from dubito.judging.psis import reliable_k, smoothed_log_weights

_SEED = 902_718_281  # unlike any that made a simulated table, whose rows the PIT would then follow


class HeldOut(NamedTuple):
    log_density: Floats  # (rows,)
    pareto_k: Floats  # (rows,); 0 for rows that were not in training
    unreliable: Mask
    mean: Floats  # (targets or classes, rows)
    limits: Floats  # (2, targets, rows): the predictive P(Y < y) and P(Y ≤ y); empty for classes
    pit: Floats  # (targets, rows): drawn between those limits


def caveats(fitted: Fitted, observed: Observed) -> list[str]:
    """Why the scores of these rows may be too kind, Pareto k aside."""
    if not observed.in_training:
        return ["An updated model has seen these rows, so its scores flatter it."] * observed.seen
    weighted = not np.isclose(fitted.weight, fitted.rows) or bool(
        np.any(fitted.posterior.units.tilt)
    )
    learned = any(getattr(column, "learned", False) for column in fitted.schema.used)
    return [
        *["Leave-one-out takes each row's weight as 1, and the fit had other weights."] * weighted,
        *["This older model encodes a category by its rows' own targets. Fit anew."] * learned,
    ]


def held_out(fitted: Fitted, observed: Observed, name: str = "the model") -> HeldOut:
    posterior, draws = fitted.posterior, fitted.diagnostics.draws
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
    if not observed.in_training:
        notes.note("This is not the training table, so its rows are scored as new ones.")
    found, names = held_out(fitted, observed), fitted.targets.outcomes
    columns = {"log_density": found.log_density, "pareto_k": found.pareto_k}
    if fitted.targets.classes is not None:
        columns |= {f"p_{name}": mean for name, mean in zip(names, found.mean, strict=True)}
    else:
        for name, mean, pit, y in zip(names, found.mean, found.pit, observed.y, strict=True):
            prefix = f"{name}_" * (len(names) > 1)
            columns |= {f"{prefix}mean": mean, f"{prefix}pit": np.where(np.isnan(y), np.nan, pit)}
    return pd.DataFrame(columns, observed.positions)
