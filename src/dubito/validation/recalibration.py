"""Score a fit on the rows that its chains held out, and recalibrate it if it is overconfident.

The held-out draws are few and have seen four fifths of the rows, so the scores are pessimistic.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from dubito.common.arrays import Floats, Ints
from dubito.diagnostics.held_out import LEVEL, LEVELS, HeldOutSummary
from dubito.model.model import Member
from dubito.prediction.mixture import recalibrated, share_inside
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import TrainingTable
from dubito.validation.out_of_fold import OutOfFold, plain_predictions, with_wider_noise
from dubito.validation.predictive_checks import MOST_BIAS

_ERRORS = 2.3  # standard errors that are put down to chance
_HANDICAP = 0.035  # the coverage that so few draws and chains usually lose against the whole fit
# What the verdict allows beyond chance, in coverage: in units of √(level (1 - level)).
_MOST_UNDER, _MOST_OVER = 0.2, 0.3
_CHAIN_ERROR = 2.0  # rows; on a small table, one chain can be overconfident on all of its fold
_COLLAPSED, _WORSE_THAN_A_GUESS = 0.76, 1.1  # a coverage, and a ratio of log losses
_MOST_WIDENING, _HALVINGS = 256.0, 9
_UPDATE_SLACK = 0.01  # in coverage; a proximal update suffers more from the loss of a fold
_FACTORS = 2.0 ** np.arange(-2, 2.1, 0.5)
_TEMPERATURES = 2.0 ** np.arange(0.25, 3.1, 0.25)


class CheckResult(NamedTuple):
    """The recalibrated posterior, its held-out summary (`unseen`), and any warnings."""

    posterior: Posterior
    unseen: HeldOutSummary | None = None
    problems: list[str] = []  # noqa: RUF012
    overfitted: bool = False  # whether it is so overconfident that it needs a tempered refit


def check(held: OutOfFold, may_recalibrate: bool) -> CheckResult:
    """Score the held-out rows, and recalibrate the posterior if that is allowed and needed."""
    posterior, table = held.posterior, held.table
    baseline = np.hstack(list(map(plain_predictions(table, held.group), held.others, held.folds)))
    if table.targets.classes is None:
        summary, posterior, problems = _check_numbers(held, baseline, may_recalibrate)
    else:
        summary, repair = _check_classes(held, baseline, may_recalibrate)
        posterior, problems = with_wider_noise(posterior, repair), []
    if held.group is not None:
        summary = replace(summary, groups=table.schema.feature_names[held.group])
    else:
        summary = replace(summary, regions=table.region_words)
    if summary.targets:
        each = {
            name: replace(of_target, groups=summary.groups, regions=summary.regions)
            for name, of_target in summary.targets.items()
        }
        summary = replace(summary, targets=each)
    return CheckResult(posterior, summary, problems, _is_overfitted(held, summary))


def _is_overfitted(held: OutOfFold, summary: HeldOutSummary) -> bool:
    """Return whether coverage has collapsed, or the log loss is far worse than the base rates'."""
    if summary.coverage is None:
        shares = np.bincount(held.y[0].astype(int), held.weight[0]) / held.weight.sum()
        guess = max(np.sum(scipy.special.entr(shares)), summary.baseline)
        return bool(summary.loss > _WORSE_THAN_A_GUESS * guess + _CHAIN_ERROR / summary.rows)
    if all((of_target.coverage or 0) > _COLLAPSED for of_target in summary.by_target.values()):
        return False
    return any(
        held.weight[k].any()
        and held.mean(inside, k)[0] <= _COLLAPSED
        and _coverage_to_restore(held, inside, k)
        for k, inside in enumerate(held.inside())
    )


def recheck(
    posterior: Posterior,
    draws: dict[int, list[Member]],
    new: TrainingTable,
    folds: Ints,
    rows: float,
) -> CheckResult:
    """Rescale the noise after an update, to its most probable value given old and new rows.

    `rows` is the number of old rows, for which the present noise is taken to be right.
    """
    if new.counted or not (held := OutOfFold(posterior, draws, new, folds)).weight.any():
        return CheckResult(posterior)
    losses = [
        np.sum(np.where(held.weight > 0, held.log_loss(f), 0) * held.weight, 1) for f in _FACTORS
    ]
    total = scipy.interpolate.PchipInterpolator(np.log(_FACTORS), np.nan_to_num(losses))
    logs = np.linspace(np.log(_FACTORS[0]), np.log(_FACTORS[-1]), 513)
    of_old = rows * (logs + (np.exp(-2 * logs) - 1) / 2)  # for normal noise that was right
    repair = np.exp(logs[np.argmin(total(logs) + of_old[:, None], axis=0)])[:, None]
    problems = []
    for k, inside in enumerate(held.inside(repair) if new.targets.classes is None else []):
        if held.weight[k].any() and _coverage_to_restore(held, inside + _UPDATE_SLACK, k):
            problems.append(
                f"The 90% intervals of {new.targets.names[k]!r} cover only "
                f"{held.mean(inside, k)[0]:.0%} of the update's rows when held out. They "
                "are noisier than the old ones, or too unlike them. Fit anew on all rows."
            )
    return CheckResult(with_wider_noise(posterior, repair), None, problems)


