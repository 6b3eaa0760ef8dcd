"""How much each row tells: its weight, and whether it is a copy of another.

Copies repeat one observation, where other rows merely agree. Rows with the same inputs form a cell.
Independent draws in a cell differ in their targets about as often as neighbouring cells do. Copies
do not differ at all. That one test is put to three kinds of cell: rows alike in every column, in
some columns (as after a join), and nearly alike in all.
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

_RARER = 4.0  # how much rarer than among independent rows a difference must be
_LEAST_EXPECTED = 3.0  # cells that would differ; with fewer, the question hardly matters
_PROBES, _CANDIDATES, _NEIGHBOURS = 200, 5000, 3
_MOST_REPEATS = 5.0  # on average, where inputs could coincide by chance; more is a design
_SPARSE = 0.05  # the share of the possible inputs that occur, below which none coincide by chance
_LEAST_SHARE, _LEAST_NEAR = 0.02, 0.1  # of the rows: alike in some columns, and near another
_CLOSE, _LEAST_CLOSE_CELLS = 0.02, 50  # targets so close in rank count as the same
_MOST_ROWS_FOR_NEAR, _REACH = 20_000, 20  # a network cannot memorise more rows than that
_NEGLIGIBLE = 1e-6
_MOST_SHARE, _MOST_MEAN = 0.1, 2.0


class Column(NamedTuple):
    features: Floats  # (rows, features), on a scale of about 1
    numbers: Floats | None = None  # the values themselves, if they lie on a line


class Cells:
    """A table's rows, seen as inputs and targets that may repeat."""

    def __init__(self, columns: Sequence[Column], y: Floats, classes: bool) -> None:
        self.columns, self.y, self.classes = columns, np.nan_to_num(y, nan=np.inf), classes
        self.rows = y.shape[1]
        self.target = hashed(self.y.T, len(columns))
        self.inputs = self._key(range(len(columns)))

    def copies(self) -> Ints:
        """For each row, a label that its copies share."""
        found: Ints = np.arange(self.rows)
        for cells, used in self._views():
            if self._are_copies(cells, used):
                mixed = self._mixed(cells)[cells]
                own = labels(scrambled(cells) + np.where(mixed, self.target, np.uint64(0)))
                found = joined(found, own)
        units = labels(self.inputs + self.target)
        return joined(found, units) if self._ties_beyond_chance(units) else found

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
        """Whether whole weights count independent draws, as in a table of frequencies."""
        if not np.allclose(weight, np.round(weight), rtol=1e-9, atol=0) or weight.max() < 2:
            return False
        cells, lines = labels(self.inputs), np.bincount(labels(self.inputs + self.target))
        if np.mean(lines == lines.max()) < 0.5:  # such a table lists each outcome equally often
            return False
        if not (self.classes or self._fills_its_grid(cells)):
            return False
        totals = np.bincount(cells, weight)
        probes, differing = self._differing(cells, range(len(self.columns)), totals > 1, weight)
        expected = np.sum(1 - (1 - differing) ** (totals[probes] - 1))
        return bool(self._mixed(cells)[probes].sum() >= max(1, expected / 3))

    def are_identifying(self) -> bool:
        """Whether inputs and targets leave so much room that a row seldom recurs by chance."""
        room = 1.0 if self.classes else _steps(self.y[0][np.isfinite(self.y[0])])
        return self._is_sparse(self.rows / room, range(len(self.columns)))

    def _views(self) -> Iterator[tuple[Ints, Sequence[int]]]:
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
        probes, differing = self._differing(cells, used, among)
        mixed = self._mixed(cells)[probes].sum()
        return bool(differing.sum() >= max(_LEAST_EXPECTED, _RARER * mixed))

    def _levels(self, cells: Ints) -> tuple[Floats, float]:
        """The targets (rows, targets), and by how much two that count as the same may differ."""
        if self.classes or cells.max() < _LEAST_CLOSE_CELLS:
            return np.column_stack([labels(own) for own in self.y]), 0.0
        return scipy.stats.rankdata(self.y.T, axis=0) / self.rows, _CLOSE

    def _mixed(self, cells: Ints) -> Mask:
        levels, tolerance = self._levels(cells)
        gaps = np.abs(levels - levels[firsts(cells)[cells]]).max(axis=1)
        return np.bincount(cells, gaps > tolerance) > 0

    def _differing(
        self, cells: Ints, used: Sequence[int], among: Mask, weight: Floats | None = None
    ) -> tuple[Ints, Floats]:
        """Some of those cells, and the share of their neighbours' rows with another target."""
        rng, first = np.random.default_rng(0), firsts(cells)
        probes = rng.permutation(np.flatnonzero(among))[:_PROBES]
        others = rng.permutation(len(first))[:_CANDIDATES]
        if not (count := min(_NEIGHBOURS, len(others) - 1)) or not len(probes):
            return probes, np.zeros(len(probes))
        distances = _distances(*(self._features(used, first[own]) for own in (probes, others)))
        distances[probes[:, None] == others] = np.inf
        nearest = others[np.argpartition(distances, count - 1, axis=1)[:, :count]]
        (levels, tolerance), shares = self._levels(cells), []
        order, ends = np.argsort(cells, kind="stable"), np.cumsum([0, *np.bincount(cells)])
        weight = np.ones(self.rows) if weight is None else weight
        for probe, beside in zip(probes, nearest, strict=True):
            each = [order[ends[k] : ends[k + 1]] for k in beside]
            differs = [np.abs(levels[own] - levels[first[probe]]).max(axis=1) for own in each]
            pairs = zip(differs, each, strict=True)
            shares.append(np.mean([np.average(d > tolerance, weights=weight[k]) for d, k in pairs]))
        return probes, np.array(shares)

    def _features(self, used: Sequence[int], rows: Ints) -> Floats:
        return np.hstack(
            [np.zeros((len(rows), 1)), *(self.columns[k].features[rows] for k in used)]
        )

    def _is_sparse(self, count: float, used: Sequence[int]) -> bool:
        room = 1.0
        for features, numbers in (self.columns[k] for k in used):
            room *= labels(hashed(features)).max() + 1 if numbers is None else _steps(numbers)
            if count < _SPARSE * room:
                return True
        return False

    def _shared_columns(self) -> list[int]:
        """As many columns as a fair share of the rows repeat together with their target."""
        sample, least = slice(None, None, 1 + self.rows // _CANDIDATES), _LEAST_SHARE * self.rows
        variety = [len(pd.unique(hashed(own.features[sample]))) for own in self.columns]
        rows, key, shared = np.arange(self.rows), self.target, list[int]()
        for k in np.argsort(np.negative(variety), kind="stable").tolist():
            tried = key + hashed(self.columns[k].features[rows], k)
            sizes = np.bincount(sets := labels(tried))
            if len(rows) - len(sizes) >= max(least, _LEAST_EXPECTED):
                rows, key, shared = rows[sizes[sets] > 1], tried[sizes[sets] > 1], [*shared, k]
        if not shared or not self._are_copies(labels(whole := self._key(shared)), shared):
            return []
        for k in shared[:0:-1]:  # copies can agree in a column of few values by chance
            rest = [other for other in shared if other != k]
            fewer = whole - hashed(self.columns[k].features, k)
            before, after = labels(whole), labels(fewer)
            grown = np.bincount(after[firsts(before)]) > 1
            is_candidate = grown.sum() >= least and self._is_sparse(len(grown), rest)
            if is_candidate and self._are_pure(after, rest, grown):
                shared, whole = rest, fewer
        return shared

    def _near(self) -> Iterator[Ints]:
        """Cells of rows that lie far closer to each other than rows usually do, at a few scales."""
        import joblib  # both are slow to import, and only a fit needs them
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
            if np.mean(distances < radius) * len(x) <= _REACH:  # more is a cluster of real rows
                with joblib.parallel_config("sequential"):  # a cluster is for the chains alone
                    links = radius_neighbors_graph(x, radius)
                yield labels(scipy.sparse.csgraph.connected_components(links)[1][cells])

    def _ties_beyond_chance(self, units: Ints) -> bool:
        """Where inputs repeat by design, a finely measured target still gives copies away."""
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
        """Whether each cell has most of the values that lie between its least and its greatest."""
        frame = pd.DataFrame({"y": self.y[0], "rank": np.unique_inverse(self.y[0])[1]})
        each = frame.groupby(cells).agg(["min", "max", "nunique"])
        seen, values = each["y", "nunique"].sum(), np.unique(self.y[0])
        if seen >= 1.5 * len(values):  # they recur in other cells, so they are all that there is
            return bool(2 * seen >= np.sum(each["rank", "max"] - each["rank", "min"] + 1))
        step = np.diff(values).min(initial=np.inf)
        return bool(2 * seen >= np.sum((each["y", "max"] - each["y", "min"]) / step + 1))


def labels(keys: np.ndarray) -> Ints:
    """From 0 up, in the order of their first rows."""
    return pd.factorize(keys)[0]


def firsts(sets: Ints) -> Ints:
    """The first row of each."""
    return np.unique(sets, return_index=True)[1]


def joined(ours: Ints, theirs: Ints) -> Ints:
    """Rows that share either label share one."""
    count = len(ours)
    links = scipy.sparse.coo_array((np.ones(count), (ours, count + theirs)), (2 * count,) * 2)
    return labels(scipy.sparse.csgraph.connected_components(links)[1][ours])


def _distances(a: Floats, b: Floats) -> Floats:
    squares = np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * a @ b.T
    return np.sqrt(np.maximum(squares, 0))


def _pairs(sizes: np.ndarray | int) -> float:
    return float(np.sum(sizes * (sizes - 1.0)) / 2)


def _steps(numbers: Floats) -> float:
    """How many values there is room for, at the finest spacing that they show."""
    values = np.unique(numbers[~np.isnan(numbers)])
    return float(np.ptp(values) / np.diff(values).min()) + 1 if len(values) > 1 else 2.0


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
