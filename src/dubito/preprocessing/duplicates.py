"""Detect duplicated rows, and decide how much weight each row has in the likelihood.

Duplicates ("copies") repeat one observation, whereas other rows merely agree. Rows with the same
inputs form a cell. Independent draws in a cell differ in their targets about as often as
neighbouring cells do, and duplicates do not differ at all. That one test is applied to three kinds
of cell: rows equal in every column, rows equal in some columns (as after a join), and rows nearly
equal in all.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy.stats import rankdata

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints, Mask, snap
from dubito.data.hashing import hashed, scrambled
from dubito.preprocessing.surrogate import Smoother

_RARER = 4.0  # Targets must differ so many times less often than among independent rows.
_LEAST_EXPECTED = 3.0  # If fewer cells would differ, the question hardly matters.
_PROBES, _CANDIDATES, _NEIGHBOURS = 200, 5000, 3
_MOST_REPEATS = 5.0  # Where inputs could coincide by chance, more repeats on average are a design.
_SPARSE = 0.05  # Inputs do not coincide by chance if fewer of the possible ones occur.
# The least proportions of rows that are equal in some columns, and near another.
_LEAST_SHARE, _LEAST_NEAR = 0.02, 0.1
_CLOSE, _LEAST_CLOSE_CELLS = 0.02, 50  # Targets so close in rank count as equal.
_MOST_ROWS_FOR_NEAR, _REACH = 20_000, 20  # A network cannot memorise more rows.
_NEGLIGIBLE = 1e-6
_MOST_SHARE, _MOST_MEAN = 0.1, 2.0


class Column(NamedTuple):
    """An input column, in the form in which rows are compared."""

    features: Floats  # They are (rows, features), on a scale of about 1.
    numbers: Floats | None = None  # The values themselves, for a numeric column.


class Cells:
    """A table's rows, seen as inputs and targets that may repeat."""

    def __init__(self, columns: Sequence[Column], y: Floats, classes: bool) -> None:
        self.columns, self.y, self.classes = columns, np.nan_to_num(y, nan=np.inf), classes
        self.rows = y.shape[1]
        self.target = hashed(self.y.T, len(columns))
        self.inputs = self._key(range(len(columns)))

    def copies(self) -> Ints:
        """Return a label for each row, which its duplicates share."""
        blocks: Ints = np.arange(self.rows)
        for cells, used in self._views():
            if self._are_copies(cells, used):
                mixed = self._mixed(cells)[cells]
                duplicated = labels(scrambled(cells) + np.where(mixed, self.target, np.uint64(0)))
                blocks = joined(blocks, duplicated)
        units = labels(self.inputs + self.target)
        return joined(blocks, units) if self._ties_beyond_chance(units) else blocks

    def exact_copies(self) -> Floats:
        """Return for each row how many rows equal it in every input and target.

        Where inputs coincide by chance, a new row that matches old ones need be no copy of them,
        so each counts as 1.
        """
        units = labels(self.inputs + self.target)
        if not self._is_sparse(units.max() + 1, range(len(self.columns))):
            return np.ones(self.rows)
        return 1.0 * np.bincount(units)[units]

    def are_frequencies(self, weight: Floats) -> bool:
        """Return whether whole weights count independent draws, as in a frequency table."""
        if not np.allclose(weight, np.round(weight), rtol=1e-9, atol=0) or weight.max() < 2:
            return False
        cells, lines = labels(self.inputs), np.bincount(labels(self.inputs + self.target))
        if np.mean(lines == lines.max()) < 0.5:  # Such a table lists each outcome equally often.
            return False
        if not (self.classes or self._fills_its_grid(cells)):
            return False
        totals = np.bincount(cells, weight)
        probes, differing = self._differing(cells, range(len(self.columns)), totals > 1, weight)
        expected = np.sum(1 - (1 - differing) ** (totals[probes] - 1))
        return bool(self._mixed(cells)[probes].sum() >= max(1, expected / 3))

    def are_identifying(self) -> bool:
        """Return whether so many different rows are possible that one seldom recurs by chance."""
        room = 1.0 if self.classes else _steps(self.y[0][np.isfinite(self.y[0])])
        return self._is_sparse(self.rows / room, range(len(self.columns)))

    def _views(self) -> Iterator[tuple[Ints, Sequence[int]]]:
        """Yield each way of grouping the rows into cells, with the columns that it compares."""
        every = range(len(self.columns))
        yield labels(self.inputs), every
        if (shared := self._shared_columns()) and len(shared) < len(every):
            yield labels(self._key(shared)), shared
        if self.rows <= _MOST_ROWS_FOR_NEAR:
            yield from ((near, every) for near in self._near())

    def _key(self, used: Sequence[int]) -> np.ndarray:
        keys = (hashed(self.columns[k].features, k) for k in used)
        return sum(keys, np.zeros(self.rows, np.uint64))

    def _are_copies(self, cells: Ints, used: Sequence[int]) -> bool:
        """Return whether the rows within those cells are duplicates."""
        sizes = np.bincount(cells)
        if len(sizes) == self.rows:
            return False
        if not self._is_sparse(len(sizes), used) and (
            len(used) < len(self.columns) or sizes.mean() > _MOST_REPEATS
        ):
            return False
        # Exact copies must not vouch for the looser cells that they lie in.
        distinct = np.bincount(cells[firsts(labels(self.inputs))])
        return self._are_pure(cells, used, (distinct if distinct.max() > 1 else sizes) > 1)

    def _are_pure(self, cells: Ints, used: Sequence[int], among: Mask) -> bool:
        """Return whether far fewer cells have differing targets than independence would give."""
        probes, differing = self._differing(cells, used, among)
        mixed = self._mixed(cells)[probes].sum()
        return bool(differing.sum() >= max(_LEAST_EXPECTED, _RARER * mixed))

    def _levels(self, cells: Ints) -> tuple[Floats, float]:
        """Return the targets, (rows, targets), and the tolerance within which two are equal."""
        if self.classes or cells.max() < _LEAST_CLOSE_CELLS:
            return np.column_stack([labels(target) for target in self.y]), 0.0
        return scipy.stats.rankdata(self.y.T, axis=0) / self.rows, _CLOSE

    def _mixed(self, cells: Ints) -> Mask:
        """Return the cells whose rows differ in their targets."""
        levels, tolerance = self._levels(cells)
        differences = np.abs(levels - levels[firsts(cells)[cells]]).max(axis=1)
        return np.bincount(cells, differences > tolerance) > 0

    def _differing(
        self, cells: Ints, used: Sequence[int], among: Mask, weight: Floats | None = None
    ) -> tuple[Ints, Floats]:
        """Return a sample of cells, and the proportion of their neighbours with another target."""
        rng, first = np.random.default_rng(0), firsts(cells)
        probes = rng.permutation(np.flatnonzero(among))[:_PROBES]
        others = rng.permutation(len(first))[:_CANDIDATES]
        if not (count := min(_NEIGHBOURS, len(others) - 1)) or not len(probes):
            return probes, np.zeros(len(probes))
        distances = _distances(
            *(self._features(used, first[chosen]) for chosen in (probes, others))
        )
        distances[probes[:, None] == others] = np.inf
        nearest = others[np.argpartition(distances, count - 1, axis=1)[:, :count]]
        (levels, tolerance), shares = self._levels(cells), []
        order, ends = np.argsort(cells, kind="stable"), np.cumsum([0, *np.bincount(cells)])
        weight = np.ones(self.rows) if weight is None else weight
        for probe, beside in zip(probes, nearest, strict=True):
            each = [order[ends[k] : ends[k + 1]] for k in beside]
            differs = [np.abs(levels[rows] - levels[first[probe]]).max(axis=1) for rows in each]
            pairs = zip(differs, each, strict=True)
            shares.append(np.mean([np.average(d > tolerance, weights=weight[k]) for d, k in pairs]))
        return probes, np.array(shares)

    def _features(self, used: Sequence[int], rows: Ints) -> Floats:
        return np.hstack(
            [np.zeros((len(rows), 1)), *(self.columns[k].features[rows] for k in used)]
        )

    def _is_sparse(self, count: float, used: Sequence[int]) -> bool:
        """Return whether so many distinct rows are few among those that the columns could form."""
        room = 1.0
        for features, numbers in (self.columns[k] for k in used):
            room *= labels(hashed(features)).max() + 1 if numbers is None else _steps(numbers)
            if count < _SPARSE * room:
                return True
        return False

    def _shared_columns(self) -> list[int]:
        """Return the most columns in which enough rows repeat, together with their target."""
        sample, least = slice(None, None, 1 + self.rows // _CANDIDATES), _LEAST_SHARE * self.rows
        variety = [len(pd.unique(hashed(column.features[sample]))) for column in self.columns]
        rows, key, shared = np.arange(self.rows), self.target, list[int]()
        for k in np.argsort(np.negative(variety), kind="stable").tolist():
            tried = key + hashed(self.columns[k].features[rows], k)
            sizes = np.bincount(sets := labels(tried))
            if len(rows) - len(sizes) >= max(least, _LEAST_EXPECTED):
                rows, key, shared = rows[sizes[sets] > 1], tried[sizes[sets] > 1], [*shared, k]
        if not shared or not self._are_copies(labels(whole := self._key(shared)), shared):
            return []
        for k in shared[:0:-1]:  # Duplicates can agree by chance in a column of few values.
            rest = [other for other in shared if other != k]
            fewer = whole - hashed(self.columns[k].features, k)
            before, after = labels(whole), labels(fewer)
            grown = np.bincount(after[firsts(before)]) > 1
            is_candidate = grown.sum() >= least and self._is_sparse(len(grown), rest)
            if is_candidate and self._are_pure(after, rest, grown):
                shared, whole = rest, fewer
        return shared

    def _near(self) -> Iterator[Ints]:
        """Yield cells of rows that are far closer together than is usual, at a few scales."""
        import joblib  # Both are slow to import, and only a fit needs them.
        from sklearn.neighbors import radius_neighbors_graph

        cells = labels(self.inputs)
        if len(first := firsts(cells)) < _LEAST_CLOSE_CELLS:
            return
        x = self._features(range(len(self.columns)), first)
        probes = np.random.default_rng(0).permutation(len(x))[:_PROBES]
        distances = np.partition(_distances(x[probes], x), [1, _REACH], axis=1)
        for radius in np.quantile(distances[:, _REACH], 0.75) / np.array([4, 8, 16]):
            if not radius > 0 or np.mean(distances[:, 1] < radius) < _LEAST_NEAR:
                return
            # More would be a cluster of real rows.
            if np.mean(distances < radius) * len(x) <= _REACH:
                with joblib.parallel_config("sequential"):  # Only the chains use remote workers.
                    links = radius_neighbors_graph(x, radius)
                yield labels(scipy.sparse.csgraph.connected_components(links)[1][cells])

    def _ties_beyond_chance(self, units: Ints) -> bool:
        """Return whether targets tie within cells far more often than chance would have them.

        Where inputs repeat by design, a finely measured target still reveals duplicates.
        """
        sizes, first = np.bincount(units), firsts(units)
        if self.classes or not 1 < sizes.mean() <= _MOST_REPEATS or len(sizes) < 2:
            return False
        cells, y = labels(self.inputs)[first], self.y[0, first]
        pairs, tied = _pairs(np.bincount(cells, sizes)), _pairs(sizes)
        order = np.lexsort((y, cells))
        with np.errstate(invalid="ignore"):
            step = np.diff(np.unique(y)).min(initial=np.inf)
            missed = (np.diff(cells[order]) == 0) & (np.diff(y[order]) < 1.5 * step)
        by_a_step = np.sum(sizes[order][1:] * sizes[order][:-1] * missed) / 2
        anywhere = pairs * _pairs(np.bincount(labels(self.target[first]))) / _pairs(len(first))
        is_mixed = pairs - tied >= _LEAST_EXPECTED
        return bool(is_mixed and tied > _RARER * max(by_a_step, anywhere, _LEAST_EXPECTED))

    def _fills_its_grid(self, cells: Ints) -> bool:
        """Return whether each cell has most of the values between its least and its greatest."""
        frame = pd.DataFrame({"y": self.y[0], "rank": np.unique_inverse(self.y[0])[1]})
        each = frame.groupby(cells).agg(["min", "max", "nunique"])
        seen, values = each["y", "nunique"].sum(), np.unique(self.y[0])
        if seen >= 1.5 * len(values):  # They recur in other cells, so no other values exist.
            return bool(2 * seen >= np.sum(each["rank", "max"] - each["rank", "min"] + 1))
        step = np.diff(values).min(initial=np.inf)
        return bool(2 * seen >= np.sum((each["y", "max"] - each["y", "min"]) / step + 1))


def labels(keys: np.ndarray) -> Ints:
    """Number the distinct keys from 0, in the order of their first rows."""
    return pd.factorize(keys)[0]


def firsts(sets: Ints) -> Ints:
    """Return the first row that has each label."""
    return np.unique(sets, return_index=True)[1]


def joined(ours: Ints, theirs: Ints) -> Ints:
    """Return the connected components of the rows, where sharing either label links two rows."""
    count = len(ours)
    links = scipy.sparse.coo_array((np.ones(count), (ours, count + theirs)), (2 * count,) * 2)
    return labels(scipy.sparse.csgraph.connected_components(links)[1][ours])


def _distances(a: Floats, b: Floats) -> Floats:
    squares = np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * a @ b.T
    return np.sqrt(np.maximum(squares, 0))


def _pairs(sizes: np.ndarray | int) -> float:
    return float(np.sum(sizes * (sizes - 1.0)) / 2)


def _steps(numbers: Floats) -> float:
    """Return how many values would fit in the numbers' range, at their finest spacing."""
    values = np.unique(numbers[~np.isnan(numbers)])
    return float(np.ptp(values) / np.diff(values).min()) + 1 if len(values) > 1 else 2.0


def without_negligible(weight: Floats) -> Floats:
    """Set tiny weights to 0, so that such rows do not set a scale or a range either."""
    largest = np.sort(weight.max(axis=0))[-2:].min()  # The very largest may be a mistake.
    return np.where(weight < min(1, _NEGLIGIBLE * largest), 0.0, weight)


class Evidence(NamedTuple):
    """Each row's weight in the likelihood, where an ordinary independent row has 1."""

    weight: Floats  # It is (targets, rows), and 0 for all but the first of exact duplicates.
    blocks: Ints  # A label that a row's duplicates share.
    counted: bool = False  # True if the weights are frequencies.
    # For each row, the weight of its class, which only shifts the odds.
    emphasis: Floats | None = None


def evidence(
    cells: Cells, weight: Floats, literal: bool = False, counted: bool = False
) -> Evidence:
    """Turn the given weights into weights in the likelihood, allowing for duplicates.

    Frequencies count in full. Otherwise a row and its duplicates are one observation, and the
    weights are relative: they are scaled to sum to Kish's effective sample size, (Σw)² / Σw². What
    a whole class gains in that way is kept apart, since it only shifts the odds.

    If the weights are `literal`, each is the power of its row's likelihood, and every row counts.
    If the earlier rows were `counted`, whole weights are frequencies again.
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
    for in_stratum in (strata == k for k in range(strata.max() + 1)):
        # A class that was copied throughout is meant to matter more; one row's many copies are not.
        usual = np.minimum(
            sizes[in_stratum], np.quantile(sizes[in_stratum], 0.95, method="higher")
        ).mean()
        capped = _capped(worth[in_stratum])
        emphasis[in_stratum], worth[in_stratum] = usual * capped.mean(), capped / capped.mean()
    worth *= worth.sum() / np.sum(worth**2)
    units = labels(cells.inputs + cells.target + scrambled(blocks))
    shares = np.zeros(len(given))
    shares[firsts(units)] = np.bincount(units, given)
    shares *= (worth / np.bincount(blocks, shares))[blocks]
    emphasis = None if np.ptp(emphasis) == 0 else (emphasis / emphasis.mean())[blocks]
    return Evidence(np.where(weight > 0, shares, 0.0), blocks, emphasis=emphasis)


def are_precisions(x: Floats, y: Floats, weight: Floats) -> bool:
    """Return whether, given the inputs, the noise falls with the weight while the mean stays.

    Survey weights that are related to the mean must remain importance weights.
    """
    rows = np.random.default_rng(0).permutation(len(y))[:2000]
    if len(rows) < 30 or np.ptp(weight[rows]) == 0:
        return False
    smoother, logs = Smoother(snap(x[rows])), np.log(weight[rows])

    def residuals(values: Floats) -> Floats:
        return values - smoother.held_out(values[None])[0]

    errors, unexplained = residuals(y[rows]), residuals(logs)
    products = [
        unexplained * residual for residual in (errors, residuals(rankdata(np.abs(errors))))
    ]
    of_mean, of_noise = (product.sum() / (np.linalg.norm(product) + 1e-300) for product in products)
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
    """Return the weights, capped so that no row has so much of the total as to drown the rest."""
    share, ranked = max(_MOST_SHARE, 2 / len(worth)), np.sort(worth)[::-1]
    capped = np.arange(min(len(worth), int(np.ceil(1 / share - 1e-9))))
    limits = share * np.cumsum(ranked[::-1])[::-1][capped] / (1 - share * capped)
    fits = ranked[capped] <= limits
    return np.minimum(worth, limits[fits.argmax() if fits.any() else -1])
