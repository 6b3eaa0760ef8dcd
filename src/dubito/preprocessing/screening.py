"""Screen the training rows for outlying targets, and for inputs that leak the target."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import scipy
from scipy.special import betainc

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.data.bounds import ABOVE, BELOW
from dubito.data.columns.base import Encoded
from dubito.data.columns.category import Category
from dubito.data.columns.number import fences
from dubito.data.schema import Schema, join
from dubito.data.targets import Targets
from dubito.io.cells.parser import name_rows
from dubito.preprocessing import duplicates

_LEAST_LOG_ODDS = np.log(1000.0)  # A value is suspect from these odds against the fitted tail.
_LEAST_TAIL_INDEX = 0.25  # A normal tail looks like this over a few hundred rows.
_LEAST_RATIO = 4.0  # A single outlier is at least so many times as far out as the next value.
_TENFOLD = 0.04  # That ratio grows tenfold with each such proportion of rows that are outliers.
_BY_CHANCE = 0.01  # The chance allowed that unrelated inputs single out the far rows.
_DEPTH, _MOST_ENDS = 2, 16
_MEASURES = ("error", "exposure", "trials")  # These fields describe a row as its inputs do.
_LEAST_LEAK_ROWS, _LEAST_LEAK_SHARE, _LEAST_SIDE = 30, 0.1, 5
_MOST_TRIES = 12
_MOST_LEAK_ROWS = 3000
_MOST_LEAKING_COLUMNS = 4
_UNEXPLAINED = 2e-4  # A leak leaves at most this proportion of the target's variance.


def strays(features: Callable[[], Floats], y: Floats, known: Mask) -> Mask:
    """Return the outliers among the `known` values of one target, such as typing errors.

    The default likelihood follows any real tail, so only a value that is orders of magnitude out is
    left out of the fit. It must lie beyond a spacing that a Pareto tail cannot explain, and no
    input may single out its row as a large one.

    `features` returns the inputs, (rows, count). It is a function because they are seldom needed.
    """
    is_outlier, rows = np.zeros(len(y), bool), np.flatnonzero(known)
    if (far := _beyond_the_tail(y[rows])).any():
        x, y = features()[rows], y[rows]
        for side in (far & (y > np.median(y)), far & (y < np.median(y))):
            is_outlier[rows[side & ~explained(x, side)]] = True
    return is_outlier


def warn_of_outliers(names: tuple[str, ...], values: Floats) -> None:
    """Name the outliers in a warning. `values` is (targets, rows), and NaN in all other cells."""
    for name, outliers in zip(names, values, strict=True):
        if not np.isnan(outliers).all():
            notes.warn(
                f"The target {name!r} is {name_rows(~np.isnan(outliers), None, outliers)}, far "
                "from all that the inputs explain, so that was discounted as an error. Correct it "
                "or, if it is real, add the column that sets it apart, or name a likelihood."
            )


def _beyond_the_tail(y: Floats) -> Mask:
    """Return the values that lie further from the median than a Pareto tail can explain.

    In a Pareto tail of index ξ, the spacing below the k-th largest logarithm is exponential with
    the mean ξ / k (Rényi). Hill's estimate of ξ comes from the values under that spacing.
    """
    distance = np.abs(y - np.median(y)) if len(y) else y
    logs = np.log(np.sort(distance[distance > 0])[::-1])
    if len(logs) < 8 or len(np.unique(y)) < 4:
        return np.zeros(len(y), bool)
    most, count = max(1, len(logs) // 10), max(4, len(logs) // 10)
    spacings = logs[:most] - logs[1 : most + 1]
    least = np.log(_LEAST_RATIO) + np.log(10) * np.arange(most) / len(logs) / _TENFOLD
    for k in np.flatnonzero(spacings > least)[::-1] + 1:
        index = max(_LEAST_TAIL_INDEX, np.mean(logs[k : k + count] - logs[k + count]))
        if count * np.log1p(k * spacings[k - 1] / index / count) > _LEAST_LOG_ODDS + 2 * np.log(k):
            return distance > np.exp((logs[k - 1] + logs[k]) / 2)
    return np.zeros(len(y), bool)


def explained(x: Floats, far: Mask) -> Mask:
    """Return the far rows that crowd into a corner of the inputs, or have an outlying input too."""
    is_explained = np.zeros(len(x), bool)
    for feature in x.T if far.any() else []:
        low, high = fences(feature)
        is_explained |= far & ((feature < low) | (feature > high))
    while (left := far & ~is_explained).any() and (corner := _corner(x, left)).any():
        is_explained |= left & corner
    return is_explained


def _corner(x: Floats, far: Mask) -> Mask:
    """Return the rows of a box in one or two inputs, if it has more far rows than chance allows."""
    inside, tries = np.ones(len(x), bool), 1
    for _ in range(_DEPTH):
        ranges = [
            candidate
            for k, feature in enumerate(x[inside].T)
            for candidate in _ranges(k, feature, far[inside])
        ]
        chances = [_chance(hits, rows, far) for *_, hits, rows in ranges]
        k, low, high, _, _ = ranges[int(np.argmin(chances))]
        inside, tries = inside & (low <= x[:, k]) & (x[:, k] <= high), tries * len(ranges)
        if min(chances) * tries < _BY_CHANCE:
            return inside
    return np.zeros(len(x), bool)


def _ranges(k: int, feature: Floats, far: Mask) -> Iterator[tuple[int, float, float, int, int]]:
    """Yield the ranges of feature `k` that end at, start at or hold only a far row's value.

    Each is given as `k`, its two ends, its number of far rows and its number of rows.
    """
    every, of_far_rows = np.sort(feature), np.sort(feature[far])
    values = np.unique(of_far_rows[:: 1 + len(of_far_rows) // _MOST_ENDS]).tolist()
    ends = [(-np.inf, v) for v in values] + [(v, np.inf) for v in values]
    ends += [(v, v) for v in values if np.sum(of_far_rows == v) > 1]
    for low, high in ends:
        hits, rows = (
            int(a.searchsorted(high, "right") - a.searchsorted(low)) for a in (of_far_rows, every)
        )
        yield k, low, high, hits, rows


def _chance(hits: int, rows: int, far: Mask) -> float:
    """Return the binomial probability that `hits` or more far rows fall among so few rows."""
    return float(betainc(hits, np.count_nonzero(far) - hits + 1, rows / len(far)))


def as_columns(
    schema: Schema, encoded: Mapping[str, Encoded], fields: Mapping[str, Floats]
) -> list[duplicates.Column]:
    """Return all that describes a row, on a scale on which rows can be compared."""
    columns = []
    for column in schema.used:
        features, _, _, numbers = encoded[column.name]
        if isinstance(column, Category) and column.is_embedded:  # Each level is a random point.
            places = np.random.default_rng(0).normal(size=(column.entries, 2))
            features = places[features[:, 0].astype(int)]
        columns.append(duplicates.Column(features, numbers))
    for values in (line for name in _MEASURES for line in fields.get(name, ())):
        columns.append(duplicates.Column((values / (values.std() or 1))[:, None], values))
    return columns


def cells_of(
    columns: list[duplicates.Column], y: Floats, fields: Mapping[str, Floats], targets: Targets
) -> duplicates.Cells:
    """Return the rows' cells, in which a target's censoring is part of its value."""
    sides = [fields["side"]] if "side" in fields else []
    return duplicates.Cells(columns, np.vstack([y, *sides]), targets.classes is not None)


def find_outliers(
    columns: list[duplicates.Column],
    y: Floats,
    fields: Mapping[str, Floats],
    evidence: duplicates.Evidence,
) -> Mask:
    """Return the outliers, (targets, rows). Duplicates of an error do not vouch for each other."""
    first, outliers = duplicates.firsts(evidence.blocks), []
    for k, values in enumerate(y[:, first]):
        known = evidence.weight[k, first] > 0
        if "side" in fields:  # A value that is censored beyond a far limit is no error.
            side, middle = fields["side"][k, first], np.median(values[known])
            known &= side != np.where(values > middle, ABOVE, BELOW)
        features = [column.features for column in columns]
        far = strays(lambda: join(features, y.shape[1])[first], values, known)  # noqa: B023
        for size in (fields[name][0, first] for name in ("exposure", "trials") if name in fields):
            far &= strays(
                lambda: np.zeros((len(first), 1)), values / np.maximum(size, 1e-30), known
            )
        outliers.append(far[evidence.blocks] & ~(evidence.counted & (evidence.weight[k] > 1)))
    return np.array(outliers)


def without_limits_at(cells: Mask, fields: dict[str, Floats], y: Floats) -> dict[str, Floats]:
    """Return the fields with the outliers' censoring limits reset, since those could overflow."""
    if not cells.any():
        return fields
    usual = np.nanmedian(y, axis=1, keepdims=True)
    plain = {"side": 0 * usual, "limit": usual, "top": usual}
    return {
        k: np.where(cells, plain[k], field) if k in plain else field for k, field in fields.items()
    }


