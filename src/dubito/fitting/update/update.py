"""Learn from new rows, without the old ones."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.data.bounds import EXACT, FollowUp
from dubito.data.columns.category import check_labelled
from dubito.data.hashing import fingerprint, row_keys
from dubito.data.inputs import OFFSET, Inputs
from dubito.data.targets import cell_weights, rows_that_count
from dubito.explain.relevance import relevance_draws
from dubito.fitting.config import FitConfig
from dubito.fitting.coreset import rounded, rounding_step, with_coreset
from dubito.fitting.local.term import updated
from dubito.fitting.update import preparation
from dubito.fitting.update.draws import DrawUpdater, is_linear, resampled
from dubito.fitting.update.preparation import information, log_weights, pseudo_inputs
from dubito.io.cells.parser import name_rows
from dubito.model.likelihoods.automatic import AutoFamily
from dubito.model.units import Units
from dubito.prediction.fitted import Fitted
from dubito.prediction.posterior import Posterior
from dubito.preprocessing import duplicates
from dubito.preprocessing.screening import (
    as_columns,
    cells_of,
    strays,
    warn_of_outliers,
    without_limits_at,
)
from dubito.preprocessing.table import TrainingTable

_MOST_SHIFT = 5.0  # a factor; a slip of the decimal point is more


def update(config: FitConfig, old: Fitted, X: Any, y: Any, sample_weight: Any) -> Fitted:
    """Return the model after it has learned from new rows.

    Pseudo-inputs stand for the old rows, which the model does not keep.
    """
    rng = np.random.default_rng([config.seed, old.rows])
    new = _new_rows(old, X, y, sample_weight, config.encoding.literal)
    starts = [preparation.grown(member, new.schema, rng) for member in old.posterior.members]
    members = tuple(start.member(start.points) for start in starts)
    # Rows count without their class's emphasis, which stays the fit's.
    before = replace(
        old.posterior, members=members, fused=True, state_space=None, local=None, coreset=None
    ).tilted(0.0)
    before = replace(before, units=_with_room_for(before, new))
    synthetic, state_space, bare = pseudo_inputs(old, rng), old.posterior.state_space, new.fields
    if state_space:
        new = config.time.without_far_times(state_space, new)
        offsets = config.time.advance_state_space(state_space, before, new)[1]
        new = new._replace(fields=new.fields | {OFFSET: offsets})
        synthetic.fields[OFFSET] = np.zeros((len(offsets), len(synthetic)))
    plain = {name: new.fields[name] for name in synthetic.fields}
    fisher, drawn = information(before, synthetic.followed_by(Inputs(new.x, fields=plain)), rng)
    both = _joined(synthetic, drawn[:, : len(synthetic)], new, old)
    if isinstance(old.posterior.likelihood.by_target(len(new.y))[0], AutoFamily):
        both = _without_outliers(both, len(synthetic), state_space is not None)
    both = _with_usable_values(both)
    is_new = np.arange(len(both.x)) >= len(synthetic)
    if not both.weight[:, is_new].any():
        notes.note("These rows tell the model nothing new, so it stays as it was.")
        return old
    if is_linear(starts[0].model):
        rows = np.flatnonzero(is_new & both.weight.any(axis=0))
        members = resampled(config, before, both.take(rows, both.weight[:, rows]))
        posterior, problems = replace(before, members=members), list[str]()
    else:
        updater = DrawUpdater(before, both, len(synthetic), fisher, int(rng.integers(2**31)))
        posterior, _, problems, _ = updater.moved(config, starts)
    if state_space:
        # It has taken up some of the new rows' noise, so they cannot show that to be less.
        spread = np.maximum(posterior.units.spread, before.units.spread)
        posterior = replace(posterior, units=posterior.units._replace(spread=spread))
        state_space = config.time.advance_state_space(
            state_space, posterior, new._replace(weight=both.weight[:, is_new], fields=bare)
        )[0]
    posterior = posterior.tilted(old.posterior.units.tilt)
    if local := old.posterior.local:
        learned = new._replace(weight=both.weight[:, is_new], fields=bare)
        local = updated(local, replace(posterior, state_space=state_space), learned)
    for problem in problems:
        notes.warn(problem, ConvergenceWarning)
    diagnostics = replace(
        old.diagnostics,
        evidence=None,  # It was that of the old rows.
        warnings=old.diagnostics.warnings + problems,
        misfits=old.diagnostics.misfits + problems,
        strays=np.flatnonzero(~np.isnan(both.strays).all(axis=0)).tolist(),
    )
    if old.conformal_scores is not None:
        notes.warn(
            "The calibration was made before this update. It is kept, but its guarantee is now "
            "only approximate: calibrate again, on rows that the model has not seen."
        )
    weight, total = both.weight.max(axis=0), old.rows + new.given
    final = replace(posterior, fused=None, state_space=state_space, local=local)
    if old.posterior.coreset:
        final = with_coreset(rounded(final, rounding_step(final, both)), both)
    return replace(
        old,
        schema=replace(new.schema, relations=new.schema.relations.spread_as(both.x, weight)),  # type: ignore[union-attr]
        posterior=final,
        diagnostics=diagnostics,
        rows=total,
        weight=old.weight + float(weight[is_new].sum()),
        fingerprint=f"{old.fingerprint} {new.fingerprint}",
        relevance=relevance_draws(posterior, both),
        spread=np.sqrt(old.targets.variances(both.y)),
        effects=None,  # Their correction needs all of the rows.
        smooth=None,  # it cannot learn without the old rows
        follow_up=_followed(old, new),
        sketch=old.sketch and old.sketch.plus(new.keys, total),
    )


def _new_rows(old: Fitted, X: Any, y: Any, sample_weight: Any, literal: bool) -> TrainingTable:
    """Encode the new rows as the fit did, with less weight on any that it has seen."""
    frame = old.schema.select(X)
    if absent := [role.name for role in old.schema.roles if role.name not in frame]:
        raise ValueError(f"An update needs the column {checks.listing(absent)}, as the fit did.")
    measured = old.measure(X, y)
    old.posterior.likelihood.check_measured(old.targets.names, measured)
    weight: Floats = cell_weights(sample_weight, measured.y) * measured.weight
    weight = duplicates.without_negligible(weight)
    rows = np.flatnonzero(kept := rows_that_count(measured.y, weight))
    for group in old.schema.groups:
        check_labelled(group.name, frame[group.name], kept)
    weight *= ~_ruled_out(old, np.where(measured.bounds.censored, np.nan, measured.y))
    schema, encoded = old.schema.widened(frame[kept])
    inputs, values = schema.encode(X), measured.y[:, rows]
    fields = {name: field[:, rows] for name, field in measured.fields.items()}
    cells = cells_of(as_columns(schema, encoded, fields), values, fields, old.targets)
    told = duplicates.evidence(cells, np.maximum(weight[:, rows], 1e-300), literal, old.counted)
    keys = row_keys(inputs.values[rows], values)
    mark = fingerprint(inputs.values, measured.y)
    stated, weight = weight[:, rows].max(axis=0), told.weight * (weight[:, rows] > 0)
    none = np.full(measured.y.shape, np.nan)
    given = inputs.filled()[rows], values, weight, mark, told.blocks, rows, len(rows), none
    new = TrainingTable(schema, old.targets, *given, fields=fields, counted=told.counted, keys=keys)
    if log_weights(old):
        new = new.as_precisions(np.maximum(stated, 1e-30))
    return new._replace(weight=new.weight * _novelty(old, keys, mark))


def _with_room_for(posterior: Posterior, new: TrainingTable) -> Units:
    """Raise the ceiling of a log link to the largest new value, where a refit would put it."""
    units = posterior.units
    if np.isinf(units.ceiling).all():
        return units
    rates = new.y / new.fields.get("exposure", 1)
    largest = np.max(rates, axis=1, keepdims=True, where=new.weight > 0, initial=1e-300)
    needed = (np.log(largest) - units.center) / units.scale
    return units._replace(ceiling=np.maximum(units.ceiling, needed))


def _novelty(old: Fitted, keys: np.ndarray, mark: str) -> Floats:
    """Return each row's probability of being one that the model has not yet learned from."""
    if not old.sketch:
        return np.ones(len(keys))
    if mark in old.tables:
        return np.zeros(len(keys))
    if not (known := old.sketch.known(keys)).any():
        return np.ones(len(keys))
    chance = old.sketch.chance
    new = (1 - known.mean()) / (1 - chance)
    notes.note(
        f"About {1 - new:.0%} of these rows were learned from before, and do not count again."
    )
    return np.where(known, new * chance / known.mean(), 1.0)


