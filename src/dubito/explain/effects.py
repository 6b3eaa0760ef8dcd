"""Average treatment effects, with a doubly robust correction on the training rows.

The correction is the one-step posterior of Yiu, Fong, Holmes and Rousseau. To each draw's average
effect it adds that draw's residuals, weighted by the inverse propensity and by a Bayesian
bootstrap. The result is consistent if either the regression or the propensity is.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints, Mask
from dubito.data.inputs import Inputs
from dubito.data.roles import read_roles
from dubito.explain.relevance import bands
from dubito.explain.totals import segments_of
from dubito.model.terms.treatment import Treatment
from dubito.prediction.fitted import Effects, Fitted
from dubito.prediction.outcomes import outcome_index, outcome_title
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import FOLDS, TrainingTable

LEAST_PROPENSITY = 0.02  # Below this for any level, a row has poor overlap.
_REPLICATES, _SLAB_ROWS, _MOST_CLUSTERS = 2000, 4096, 2000
POPULATIONS = "all", "treated"


def treatment_of(posterior: Posterior) -> Treatment | None:
    """Return the model's treatment term, if it has one."""
    return next((term for term in posterior.model.terms if isinstance(term, Treatment)), None)


def arms_of(term: Treatment, inputs: Inputs) -> Mask:
    """Return whether each row has each level, as (levels, rows) with the control first."""
    return inputs.values[:, term.feature] == np.array(term.codes)[:, None]


def _potential_means(posterior: Posterior, term: Treatment, inputs: Inputs, outcome: int) -> Floats:
    """Return each draw's mean for each row under each level, as (levels, draws, rows)."""
    means = []
    for code in term.codes:
        values, unknown = inputs.values.copy(), inputs.unknown
        values[:, term.feature] = code
        if unknown is not None:
            unknown = unknown * (np.arange(values.shape[1]) != term.feature)
        rows = replace(inputs, values=values, unknown=unknown)
        means.append(posterior.map_rows(lambda each, _: each.mean()[:, outcome], rows))
    return np.array(means)


def _summed(values: Floats, labels: Ints, count: int) -> Floats:
    """Return the sums along the last axis for each label."""
    return np.apply_along_axis(lambda line: np.bincount(labels, line, count), -1, values)


def corrected_effects(posterior: Posterior, table: TrainingTable) -> Effects | None:
    """Return draws of the average effects on the training rows, and the rows of poor overlap.

    Groups and duplicates are resampled whole. A censored outcome has no residual, so a table with
    any gets no correction.
    """
    if (term := treatment_of(posterior)) is None:
        return None
    posterior, inputs = posterior.tilted(0.0), table.inputs(slice(None))
    arms, chances, weight = arms_of(term, inputs), term.propensities(table.x.T), table.weight[0]
    outcome = table.targets.positive or 0
    y = np.nan_to_num(table.y[0]) if table.targets.classes is None else table.y[0] == outcome
    rng, levels = np.random.default_rng(0), len(arms)
    clusters = table.held_together(FOLDS)[0] if not table.counted else np.arange(len(y))
    clusters = rng.permutation(clusters.max() + 1)[clusters] % (
        len(y) if table.counted else _MOST_CLUSTERS
    )
    count = clusters.max() + 1
    # The axes are the population, the level whose effect it is, the arm's level, and the row.
    members = np.stack([np.ones(arms[1:].shape), arms[1:]]) * weight
    density = np.stack([np.ones(chances[1:].shape), chances[1:]])[:, :, None]
    inverse = weight * arms * density / np.maximum(chances, LEAST_PROPENSITY)
    plug_in: Any = 0.0
    residuals: Any = 0.0
    squares, epistemic = 1e-300, 0.0
    for start in range(0, len(y), _SLAB_ROWS):
        rows = slice(start, start + _SLAB_ROWS)
        means = _potential_means(posterior, term, inputs[rows], outcome)
        plug_in += np.einsum("plr,ldr->pld", members[..., rows], means[1:] - means[0])
        fits = np.sum(arms[:, None, rows] * means, axis=0)
        squares += np.mean((y[rows] - fits) ** 2, axis=0) @ weight[rows]
        epistemic += fits.var(axis=0) @ weight[rows]
        misses = inverse[..., None, rows] * (y[rows] - means) * ("side" not in table.fields)
        residuals += _summed(misses, clusters[rows], count)
    sizes = weight if table.counted else np.ones(len(y))
    shapes = np.ones(count) if not table.counted else np.bincount(clusters, sizes)
    totals, draws = _summed(inverse, clusters, count), []
    # The draws have seen these rows. On others, their errors would have the epistemic variance too.
    inflation = np.sqrt(1 + epistemic / squares)
    for draw in np.arange(_REPLICATES) % posterior.size:
        bootstrap = rng.gamma(shapes) / np.maximum(shapes, 1e-300)
        by_arm = residuals[..., draw, :] @ bootstrap / (totals @ bootstrap)
        center = residuals[..., draw, :].sum(axis=-1) / totals.sum(axis=-1)
        by_arm = center + inflation * (by_arm - center)
        correction = by_arm[:, np.arange(levels - 1), np.arange(1, levels)] - by_arm[..., 0]
        draws.append(plug_in[..., draw] / members.sum(axis=-1) + correction)
    is_poor = chances.min(axis=0) < LEAST_PROPENSITY
    _warn_of_overlap(term, table.positions[is_poor], len(y))
    return Effects(np.stack(draws, axis=-1).astype(np.float32), table.positions[is_poor])


