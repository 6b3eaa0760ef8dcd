"""What a model says of rows as if it had not seen them.

For its own training rows that takes leave-one-out importance weights. For other rows, equal ones.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints
from dubito.common.workers import worker_count
from dubito.diagnostics.psis import RELIABLE_K, smoothed_log_weights
from dubito.estimators import targets
from dubito.estimators.explaining import outcome_names
from dubito.likelihoods.base import Outputs
from dubito.model.fitted import Fitted
from dubito.model.pointwise import pointwise
from dubito.tables.columns.category import Category
from dubito.tables.inputs import Inputs


class Observed(NamedTuple):
    """The rows of a table that have a target."""

    positions: Ints
    inputs: Inputs
    y: Floats  # (targets, rows)
    in_training: bool  # whether they are all of the training rows
    seen: bool  # whether they are that, or the table of the first fit or of an update


class HeldOut(NamedTuple):
    log_density: Floats  # (rows,)
    pareto_k: Floats  # (rows,); 0 for rows that were not in training
    mean: Floats  # (targets or classes, rows)
    pit: Floats  # (targets, rows): the predictive CDF at the observation; empty for classes


def observe(model: Any, X: Any, y: Any) -> Observed:
    inputs, fitted = model._inputs(X), model._fitted
    values = targets.values_for(fitted.targets, y)
    targets.check_length(len(inputs), values)
    targets.check_support(fitted.posterior.likelihood, fitted.targets, values)
    if fitted.targets.classes is not None and np.any(values < 0):
        raise ValueError("The table has classes that the model has never seen. Remove those rows.")
    rows = np.flatnonzero(targets.rows_that_count(values))
    mark = targets.fingerprint(inputs.values, values)
    in_training, seen = mark == fitted.fingerprint, mark in fitted.tables
    return Observed(rows, inputs[rows], values[:, rows], in_training, seen)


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


def held_out(model: Any, observed: Observed, name: str = "the model") -> HeldOut:
    posterior = model._fitted.posterior
    for caveat in caveats(model._fitted, observed):
        notes.warn(caveat)

    def of_block(outputs: Outputs, rows: slice) -> Floats:
        y = observed.y[:, rows]
        function, cells, family = pointwise(posterior, outputs, y)
        log_likelihood = cells.sum(axis=1)
        if observed.in_training:
            log_weights, k = smoothed_log_weights(-log_likelihood)
        else:
            log_weights = np.full(log_likelihood.shape, -np.log(posterior.size))
            k = np.zeros(y.shape[1])
        parts = [function] if family is None else [function, family.mid_cdf(np.nan_to_num(y))]
        means = [np.sum(np.exp(log_weights)[:, None] * part, axis=0) for part in parts]
        return np.vstack([logsumexp(log_weights + log_likelihood, axis=0), k, *means])

    joined = posterior.map_rows(of_block, observed.inputs, worker_count(model.n_jobs))
    split = len(joined) if model._fitted.targets.classes is not None else 2 + len(observed.y)
    if unreliable := int(np.sum(joined[1] > RELIABLE_K)):
        notes.warn(
            f"Leave-one-out is unreliable for {checks.counted(unreliable, 'row')} of "
            f"{joined.shape[1]:,} in {name} (Pareto k above {RELIABLE_K}), and flatters it there. "
            "If they are many, use held-out rows or `dubito cv`."
        )
    return HeldOut(joined[0], joined[1], joined[2:split], joined[split:])


def table(model: Any, X: Any, y: Any) -> pd.DataFrame:
    observed = observe(model, X, y)
    if not observed.in_training:
        notes.note("This is not the training table, so its rows are scored as new ones.")
    found, names = held_out(model, observed), outcome_names(model._fitted)
    columns = {"log_density": found.log_density, "pareto_k": found.pareto_k}
    if model._fitted.targets.classes is not None:
        columns |= {f"p_{name}": mean for name, mean in zip(names, found.mean, strict=True)}
    else:
        for name, mean, pit, y in zip(names, found.mean, found.pit, observed.y, strict=True):
            prefix = f"{name}_" * (len(names) > 1)
            columns |= {f"{prefix}mean": mean, f"{prefix}pit": np.where(np.isnan(y), np.nan, pit)}
    return pd.DataFrame(columns, observed.positions)