def _check_classes(
    held: OutOfFold, baseline: Floats, may_recalibrate: bool
) -> tuple[HeldOutSummary, float]:
    """Return the summary, and the temperature of the logits, which is 1 unless it clearly helps."""
    losses = held.log_loss()[0]
    baseline_losses = -np.log(np.take_along_axis(baseline, held.y.astype(int), 0)[0])
    summary = HeldOutSummary(
        held.count(held.weight), held.mean(losses)[0], held.mean(baseline_losses)[0], None
    )
    repair, best = 1.0, losses
    for temperature in _TEMPERATURES if may_recalibrate else []:
        if held.mean(tried := held.log_loss(temperature)[0])[0] >= held.mean(best)[0]:
            break
        repair, best = float(temperature), tried
    gain, error = held.mean(losses - best)
    if not gain > _ERRORS * error:
        return summary, 1.0
    return replace(summary, repair=repair, repaired=float(held.mean(best)[0])), repair


def _check_numbers(
    held: OutOfFold, plain: Floats, may_recalibrate: bool
) -> tuple[HeldOutSummary, Posterior, list[str]]:
    """Return the summary, the recalibrated posterior, and warnings of any misfit that remains."""
    names, inside = held.table.targets.names, held.inside()
    means = held.map(lambda each, _: each.mean().mean(axis=0))
    scored = held.weight * held.exact  # a censored row has no error to speak of
    scored = np.where(scored.any(axis=1, keepdims=True), scored, held.weight)

    def over(targets: list[int]) -> HeldOutSummary:
        loss, baseline = (
            float(np.average((predicted - held.y)[targets] ** 2, weights=scored[targets]) ** 0.5)
            for predicted in (means, plain)
        )
        covered = float(np.average(inside[targets], weights=held.weight[targets]))
        return HeldOutSummary(held.count(held.weight[targets]), loss, baseline, covered)

    each, repairs, problems = {}, np.ones((len(names), 1)), []
    for k in np.flatnonzero(held.weight.any(axis=1)).tolist():
        each[names[k]] = summary = over([k])
        if _coverage_to_restore(held, inside[k], k) is None:
            continue
        gain = held.gain_to_come(inside[k], k)
        if (aim := _coverage_to_restore(held, inside[k] + gain, k)) is None:
            continue
        if may_recalibrate and (widened := _widening(held, k, aim - gain)):
            # The whole fit may already allow for more noise than those chains did.
            repairs[k] = factor = max(1.0, widened[0] * min(1.0, held.noise_ratio(k)))
            if factor > 1:
                each[names[k]] = replace(summary, repair=factor, repaired=widened[1])
        else:
            problems.append(
                f"The 90% intervals of {names[k]!r} cover only {summary.coverage:.0%} of the rows "
                "that were held out. Leave the likelihood, the prior and the method at their "
                "defaults, name any groups, or calibrate on rows that the fit has not seen."
            )
    limits, crps = held.limits(repairs), held.crps(repairs)
    # Forecasts and new groups have other errors than the rows that the map would come from.
    may_narrow = may_recalibrate and not (
        held.table.time_index or held.table.schema.groups or held.table.clusters
    )
    maps = _narrowing(held, repairs) if may_narrow else None
    posterior = replace(with_wider_noise(held.posterior, repairs), coverages=maps)
    limits = recalibrated(limits, maps)
    for name, summary in each.items():
        k = names.index(name)
        by_level = {level: share_inside(limits[:, k], level) for level in LEVELS}
        exact = np.average([crps[k], held.y[k], means[k]], axis=1, weights=scored[k]).tolist()
        coverages = {level: held.mean(shares, k)[0] for level, shares in by_level.items()}
        scores = dict(zip(("crps", "actual", "expected"), exact, strict=True))
        each[name] = replace(summary, coverages=coverages, **scores)
        if not problems and (faults := list(_faults(held, k, by_level, means[k]))):
            problems.append(
                f"The model does not suit {name!r}: on the rows that were held out, "
                f"{'; '.join(faults[:3])}. Look for a column that sets some rows apart, leave the "
                "likelihood at its default, or calibrate on rows that the fit has not seen."
            )
    if len(names) == 1:
        return each[names[0]], posterior, problems
    return replace(over(list(range(len(names)))), targets=each), posterior, problems