def _ruled_out(old: Fitted, values: Floats) -> Mask:
    """Return which values lie outside the support of an automatic family, and warn of them."""
    each, impossible = old.posterior.likelihood.by_target(len(values)), np.zeros(values.shape, bool)
    for name, family, y, outside in zip(old.targets.names, each, values, impossible, strict=True):
        if isinstance(family, AutoFamily):
            outside[:] = ~family.family.supports(y) & ~np.isnan(y)
        if outside.any():
            notes.warn(
                f"The target {name!r} is {name_rows(outside, None, y)}, which the family chosen at "
                "the first fit rules out, so the update learns nothing there. Fit anew on all rows."
            )
    return impossible


def _joined(synthetic: Inputs, drawn: Floats, new: TrainingTable, old: Fitted) -> TrainingTable:
    """Put the pseudo-inputs first, weighted as the old rows were. A censored row counts half."""
    told = old.weight * (1 if old.follow_up is None else (1 + old.follow_up.exact.mean()) / 2)
    theirs = {"side": 0 * drawn} | synthetic.fields
    return new._replace(
        x=np.vstack([synthetic.values, new.x]),
        y=np.hstack([drawn, new.y]),
        weight=np.hstack([np.full(drawn.shape, told / len(synthetic)), new.weight]),
        blocks=np.append(np.arange(len(synthetic)), len(synthetic) + new.blocks),
        positions=np.append(np.full(len(synthetic), -1), new.positions),
        fields={
            name: np.hstack([theirs.get(name, drawn), field]) for name, field in new.fields.items()
        },
    )


