"""The working response: each row as a normal observation of an output, net of its inputs.

As in a generalised linear model, it is the fitted value plus the likelihood's score divided by its
information. What each draw would predict for the row at the last training time is subtracted. The
remainder is the effect of time, which the Kalman filter observes.
"""

from typing import Any, NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints
from dubito.data.inputs import Inputs
from dubito.forecast.filtering import Cells
from dubito.forecast.time_index import TimeIndex
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import TrainingTable

_MOST_ROWS, _BATCH = 200_000, 4096
_MOST_CELLS, _LEAST_BINS, _MOST_BINS = 100_000, 12, 320
_DRAWS, _STEP = 24, 1e-5
_FAR, _FAR_MASS = 0.05, 0.002  # These tail probabilities mark a far continuous value or count.


class Gathered(NamedTuple):
    """The observations of each output, and what the terms say of the effect of time."""

    cells: list[Cells]
    # These are means over each series' rows, as (outputs, draws, series): of the cells' values that
    # the posterior mean expects, and of each draw's own effect of time. They differ where draws
    # agree on the prediction but not on the output, as for the location of a mixture.
    expected: Floats
    usual: Floats
    scatter: Floats  # Its sums of squares within cells, and their counts, as (2, outputs, bins).


class Binned:
    """A table's rows, sorted into cells by bin of time and by series."""

    def __init__(self, table: TrainingTable, time_index: TimeIndex, rows: Ints) -> None:
        times = time_index.times(table.x.T)
        if len(rows) > _MOST_ROWS:  # Keep the latest rows, and a sample of the others.
            older, latest = np.split(rows[np.argsort(times[rows])], [-_MOST_ROWS // 2])
            rows = np.append(np.random.default_rng(0).permutation(older)[: len(latest)], latest)
        self.series = len(time_index.series.codes)
        distinct, which = np.unique(times[rows], return_inverse=True)
        bins = _bins(
            len(distinct), int(np.clip(_MOST_CELLS / self.series, _LEAST_BINS, _MOST_BINS))
        )
        counts = np.bincount(bins)
        self.times = np.bincount(bins, distinct) / counts
        self.widths = np.sqrt(12 * np.bincount(bins, (distinct - self.times[bins]) ** 2) / counts)
        cells = (
            bins[which] * self.series + time_index.series.numbers(table.x[rows].T).astype(int) - 1
        )
        order = np.argsort(cells, kind="stable")
        self.table, self.rows, self.cells = table, rows[order], cells[order]

    def gathered(
        self, posterior: Posterior, frozen: Posterior, offsets: Floats | None = None
    ) -> Gathered:
        """Return the rows' working responses by cell, measured from the outputs of `frozen`.

        Rows that the terms have not been fitted to come with `offsets`, the state-space component's
        current estimate for them.
        """
        few, outputs = posterior.thinned(_DRAWS), posterior.model.network.outputs
        sums = dict[str, Floats]()
        is_relative = self.table.targets.classes is not None and outputs > 2
        for first in range(0, len(self.rows), _BATCH):
            at = slice(first, first + _BATCH)
            rows, cells = self.rows[at], self.cells[at]
            inputs, y, row_weight = (
                self.table.inputs(rows),
                self.table.y[:, rows],
                self.table.weight[:, rows],
            )
            last = few.last_layer(inputs).astype(float)
            if offsets is not None:
                # A new series' draws lie far apart. The working response is taken at their mean,
                # since under heavy tails those far from the row would hardly count in it.
                last[:, :outputs] = last[:, :outputs].mean(axis=0) + offsets[:, at] + _gaps(few)
                if self.table.targets.classes is None:
                    last = few.model.plus(last, _first_steps(few, last, inputs, y))
            score, information = _scores(few, last, inputs, y)
            step = score / information
            row_weight = row_weight[np.arange(outputs) % len(row_weight)]
            weight, fitted = row_weight * information, last[:, :outputs] - _gaps(few)
            at_time, at_end = (each.last_layer(inputs)[:, :outputs] for each in (posterior, frozen))
            at_end = at_end - np.float32(_gaps(posterior))
            if is_relative:  # Only differences between logits are identified.
                logits = fitted, at_time, at_end
                fitted, at_time, at_end = (z - z.mean(axis=1, keepdims=True) for z in logits)
            mean = fitted.mean(axis=0)
            residual, effect = mean - fitted + step, mean - at_end.mean(axis=0)
            parts = {
                "values": np.float32(weight) * (np.float32(mean + step) - at_end),
                "by_draw": np.stack([np.float32(mean) - at_end, at_time - at_end]),
                "weight": weight,
                "residual": weight * residual,
                "squares": weight * np.mean(residual**2, axis=0),
                "row_weight": np.stack([row_weight, row_weight * weight]),
                "effect": np.stack([effect**power for power in range(3)]),
            }
            distinct, firsts = np.unique(cells, return_index=True)
            for name, part in parts.items():
                shape = *part.shape[:-1], len(self.times) * self.series
                total = sums.setdefault(name, np.zeros(shape, part.dtype))
                total[..., distinct] += np.add.reduceat(part, firsts, axis=-1)
        return self._cells(
            **{k: part.reshape(*part.shape[:-1], -1, self.series) for k, part in sums.items()}
        )

    def _cells(self, **sums: Floats) -> Gathered:
        weight = np.maximum(sums["weight"], 1e-30)
        scatter = sums["squares"] - np.mean(sums["residual"] ** 2, axis=0) / weight
        within = np.maximum(
            np.stack([scatter, sums["row_weight"][0] - sums["row_weight"][1] / weight], 1), 0
        )
        each = zip(
            (sums["values"] / np.float32(weight)).transpose(1, 2, 0, 3),
            sums["weight"],
            within,
            strict=True,
        )
        count, total, squares = sums["effect"]
        shifts = np.stack([squares - total**2 / np.maximum(count, 1), np.maximum(count - 1, 0)])
        by_draw = sums["by_draw"].sum(axis=-2) / np.maximum(count.sum(axis=1), 1)
        expected, usual = by_draw.swapaxes(1, 2)
        cells = [Cells(self.times, self.widths, *fields) for fields in each]
        return Gathered(cells, expected, usual, shifts.sum(axis=-1))


def _gaps(posterior: Posterior) -> Floats | float:
    """Return each draw's usual departure from the mean output, once the fit has measured it."""
    return posterior.state_space.gaps.T[..., None] if posterior.state_space else 0.0


def _bins(times: int, most: int) -> Ints:
    """Assign the distinct times to at most `most` bins, which widen into the past."""
    steps = np.arange(most + 1)
    widening = np.maximum(steps - most // 2, 0) ** 2
    edges = steps + np.floor(max(0, times - most) * widening / widening[-1])
    back = np.searchsorted(edges, np.arange(times)[::-1], "right")
    return back.max() - back  # type: ignore[no-any-return]


def _first_steps(few: Posterior, last: Floats, inputs: Inputs, y: Floats) -> Floats:
    """Return the shifts, as (outputs, rows), that make each far value its row's median.

    Other rows get 0. The score says nothing of how far out a value lies in a heavy tail, so this
    bisects on the CDF.
    """

    def pit(moves: Floats, rows: Any) -> Any:
        each = few.given(few.model.plus(last[..., rows], moves), inputs[rows].fields)
        return (limit.mean(axis=0) for limit in each.cdf_limits(np.nan_to_num(y[:, rows])))

    moves = np.zeros((few.model.network.outputs, y.shape[1]))
    below, through = pit(moves, slice(None))
    least = np.where(through > below, _FAR_MASS, _FAR)
    is_far = ((through < least) | (below > 1 - least)) & ~np.isnan(y)
    if len(rows := np.flatnonzero(is_far.any(axis=0))):
        arcsinh_moves = moves[:, rows]
        for size in 4 * 0.5 ** np.arange(24):  # The arcsinh scale reaches any distance.
            below, through = pit(np.sinh(arcsinh_moves), rows)
            arcsinh_moves[: len(y)] += (
                size * (1.0 * (below > 0.5) - (through < 0.5)) * is_far[:, rows]
            )
        moves[:, rows] = np.sinh(arcsinh_moves)
    return moves


def _scores(few: Posterior, last: Floats, inputs: Inputs, y: Floats) -> tuple[Floats, Floats]:
    """Return the score at `y` and the Fisher information, each as (outputs, rows).

    The information is the mean curvature at drawn targets. So few draws can miss it, as for sparse
    counts, so it is at least half of the mean squared slope, at those targets and at `y`.
    """
    here = few.given(last, inputs.fields)
    drawn = here.sample(np.random.default_rng(0))
    known, level = np.where(np.isnan(y), drawn[0], y), here.log_density(drawn)
    each = []
    for step in _STEP * np.eye(last.shape[1])[: few.model.network.outputs, :, None]:
        up, down = (few.given(last + sign * step, inputs.fields) for sign in (1, -1))
        above, below = up.log_density(drawn), down.log_density(drawn)
        with np.errstate(invalid="ignore"):
            slope = (up.log_density(known) - down.log_density(known)) / 2
            parts = slope, (above - below) ** 2 / 4 / _STEP, (2 * level - above - below) / _STEP
        each.append(np.nan_to_num(parts, posinf=0, neginf=0).sum(axis=2).mean(axis=1) / _STEP)
    slope, squares, curvature = np.swapaxes(each, 0, 1)
    return slope, np.maximum(curvature, (squares + slope**2 / len(last)) / 2 + 1e-4)
