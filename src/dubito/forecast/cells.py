"""What the rows say of each output at each time, in each series, once the inputs are allowed for.

A row stands for a normal observation of an output: the fitted value, plus the likelihood's score
over its information (the working response of a generalised linear model). From that goes what each
draw would give the row at the last training time. What remains is the way that time has taken.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints
from dubito.core.fitted.posterior import Posterior
from dubito.core.model import Member
from dubito.core.table.inputs import LOOSER, Inputs
from dubito.forecast.clock import Clock
from dubito.training.table import Training

_MOST_ROWS, _SLAB = 200_000, 4096
_MOST_CELLS, _LEAST_BINS, _MOST_BINS = 100_000, 12, 320
_DRAWS, _NUDGE, _WILD = 24, 1e-5, 8.0


class Cells(NamedTuple):
    """One output's. The latest times have a bin each, and earlier ones share ever wider bins."""

    times: Floats  # (bins,)
    widths: Floats
    values: Floats  # (bins, draws, series)
    precision: Floats  # (bins, series); 0 where there is no row
    within: Floats  # (2, bins, series): the rows' scatter in a cell, and what noise would give

    def of_series(self, series: Ints) -> "Cells":
        return Cells(self.times, self.widths, *(own[..., series] for own in self[2:]))

    def pooled(self, parents: Ints) -> "Cells":
        """The mean of the series of each parent, which is less sure where some are absent."""
        member = 1.0 * (parents[:, None] == np.arange(parents.max() + 1))
        seen, values = self.precision > 0, self.values.mean(axis=1)
        noise = seen / np.maximum(self.precision, 1e-300)
        count = seen @ member
        gaps = values - (values * seen @ member / np.maximum(count, 1))[:, parents]
        apart = np.sum(seen * gaps**2) / max(1, np.sum(np.maximum(count - 1, 0)))
        apart = max(0, apart - np.median(noise[seen]))
        weight = seen / (noise + apart + 1e-300)
        weight /= np.maximum(weight @ member, 1e-300)[:, parents]
        variance = (weight**2 * (noise + apart)) @ member - apart / member.sum(axis=0)
        variance = np.maximum(variance, weight**2 * noise @ member)
        pooled = self.values @ (weight[..., None] * member).astype(np.float32)
        precision = (count > 0) / (variance + 1e-300)
        return Cells(self.times, self.widths, pooled, precision, np.zeros((2, *count.shape)))


