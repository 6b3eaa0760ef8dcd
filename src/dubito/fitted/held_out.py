"""What a model says of rows as if it had not seen them.

For its own training rows that takes leave-one-out importance weights. For other rows, equal ones.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.encoding.columns.category import Category
from dubito.fitted.fitted import Fitted, Observed
from dubito.fitted.posterior import log_likelihoods
from dubito.fitted.psis import RELIABLE_K, smoothed_log_weights


class HeldOut(NamedTuple):
    log_density: Floats  # (rows,)
    pareto_k: Floats  # (rows,); 0 for rows that were not in training
    mean: Floats  # (targets or classes, rows)
    pit: Floats  # (targets, rows): the predictive CDF at the observation; empty for classes


def caveats(fitted: Fitted, observed: Observed) -> list[str]:
    """Why the scores of these rows may be too kind, Pareto k aside."""
    if not observed.in_training:
        return ["An updated model has seen these rows, so its scores flatter it."] * observed.seen
    encoded = [c.name for c in fitted.schema.used if isinstance(c, Category) and c.effects]
    found = [
        f"The many categories of {checks.listing(encoded)} are encoded with each row's own target, "
        "so leave-one-out flatters the model. Use held-out rows or `dubito cv`."
    ] * bool(encoded)
    if not np.isclose(fitted.weight, fitted.rows):
        found.append("Leave-one-out takes each row's weight as 1, and the fit had other weights.")
    return found


def held_out(fitted: Fitted, observed: Observed, name: str = "the model") -> HeldOut:
    posterior = fitted.posterior
    for caveat in caveats(fitted, observed):
        notes.warn(caveat, notes.FlatteringScore)

    def of_block(each: Any, rows: slice) -> Floats:
        y = observed.y[:, rows]
        log_likelihood = log_likelihoods(each, y).sum(axis=1)
        if observed.in_training:
            log_weights, k = smoothed_log_weights(-log_likelihood)
        else:
            log_weights = np.full(log_likelihood.shape, -np.log(posterior.size))
            k = np.zeros(y.shape[1])
        parts = each.mean(), each.mid_cdf(np.nan_to_num(y))
        means = [np.sum(np.exp(log_weights)[:, None] * part, axis=0) for part in parts]
        return np.vstack([logsumexp(log_weights + log_likelihood, axis=0), k, *means])

    joined = posterior.map_rows(of_block, observed.inputs)
    split = 2 + len(fitted.targets.outcomes)
    if unreliable := int(np.sum(joined[1] > RELIABLE_K)):
        notes.warn(
            f"Leave-one-out is unreliable for {checks.counted(unreliable, 'row')} of "
            f"{joined.shape[1]:,} in {name} (Pareto k above {RELIABLE_K}), and flatters it there. "
            "If they are many, use held-out rows or `dubito cv`.",
            notes.FlatteringScore,
        )
    return HeldOut(joined[0], joined[1], joined[2:split], joined[split:])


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
