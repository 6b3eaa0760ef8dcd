"""How much each row tells."""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints, snap
from dubito.core.table.sketch import scrambled
from dubito.training.copies import Cells, firsts, labels
from dubito.training.smooth_fit import Smoother

_NEGLIGIBLE = 1e-6
_MOST_SHARE, _MOST_MEAN = 0.1, 2.0


def without_negligible(weight: Floats) -> Floats:
    """A row that weighs next to nothing must not set a scale or a range either."""
    largest = np.sort(weight.max(axis=0))[-2:].min()  # the second, since one may be a mistake
    return np.where(weight < min(1, _NEGLIGIBLE * largest), 0.0, weight)


class Evidence(NamedTuple):
    """What each row tells, where an ordinary row that stands alone tells 1."""

    weight: Floats  # (targets, rows); 0 for all but the first of exact copies
    blocks: Ints  # a label that a row's copies share
    counted: bool = False  # whether the weights are frequencies
    emphasis: Floats | None = None  # (rows,): how much more a row's class matters than it counts


def evidence(
    cells: Cells, weight: Floats, literal: bool = False, counted: bool = False
) -> Evidence:
    """Frequencies count in full. Otherwise a row and its copies are one observation, and weights
    say only how much each matters: they are scaled to add up to Kish's effective number of rows.
    What a whole class gains in that way is kept apart, since it only shifts the odds.

    If they are `literal`, each is the power of its row's likelihood, and every row counts. If the
    earlier rows were `counted`, whole weights are frequencies again.
    """
    given = weight.max(axis=0)
    if cells.are_frequencies(given) or (counted and not np.any(given % 1)):
        notes.note(
            f"The weights were taken as frequencies, of {given.sum():,.0f} independent rows in all."
        )
        return Evidence(weight, np.arange(len(given)), counted=True)
    if literal:
        _warn_of_scale(given)
        return Evidence(weight, cells.copies())
    blocks, given = cells.copies(), given / given.max()
    sizes = np.bincount(blocks)
    worth = np.bincount(blocks, given) / sizes
    if len(sizes) < len(blocks):
        notes.note(
            f"{checks.counted(len(blocks) - len(sizes), 'row')} of {len(blocks):,} repeat others, "
            "as after a join or oversampling. A row and its copies count as one observation."
        )
    strata = labels(cells.target[firsts(blocks)]) if cells.classes else np.zeros_like(sizes)
    emphasis: Any = np.ones(len(sizes))
    for own in (strata == k for k in range(strata.max() + 1)):
        # A class that was copied throughout is meant to matter more; one row's many copies are not.
        usual = np.minimum(sizes[own], np.quantile(sizes[own], 0.95, method="higher")).mean()
        capped = _capped(worth[own])
        emphasis[own], worth[own] = usual * capped.mean(), capped / capped.mean()
    worth *= worth.sum() / np.sum(worth**2)
    units = labels(cells.inputs + cells.target + scrambled(blocks))
    shares = np.zeros(len(given))
    shares[firsts(units)] = np.bincount(units, given)
    shares *= (worth / np.bincount(blocks, shares))[blocks]
    emphasis = None if np.ptp(emphasis) == 0 else (emphasis / emphasis.mean())[blocks]
    return Evidence(np.where(weight > 0, shares, 0.0), blocks, emphasis=emphasis)


def are_precisions(x: Floats, y: Floats, weight: Floats) -> bool:
    """Whether, given the inputs, the noise falls with the weight and the mean does not move.

    Survey weights that are tied to the mean must keep their part as the rows' importance.
    """
    rows = np.random.default_rng(0).permutation(len(y))[:2000]
    if len(rows) < 30 or np.ptp(weight[rows]) == 0:
        return False
    smoother, logs = Smoother(snap(x[rows])), np.log(weight[rows])

    def residuals(values: Floats) -> Floats:
        return values - smoother.held_out(values[None])[0]

    errors, unexplained = residuals(y[rows]), residuals(logs)
    products = [unexplained * own for own in (errors, residuals(rankdata(np.abs(errors))))]
    of_mean, of_noise = (own.sum() / (np.linalg.norm(own) + 1e-300) for own in products)
    return bool(of_noise < -3 and abs(of_mean) < 3)


def _warn_of_scale(weight: Floats) -> None:
    if not 1 / _MOST_MEAN <= weight.mean() <= _MOST_MEAN:
        notes.warn(
            f"The weights sum to {weight.sum():,.6g} over {checks.counted(len(weight), 'row')}. "
            "With hidden and likelihood both named, a weight counts as that many repeats of its "
            f"row, so the fit will be far too {'sure' if weight.mean() > 1 else 'unsure'} unless "
            "that is meant. If they are only relative, divide them by their mean."
        )


def _capped(worth: Floats) -> Floats:
    """So that no row has so much of the total that the others would count for nothing."""
    share, ranked = max(_MOST_SHARE, 2 / len(worth)), np.sort(worth)[::-1]
    capped = np.arange(min(len(worth), int(np.ceil(1 / share - 1e-9))))
    limits = share * np.cumsum(ranked[::-1])[::-1][capped] / (1 - share * capped)
    fits = ranked[capped] <= limits
    return np.minimum(worth, limits[fits.argmax() if fits.any() else -1])
