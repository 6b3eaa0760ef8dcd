"""Notice inputs that give the target away."""

import numpy as np
import scipy

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.core.columns.base import Encoded
from dubito.core.table.targets import Targets

_LEAST_ROWS, _LEAST_SHARE, _LEAST_SIDE = 30, 0.1, 5
_MOST_TRIES = 12
_MOST_ROWS = 3000
_MOST_COLUMNS = 4
_UNEXPLAINED = 2e-4  # share of the target's variance


def warn_of_leaks(columns: dict[str, Encoded], targets: Targets, y: Floats) -> None:
    blocks = {
        name: np.where(own.absent[:, None], np.nan, own.features)
        if own.absent.any()
        else own.features
        for name, own in columns.items()
    }
    for name, values in zip(targets.names, y, strict=True):
        sources = find_leak(blocks, values, classes := targets.classes is not None)
        if not (sources or classes or np.any(values <= 0)):
            sources = find_leak(_logarithms(columns), np.log(values), False)
        if sources:
            notes.warn(
                f"The inputs give the target away: {name!r} follows almost exactly from "
                f"{checks.listing(sources)}. If that will not be known when you predict, it is a "
                "leak: leave it out (--drop)."
            )


def _logarithms(columns: dict[str, Encoded]) -> dict[str, Floats]:
    """Of the positive numbers, since a product or a ratio is a sum of those."""
    return {
        name: np.log(np.where(own.numbers > 0, own.numbers, np.nan))[:, None]
        for name, own in columns.items()
        if own.numbers is not None and np.any(own.numbers > 0)
    }


def find_leak(blocks: dict[str, Floats], y: Floats, classes: bool) -> list[str]:
    """The few columns, if any, from which `y` follows almost exactly.

    `blocks` holds each column's features, NaN in its gaps. A lone input is the model's subject,
    and no leak.
    """
    rows = np.flatnonzero(~np.isnan(y))
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    y = y[rows]
    if len(rows) < _LEAST_ROWS or len(blocks) < 2 or np.ptp(y) == 0:
        return []
    blocks = {name: block[rows] for name, block in blocks.items()}
    known = {name: ~np.isnan(block[:, 0]) for name, block in blocks.items()}
    for name, own in known.items():
        has_gaps = min(own.sum(), (~own).sum()) >= _LEAST_SIDE
        if classes and has_gaps and set(y[own]).isdisjoint(y[~own]):
            return [name]  # its gaps alone tell
        if own.sum() >= max(_LEAST_ROWS, _LEAST_SHARE * len(y)) and np.ptp(y[own]) > 0:
            block = blocks[name][own]
            if _separates(block, y[own]) if classes else _same_order(block[:, 0], y[own]):
                return [name]
    if classes:
        return []
    # Few rows may have every column, so the whole ones are also tried with each of the others.
    whole = [name for name, own in known.items() if own.all()]
    others = [[name] for name in known if name not in whole][:_MOST_TRIES]
    for names in dict.fromkeys(map(tuple, [blocks, whole, *(whole + one for one in others)])):
        own = np.all([np.ones(len(y), bool), *(known[name] for name in names)], axis=0)
        if len(names) > 1 and own.sum() >= _LEAST_ROWS and np.ptp(y[own]) > 0:
            parts = {name: blocks[name][own] for name in names}
            if sources := _linear_sources(parts, (y[own] - y[own].mean()) / y[own].std()):
                return sources
    return []


def _same_order(x: Floats, y: Floats) -> bool:
    return bool(
        np.ptp(x) > 0
        and np.corrcoef(scipy.stats.rankdata(x), scipy.stats.rankdata(y))[0, 1] ** 2 > 1 - 1e-5
    )


def _separates(block: Floats, y: Floats) -> bool:
    """Whether sorting by the column leaves each class in a few unbroken runs."""
    _, groups = np.unique(block, axis=0, return_inverse=True)
    groups = groups.ravel()
    pure = len(np.unique(np.column_stack([groups, y]), axis=0)) == groups.max() + 1
    runs = 1 + np.count_nonzero(np.diff(y[np.argsort(groups, kind="stable")]))
    rarest = np.unique(y, return_counts=True)[1].min()
    return bool(pure and rarest >= 5 and (runs == len(np.unique(y)) or groups.max() < len(y) / 10))


def _linear_sources(blocks: dict[str, Floats], y: Floats) -> list[str]:
    def solve(names: list[str]) -> tuple[float, Floats]:
        design = np.column_stack([*(blocks[name] for name in names), np.ones(len(y))])
        coefficients = np.linalg.lstsq(design, y)[0]
        return float(np.mean((y - design @ coefficients) ** 2)), coefficients

    names = list(blocks)
    widths = [blocks[name].shape[1] for name in names]
    if sum(widths) > min(len(y) / 2, 500):
        return []
    unexplained, coefficients = solve(names)
    if unexplained > _UNEXPLAINED:
        return []
    parts = zip(names, np.split(coefficients, np.cumsum(widths)), strict=False)
    effect = {name: float(np.std(blocks[name] @ part)) for name, part in parts}
    names.sort(key=effect.__getitem__, reverse=True)
    for count in range(1, min(_MOST_COLUMNS, len(names) - 1) + 1):
        if solve(names[:count])[0] <= _UNEXPLAINED:
            return names[:count]
    return names if len(names) <= _MOST_COLUMNS else []