def warn_of_leaks(columns: dict[str, Encoded], targets: Targets, y: Floats) -> None:
    """Warn of inputs from which the target follows almost exactly."""
    blocks = {
        name: np.where(column.absent[:, None], np.nan, column.features)
        if column.absent.any()
        else column.features
        for name, column in columns.items()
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
    """Return the logs of the positive numbers, since a product or a ratio is linear in them."""
    return {
        name: np.log(np.where(column.numbers > 0, column.numbers, np.nan))[:, None]
        for name, column in columns.items()
        if column.numbers is not None and np.any(column.numbers > 0)
    }


def find_leak(blocks: dict[str, Floats], y: Floats, classes: bool) -> list[str]:
    """Return the few columns, if any, from which `y` follows almost exactly.

    `blocks` holds each column's features, with NaN for missing values. A table's only input is the
    subject of the model, and never a leak.
    """
    rows = np.flatnonzero(~np.isnan(y))
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_LEAK_ROWS]
    y = y[rows]
    if len(rows) < _LEAST_LEAK_ROWS or len(blocks) < 2 or np.ptp(y) == 0:
        return []
    blocks = {name: block[rows] for name, block in blocks.items()}
    known = {name: ~np.isnan(block[:, 0]) for name, block in blocks.items()}
    for name, present in known.items():
        has_missing = min(present.sum(), (~present).sum()) >= _LEAST_SIDE
        if classes and has_missing and set(y[present]).isdisjoint(y[~present]):
            return [name]  # Its missingness alone reveals the class.
        if (
            present.sum() >= max(_LEAST_LEAK_ROWS, _LEAST_LEAK_SHARE * len(y))
            and np.ptp(y[present]) > 0
        ):
            block = blocks[name][present]
            if _separates(block, y[present]) if classes else _same_order(block[:, 0], y[present]):
                return [name]
    if classes:
        return []
    # Few rows may have every column, so the whole ones are also tried with each of the others.
    whole = [name for name, has_value in known.items() if has_value.all()]
    others = [[name] for name in known if name not in whole][:_MOST_TRIES]
    for names in dict.fromkeys(map(tuple, [blocks, whole, *(whole + one for one in others)])):
        present = np.all([np.ones(len(y), bool), *(known[name] for name in names)], axis=0)
        if len(names) > 1 and present.sum() >= _LEAST_LEAK_ROWS and np.ptp(y[present]) > 0:
            parts = {name: blocks[name][present] for name in names}
            if sources := _linear_sources(
                parts, (y[present] - y[present].mean()) / y[present].std()
            ):
                return sources
    return []