def _narrowing(held: OutOfFold, repairs: Floats) -> Floats | None:
    """Return the map for `recalibrated`, if central intervals cover too much beyond chance.

    The held-out draws came earlier in their chains. What they cover only because their noise was
    still wider than the fit's does not count.
    """
    ratios = np.array([[max(1.0, held.noise_ratio(k))] for k in range(len(held.y))])
    limits = held.limits(repairs / ratios)
    levels = np.linspace(0, 1, 21)
    excess = np.zeros((len(held.y), len(levels)))
    for k in np.flatnonzero(held.weight.any(axis=1)).tolist():
        for step, level in enumerate(levels[1:-1], 1):
            covered, error = _coverage(held, share_inside(limits[:, k], level), k, level)
            if covered - level > 3 * error:
                seen = held.mean(share_inside(held.limits_of_the_fit[:, k], level), k)[0]
                handicap = _HANDICAP * np.sqrt(level * (1 - level) / LEVEL / (1 - LEVEL))
                trust = 1 - (3 * error / (covered - level)) ** 4
                excess[k, step] = trust * max(0, min(seen, covered + handicap) - level)
    return np.maximum.accumulate(levels + excess, axis=1) if excess.any() else None


def _faults(
    held: OutOfFold, target: int, inside: dict[float, Floats], means: Floats
) -> Iterator[str]:
    """Yield the levels whose coverage is off, and any bias of the mean, beyond chance."""
    blocks = held.count(held.weight)
    if held.group is not None or held.table.clusters:
        blocks = held.blocks.max() + 1
    errors = scipy.stats.t.isf(0.002, max(1, blocks - 1))
    for level, shares in inside.items():
        covered, error = _coverage(held, shares, target, level)
        error = max(error, np.sqrt(level * (1 - level) / blocks))  # a group may miss as a whole
        if covered > level + _MOST_OVER * np.sqrt(level * (1 - level)):
            seen = share_inside(held.limits_of_the_fit[:, target], level)
            covered = max(level, min(covered, held.mean(seen, target)[0]))
        most = (_MOST_UNDER if covered < level else _MOST_OVER) * np.sqrt(level * (1 - level))
        if abs(covered - level) > most + errors * error:
            yield f"{level:.0%} intervals cover {covered:.0%}"
    y = held.y[target]
    (actual, _), (bias, error) = held.mean(y, target), held.mean(means - y, target)
    sd = held.mean((y - actual) ** 2, target)[0] ** 0.5
    # A sample that lacks the tail's rows has a small error of its own, so the model's counts too.
    variances = held.map(lambda each, _: (each.variance() + 0 * each.mean()).mean(axis=0))[target]
    error = max(error, np.sqrt(held.mean(variances, target)[0] / held.count(held.weight)))
    if np.all(held.exact) and abs(bias) > MOST_BIAS * sd + errors * error:
        yield f"the predictions average {actual + bias:.4g}, and the targets {actual:.4g}"


def _coverage(held: OutOfFold, inside: Floats, target: int, level: float) -> tuple[float, float]:
    """Return the coverage, and the standard error that it would have if the level held."""
    covered, error = held.mean(inside, target)
    error *= np.sqrt(level * (1 - level) / max(covered * (1 - covered), 1e-9))
    return covered, np.hypot(error, _CHAIN_ERROR / held.count(held.weight[[target]]))


def _coverage_to_restore(held: OutOfFold, inside: Floats, target: int) -> float | None:
    """Return the coverage to aim for, or None unless it falls short by more than chance.

    Part of a shortfall is still chance, so it is shrunk, as in the James-Stein estimator.
    """
    covered, error = _coverage(held, inside, target, LEVEL)
    if not LEVEL - covered > _HANDICAP + _ERRORS * error:
        return None
    return LEVEL - (error**2 + _HANDICAP**2) / (LEVEL - covered)


def _widening(held: OutOfFold, target: int, aim: float) -> tuple[float, float] | None:
    """Return the least factor of the noise that reaches that coverage, and the coverage reached."""

    def covered(factor: float) -> float:
        return float(held.mean(held.inside(factor)[target], target)[0])

    low, high = 1.0, _MOST_WIDENING
    for _ in range(_HALVINGS):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if covered(middle) >= aim else (middle, high)
    return (high, reached) if (reached := covered(high)) >= aim else None