def _warn_of_overlap(term: Treatment, positions: Ints, rows: int) -> None:
    if len(positions):
        notes.warn(
            f"{len(positions):,} of {rows:,} rows could hardly have had another level of "
            f"{term.column!r} (a propensity under {LEAST_PROPENSITY:g}), such as "
            f"{checks.listing((positions[:5] + 1).tolist())}. Their effects are extrapolations.",
            notes.Extrapolation,
        )


def effect(fitted: Fitted, X: Any, by: Any, on: str, level: float) -> pd.DataFrame:
    """Return the average effect of each level against the control, for each segment."""
    checks.fraction("level", level)
    checks.one_of("value for on", on, POPULATIONS)
    if (term := treatment_of(fitted.posterior)) is None:
        raise ValueError(
            "The model has no treatment. Fit it with roles={'treatment': COLUMN} (--treatment)."
        )
    levels = [fitted.schema.find(term.column)[0].levels[code - 1] for code in term.codes]
    index = pd.Index(levels[1:], name=term.column)
    if X is not None:
        draws, segments = _over_rows(fitted, term, X, by, on)
        if by is not None:
            pairs = segments.to_frame(index=False).merge(index.to_frame(index=False), how="cross")
            index = pd.MultiIndex.from_frame(pairs)
    elif by is not None or fitted.effects is None:
        raise ValueError(
            "A model keeps no rows, and knows only the average effect of its first fit. For "
            "segments, or after an update, give the rows as X (DATA)."
        )
    else:
        draws = fitted.effects.draws[POPULATIONS.index(on)].astype(float).T
    summary = bands(draws, level) | {"sd": draws.std(axis=0)}
    table = pd.DataFrame(summary, index)[["mean", "sd", "lower", "upper"]].dropna()
    title = outcome_title(fitted.targets, outcome_index(fitted.targets, None))
    table.attrs |= {"outcome": title, "control": levels[0]}
    return table


def _over_rows(fitted: Fitted, term: Treatment, X: Any, by: Any, on: str) -> tuple[Floats, Any]:
    """Return draws of the average effects, (draws, segments × levels), and the segments.

    A segment with no row at a level has no effect on the treated, and gets NaN.
    """
    inputs = fitted.posterior.together(fitted.schema.encode(X))
    labels, segments = segments_of(X, by, len(inputs))
    weights = [role for role in fitted.schema.roles if role.role == "weight"]
    stated = read_roles(weights, fitted.schema.select(X), np.ones((1, len(inputs)), bool))
    arms = arms_of(term, inputs)[1:]
    members = (arms if on == "treated" else np.ones(arms.shape)) * stated.get("weight", 1.0)
    if not members.any():
        raise ValueError(f"No row has a level of {term.column!r} but the control. Use on='all'.")
    posterior = replace(fitted.posterior, state_space=None)
    sums: Any = 0.0
    outcome = outcome_index(fitted.targets, None)
    for start in range(0, len(inputs), _SLAB_ROWS):
        rows = slice(start, start + _SLAB_ROWS)
        means = _potential_means(posterior, term, inputs[rows], outcome)
        sums += _summed(
            (means[1:] - means[0]) * members[:, None, rows], labels[rows], len(segments)
        )
    is_poor = term.propensities(inputs.filled().T).min(axis=0) < LEAST_PROPENSITY
    _warn_of_overlap(term, np.flatnonzero(is_poor), len(inputs))
    totals = _summed(members, labels, len(segments))[:, None]
    averages = sums / np.where(totals > 0, totals, np.nan)
    return averages.transpose(1, 2, 0).reshape(posterior.size, -1), segments