class Binned:
    """A table's rows, in order of their cells."""

    def __init__(self, table: Training, clock: Clock, rows: Ints) -> None:
        times = clock.times(table.x.T)
        if len(rows) > _MOST_ROWS:  # the latest, and a sample of the others
            older, latest = np.split(rows[np.argsort(times[rows])], [-_MOST_ROWS // 2])
            rows = np.append(np.random.default_rng(0).permutation(older)[: len(latest)], latest)
        self.series = len(clock.series.codes)
        distinct, which = np.unique(times[rows], return_inverse=True)
        bins = _bins(
            len(distinct), int(np.clip(_MOST_CELLS / self.series, _LEAST_BINS, _MOST_BINS))
        )
        counts = np.bincount(bins)
        self.times = np.bincount(bins, distinct) / counts
        self.widths = np.sqrt(12 * np.bincount(bins, (distinct - self.times[bins]) ** 2) / counts)
        cells = bins[which] * self.series + clock.series.numbers(table.x[rows].T).astype(int) - 1
        order = np.argsort(cells, kind="stable")
        self.table, self.rows, self.cells = table, rows[order], cells[order]

    def gathered(
        self, posterior: Posterior, offsets: Floats | None = None, looser: Floats | None = None
    ) -> tuple[list[Cells], Floats]:
        """Each output's cells, and (2, outputs, bins): the scatter of time's effect within cells.

        `offsets` say where each row's outputs are thought to be, and `looser` how roughly.
        """
        few, outputs = posterior.thinned(_DRAWS), posterior.model.network.outputs
        frozen, sums = _frozen(posterior), dict[str, Floats]()
        is_relative = self.table.targets.classes is not None and outputs > 2
        for first in range(0, len(self.rows), _SLAB):
            at = slice(first, first + _SLAB)
            rows, cells = self.rows[at], self.cells[at]
            inputs, told = self.table.inputs(rows), self.table.weight[:, rows]
            last = few.last_layer(inputs).astype(float)
            if offsets is not None:
                last = few.model.plus(last, offsets[:, at])
            score, information = _scores(few, last, inputs, self.table.y[:, rows])
            step = score / information
            if looser is not None:
                wide = replace(inputs, fields=inputs.fields | {LOOSER: looser[:, at]})
                step = np.divide(*_scores(few, last, wide, self.table.y[:, rows]))
            told = told[np.arange(outputs) % len(told)]
            weight, fitted = told * information, last[:, :outputs]
            then = frozen.last_layer(inputs)[:, :outputs]
            if is_relative:  # only the logits' differences mean anything
                fitted, then = (own - own.mean(axis=1, keepdims=True) for own in (fitted, then))
            mean, most = fitted.mean(axis=0), _WILD / np.sqrt(information)
            residual, effect = mean - fitted + np.clip(step, -most, most), mean - then.mean(axis=0)
            parts = {
                "values": np.float32(weight) * (np.float32(mean + step) - then),
                "weight": weight,
                "residual": weight * residual,
                "squares": weight * np.mean(residual**2, axis=0),
                "told": np.stack([told, told * weight]),
                "effect": np.stack([effect**power for power in range(3)]),
            }
            distinct, firsts = np.unique(cells, return_index=True)
            for name, own in parts.items():
                shape = *own.shape[:-1], len(self.times) * self.series
                total = sums.setdefault(name, np.zeros(shape, own.dtype))
                total[..., distinct] += np.add.reduceat(own, firsts, axis=-1)
        return self._cells(
            **{k: own.reshape(*own.shape[:-1], -1, self.series) for k, own in sums.items()}
        )

    def _cells(self, **sums: Floats) -> tuple[list[Cells], Floats]:
        weight = np.maximum(sums["weight"], 1e-30)
        scatter = sums["squares"] - np.mean(sums["residual"] ** 2, axis=0) / weight
        within = np.maximum(np.stack([scatter, sums["told"][0] - sums["told"][1] / weight], 1), 0)
        each = zip(
            (sums["values"] / np.float32(weight)).transpose(1, 2, 0, 3),
            sums["weight"],
            within,
            strict=True,
        )
        count, total, squares = sums["effect"]
        shifts = np.stack([squares - total**2 / np.maximum(count, 1), np.maximum(count - 1, 0)])
        return [Cells(self.times, self.widths, *own) for own in each], shifts.sum(axis=-1)


def _bins(times: int, most: int) -> Ints:
    """Of so many distinct times."""
    steps = np.arange(most + 1)
    widening = np.maximum(steps - most // 2, 0) ** 2
    edges = steps + np.floor(max(0, times - most) * widening / widening[-1])
    back = np.searchsorted(edges, np.arange(times)[::-1], "right")
    return back.max() - back  # type: ignore[no-any-return]


def _frozen(posterior: Posterior) -> Posterior:
    """It takes every row to lie at the last training time, in all but its seasons."""
    numbers = posterior.model.numbers
    ends = numbers.limits[1]  # type: ignore[union-attr, index]
    held = numbers._replace(limits=np.stack([np.where(ends < np.inf, ends, -np.inf), ends]))  # type: ignore[union-attr]
    members = tuple(Member(replace(model, numbers=held), own) for model, own in posterior.members)
    return replace(posterior, members=members)


def _scores(few: Posterior, last: Floats, inputs: Inputs, y: Floats) -> tuple[Floats, Floats]:
    """(outputs, rows): the log likelihood's slope at `y`, and its curvature at drawn targets."""
    here = few.given(last, inputs.fields)
    drawn = here.sample(np.random.default_rng(0))
    known, level = np.where(np.isnan(y), drawn[0], y), here.log_density(drawn)
    slopes, curvatures = [], []
    for step in _NUDGE * np.eye(last.shape[1])[: few.model.network.outputs, :, None]:
        up, down = (few.given(last + sign * step, inputs.fields) for sign in (1, -1))
        with np.errstate(invalid="ignore"):
            slopes.append((up.log_density(known) - down.log_density(known)) / (2 * _NUDGE))
            curvatures.append(
                (2 * level - up.log_density(drawn) - down.log_density(drawn)) / _NUDGE**2
            )
    slope, curvature = (
        np.nan_to_num(own, posinf=0, neginf=0).sum(axis=2).mean(axis=1)
        for own in (slopes, curvatures)
    )
    return slope, np.maximum(curvature, 1e-4)