def _without_outliers(both: TrainingTable, first: int, may_shift: bool) -> TrainingTable:
    """Give no weight to outliers among the new rows, which begin at `first`.

    Where the level `may_shift` in time, a far value could be the first of a run. So it is an error
    only if it is also many times as large as any old one.
    """
    exact = (both.weight > 0) & (both.fields.get("side", EXACT) == EXACT)
    size = np.ravel(both.fields.get("exposure", 1))
    far = np.array(
        [
            strays(lambda: both.x, y / size, is_exact)
            for y, is_exact in zip(both.y, exact, strict=True)
        ]
    )
    far[:, :first] = False
    if may_shift:
        sizes = np.abs(both.y / size)
        far &= sizes > _MOST_SHIFT * sizes[:, :first].max(axis=1, keepdims=True)
    both = both._replace(strays=both.with_strays(far))
    warn_of_outliers(both.targets.names, both.strays)
    return both._replace(weight=both.weight * ~far)


def _with_usable_values(both: TrainingTable) -> TrainingTable:
    """Give each cell of no weight a typical value, so that its density stays finite."""
    idle = both.weight == 0
    y = np.where(
        idle, np.quantile(both.y[:, both.positions < 0], 0.5, 1, method="lower")[:, None], both.y
    )
    return both._replace(y=y, fields=without_limits_at(idle, both.fields, y))


def _followed(old: Fitted, new: TrainingTable) -> FollowUp | None:
    """Return the summary of the follow-up with the new rows in it, if any row is censored."""
    if old.follow_up is None and "side" not in new.fields:
        return None
    side, limit = new.fields.get("side", 0 * new.weight), new.fields.get("limit", new.y)
    last = np.max(limit, axis=1, where=new.weight > 0, initial=-np.inf)
    before = old.follow_up or FollowUp(np.full(len(last), np.inf), np.ones(len(last)))
    exact = old.weight * before.exact + np.sum(new.weight * (side == EXACT), axis=1)
    return FollowUp(np.maximum(before.last, last), exact / (old.weight + new.weight.sum(axis=1)))
