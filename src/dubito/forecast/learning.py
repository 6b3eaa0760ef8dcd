"""Select a layer's seasons, and sample its dynamics with the states integrated out."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp, softmax

from dubito.common.arrays import Floats, Mask
from dubito.forecast.calendar import Period
from dubito.forecast.dynamics import TREND, Dynamics, waves_at
from dubito.forecast.filtering import Cells, Filter
from dubito.forecast.terms import seasons
from dubito.forecast.time_index import TimeIndex

SETS = 10  # A layer keeps this many posterior draws of its dynamics.
# These size the subsample that the dynamics are learned from.
_MOST_CELLS, _LEAST_SERIES, _DRAWS = 3000, 16, 2
# A round's work is counted as cells × proposals × the squared size of the state.
_WORK, _LEAST_TRIED, _MOST_TRIED = 4e7, 64, 192
# These are the most rounds, the least effective sample size, and the nats that seasons must gain.
_ROUNDS, _ENOUGH, _CLEAR_GAIN = 12, 10, 2.0
_MOST_WAVES, _MOST_PERIODS, _LONGEST_PERIOD, _MOST_STATES = 12, 3, 170, 2e7


def learn_dynamics(
    cells: Cells,
    time_index: TimeIndex,
    is_noise_known: bool,
    pooled: bool,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return the layer's seasonal harmonics, and `SETS` posterior draws of its dynamics.

    If the series are `pooled`, the noise is held fixed: what they share is signal, however brief.
    """
    (bins, draws, series), seen = cells.values.shape, np.sum(cells.precision > 0, axis=0)
    count = max(_LEAST_SERIES, _MOST_CELLS // bins)
    some = cells.of_series(np.argsort(rng.random(series) ** (1 / (seen + 1e-9)))[-count:])
    prior = _prior(some, time_index, is_noise_known)
    prior = prior._replace(noise=(prior.noise[0], 0.01)) if pooled else prior
    median, sd = np.array(prior).T[..., None]
    mean = some._replace(values=some.values.mean(axis=1)[:, None, None])
    few = some._replace(values=some.values[:, rng.integers(draws, size=_DRAWS), None])

    def settings(waves: Floats) -> tuple[Floats, float]:
        def log_likelihood(z: Floats) -> Floats:
            return Filter(median * np.exp(sd * z), waves, few, time_index.span).log_likelihood()

        work = few.precision.size * (20 + (TREND + 2 * len(waves)) ** 2)
        tried = int(np.clip(_WORK / work, _LEAST_TRIED, _MOST_TRIED))
        z, fit = posterior_draws(log_likelihood, len(sd), tried, rng)
        return median * np.exp(sd * z), fit

    plain, fit = settings(none := np.zeros((0, 3)))
    kalman = Filter(np.median(plain, axis=1, keepdims=True), none, mean, time_index.span)
    errors = [
        k.error[0, 0] * k.precision[0] ** 0.5 for k in kalman.run(kalman.first(), mean.times[0])
    ]
    waves = _select_waves(np.array(errors), some, time_index)[
        : int(_MOST_STATES / (2 * draws * series))
    ]
    if len(waves) and (seasonal := settings(waves))[1] > fit + _CLEAR_GAIN:
        return waves, seasonal[0]
    return none, plain


def _prior(cells: Cells, time_index: TimeIndex, is_noise_known: bool) -> Dynamics:
    """Return the log-normal prior of each parameter, as its median and the sd of its log."""
    seen = cells.precision > 0
    weight = 1 / (1 / cells.precision[seen] + np.median(1 / cells.precision[seen]))
    size = np.average(np.mean(cells.values**2, axis=1)[seen], weights=weight) ** 0.5
    size, step = float(np.clip(size, 1e-4, 2)), time_index.steps.length / time_index.span
    return Dynamics(
        start=(0.5 * size, 1.5),
        level=(0.2 * size, 2.0),
        slope=(0.15 * size, 2.0),
        damping=(1.0, 1.3),
        fading=(0.04 * size, 2.0),
        memory=(0.15 * step**0.7, 1.3),
        waves=(0.2 * size, 1.2),
        drift=(0.05 * size, 1.5),
        noise=(1.0, 0.01) if is_noise_known else (0.8, 0.9),
        alike=(1e4, 0.01) if is_noise_known else (20.0, 1.2),
        calm=(0.5, 1.5),
        steady=(0.1 * size, 2.0),
    )


def posterior_draws(
    log_likelihood: Callable[[Floats], Floats], size: int, tried: int, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Return draws, as (size, SETS), under a standard normal prior, and the log evidence.

    This is the adaptive multiple importance sampling of Cornuet and others (2012), with weights
    that are tempered while the effective sample size is too small.
    """
    proposals: list[tuple[Floats, Floats]] = [(np.zeros((size, 1)), np.eye(size))]
    points, logs = np.zeros((size, 0)), np.zeros(0)
    for _ in range(_ROUNDS):
        z = rng.normal(size=(size, tried // 2))
        new = proposals[-1][0] + proposals[-1][1] @ np.hstack([z, -z])
        with np.errstate(all="ignore"):
            log_likelihoods = np.nan_to_num(log_likelihood(new), nan=-1e300, neginf=-1e300)
        points, logs = (
            np.hstack([points, new]),
            np.append(logs, log_likelihoods - np.sum(new**2, axis=0) / 2),
        )
        log_proposals = [
            -np.sum(np.linalg.solve(root, points - center) ** 2, 0) / 2
            - np.log(np.diag(root)).sum()
            for center, root in proposals
        ]
        ratios = logs - logsumexp(log_proposals, axis=0)
        if 1 / np.sum(softmax(ratios) ** 2) > 2 * _ENOUGH:
            break
        weights = _tempered_weights(ratios, max(_ENOUGH, tried / 8))
        center, (last, root) = points @ weights[:, None], proposals[-1]
        spread = (points - center) * weights @ (points - center).T
        # The step just taken counts too, or the search would stall on a long slope.
        spread += (center - last) @ (center - last).T / 2 + 0.3 * np.diag(np.diag(spread))
        proposals.append((center, np.linalg.cholesky(0.7 * spread + 0.2 * root @ root.T)))
    picks = np.searchsorted(
        np.cumsum(_tempered_weights(ratios, _ENOUGH / 2)), (np.arange(SETS) + 0.5) / SETS
    )
    return points[:, picks], float(logsumexp(ratios)) - np.log(len(new.T))


def _tempered_weights(logs: Floats, least: float) -> Floats:
    """Return the weights at the highest power whose effective sample size reaches `least`."""
    each = softmax(0.8 ** np.arange(80)[:, None] * logs, axis=1)
    is_enough = 1 / np.sum(each**2, axis=1) >= least
    return each[is_enough.argmax() if is_enough.any() else -1]  # type: ignore[no-any-return]


def _select_waves(errors: Floats, cells: Cells, time_index: TimeIndex) -> Floats:
    """Return the harmonics of the periods that explain the innovations beyond chance.

    Periods are added one by one, and tested on all of the bins and on their later half.
    """
    step, chosen = time_index.steps.length, np.zeros((0, 3))
    periods = list(seasons(time_index).values())
    if not time_index.dated:  # Try whole steps, a year of weeks or days, and the unit itself.
        lengths = [*step * np.append(np.arange(2, _LONGEST_PERIOD), [52.1775, 365.25]), 1.0]
        periods = [
            Period(length) for length in lengths if 1.9 * step < length < time_index.span / 2
        ]
    errors = errors[1:] / (np.sqrt(np.mean(errors[1:] ** 2, axis=0)) + 1e-300)
    errors, seen = np.clip(errors, -3, 3), cells.precision[1:] > 0
    candidates = [_harmonics(period, step) for period in periods]
    bases = [waves_at(waves, cells.times[1:], cells.widths[1:]).T for waves in candidates]
    for _ in range(min(_MOST_PERIODS, len(candidates))):
        tried = [
            (*_explained(errors[first:], seen[first:], basis[first:]), k, first)
            for k, basis in enumerate(bases)
            for first in (0, len(errors) // 2)
        ]
        gain, count, rest, k, first = max(
            tried, key=lambda trial: trial[0] - trial[1] / 2 - 2 * trial[1] ** 0.5
        )
        if not gain > count / 2 + 1.5 * count**0.5 + np.log(len(tried)):
            break
        errors = np.vstack([errors[:first], rest])
        chosen = np.vstack([chosen, candidates.pop(k)])
        del bases[k]
    return chosen[np.sort(np.unique(chosen[:, :2].round(9), axis=0, return_index=True)[1])]


def _harmonics(period: Period, step: float) -> Floats:
    """Return a period's harmonics up to the Nyquist frequency, in the form of `waves_at`."""
    orders = np.arange(1, min(_MOST_WAVES, int(period.mean / step / 2 + 0.1)) + 1.0)
    turns = np.outer(orders / period.length, [not period.monthly, period.monthly])
    return np.column_stack([turns, orders**-0.75])


def _explained(errors: Floats, seen: Mask, basis: Floats) -> tuple[float, float, Floats]:
    """Return a regression's gain in log likelihood, its number of weights, and its residuals."""
    vectors, sizes, _ = np.linalg.svd(basis, full_matrices=False)
    vectors = vectors[:, sizes > 0.02 * sizes[0]]
    rest, count = errors - vectors @ (vectors.T @ errors), vectors.shape[1]
    free, series = len(errors) - count, np.count_nonzero(seen.any(axis=0))
    if free < count / 2 or not rest.any():
        return -np.inf, 0, errors
    gain = (free + count / 2 - 1) / 2 * np.log(np.sum(errors**2) / np.sum(rest**2))
    return series * gain, series * count, rest