def _same_order(x: Floats, y: Floats) -> bool:
    return bool(
        np.ptp(x) > 0
        and np.corrcoef(scipy.stats.rankdata(x), scipy.stats.rankdata(y))[0, 1] ** 2 > 1 - 1e-5
    )


def _separates(block: Floats, y: Floats) -> bool:
    """Return whether sorting by the column leaves each class in a few unbroken runs."""
    _, groups = np.unique(block, axis=0, return_inverse=True)
    groups = groups.ravel()
    pure = len(np.unique(np.column_stack([groups, y]), axis=0)) == groups.max() + 1
    runs = 1 + np.count_nonzero(np.diff(y[np.argsort(groups, kind="stable")]))
    rarest = np.unique(y, return_counts=True)[1].min()
    return bool(pure and rarest >= 5 and (runs == len(np.unique(y)) or groups.max() < len(y) / 10))


def _linear_sources(blocks: dict[str, Floats], y: Floats) -> list[str]:
    """Return a few columns of which the standardised `y` is almost exactly a linear function."""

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
    for count in range(1, min(_MOST_LEAKING_COLUMNS, len(names) - 1) + 1):
        if solve(names[:count])[0] <= _UNEXPLAINED:
            return names[:count]
    return names if len(names) <= _MOST_LEAKING_COLUMNS else []
