"""Where the outputs go after the last training row, on top of the terms, which hold still there.

An output's course is a sum of layers: one that all rows share, and one for each series.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from dubito.common.arrays import Features, Floats, Ints, Tensor
from dubito.common.specs import tupled
from dubito.data.inputs import CEILING_RISE, NOISE_FACTOR
from dubito.forecast.cells import Cells
from dubito.forecast.dynamics import TREND, Dynamics, advance, ahead, variance_of, waves_at
from dubito.forecast.time_index import Series, TimeIndex

# Where the course's doubt dwarfs the noise, the draws would make a comb of spikes. So in an answer
# about one row, noise of that share of its variance joins them, up to so many times its own.
_SMOOTHING, _MOST_SMOOTHING = 0.05, 25.0


class Layer(NamedTuple):
    """Each series' state at the clock's `now`. Series 0 stands for a new one.

    A few sets of dynamics stand for their posterior. A draw has a rank, which picks one in turn.
    """

    output: int
    series: Series
    waves: Floats  # (waves, 3)
    settings: Floats  # (the fields of `Dynamics`, sets)
    mean: Floats  # (state, draws, series)
    covariance: Floats  # (state, state, sets, series), before each series' factor
    errors: Floats  # (2, sets, series): their sum of squares, and their count
    repair: Floats  # (2, horizons): each, and the factor of the sd there

    def marginal(
        self, time_index: TimeIndex, sets: Ints, x: Features
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each draw's mean; each set's variance, and its factor of the noise's variance."""
        times, dynamics = time_index.times(x), Dynamics(*self.settings[..., None])
        series = self.series.numbers(x).astype(int)
        horizon = (times - time_index.now) / time_index.span
        waves = waves_at(self.waves, times) if len(self.waves) else []
        loadings, more = ahead(dynamics.move(abs(horizon)), waves)
        if (
            time_index.now > time_index.end
        ):  # among an update's rows, a bridge leads from the fit's last row
            along = np.clip((times - time_index.end) / (time_index.now - time_index.end), 0, 1)
            shares = [along, horizon >= 0, 1, horizon >= 0, *[1] * (len(loadings) - TREND)]
            loadings = np.stack([loadings[k] * share for k, share in enumerate(shares)])
            more = along * more
        mean, covariance, errors = (_of(own, series) for own in self[4:7])
        size = dynamics.size(errors[0], errors[1], abs(horizon))
        variance = np.maximum(variance_of(loadings, covariance), 0) + more
        variance = variance * size * self._repair(horizon) ** 2
        return np.sum(mean * loadings[:, sets], axis=0), variance, size * dynamics.noise**2

    def paths(
        self, time_index: TimeIndex, sets: Ints, x: Features, new: Floats, rng: Any
    ) -> Floats:
        """(len(sets), rows): how each path departs from its mean. `new` tells new series apart."""
        numbers = self.series.numbers(x)
        which, series = np.unique([numbers, new * (numbers == 0)], axis=1, return_inverse=True)
        own, series, known = which[0].astype(int), series.ravel(), self.mean.shape[-1] - 1
        dynamics = Dynamics(*self.settings[:, sets, None])
        values, vectors = np.linalg.eigh(self.covariance[..., own].transpose(2, 3, 0, 1))
        roots = vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
        state = rng.normal(size=(len(self.mean), len(sets), len(own)))
        for k, root in enumerate(roots):
            state[:, sets == k] = np.einsum("sij,jns->ins", root, state[:, sets == k])
        found, errors, last = (
            np.empty((len(sets), len(series))),
            self.errors[:, sets][..., own],
            0.0,
        )
        for time, rows in _by_value(np.maximum(time_index.times(x), time_index.now)):
            horizon = (time - time_index.now) / time_index.span
            move, last, z = dynamics.move(horizon - last), horizon, rng.normal(size=state.shape)
            advance(move, state)
            shared = move.both / np.sqrt(move.slope + 1e-300)
            state[0] += shared * z[1] + np.sqrt(np.maximum(move.level - shared**2, 0)) * z[0]
            state[1] += np.sqrt(move.slope) * z[1]
            state[2] += np.sqrt(move.fading) * z[2]
            state[TREND:] += np.sqrt(move.waves) * z[TREND:]
            waves = waves_at(self.waves, np.array([time]))[:, 0]
            value = state[0] + state[2] + np.tensordot(waves, state[TREND:], 1)
            size = dynamics.size(errors[0], errors[1], horizon)
            value *= np.sqrt(size) * self._repair(horizon)
            if known > 1 and (among := own > 0).any():
                value[:, among] = _balanced(value[:, among], size[:, among], among.sum() / known)
            found[:, rows] = value[:, series[rows]]
        return found

    def _repair(self, horizon: Tensor) -> Tensor:
        return np.interp(horizon, *self.repair)


class Recent(NamedTuple):
    """The layers as they were at an earlier time, and each output's cells from updates since."""

    since: float
    layers: tuple[Layer, ...]
    cells: tuple[Cells, ...]


class StateSpace(NamedTuple):
    time_index: TimeIndex
    layers: tuple[Layer, ...]  # of each output in turn, the finest last
    ranks: Ints  # (outputs, draws)
    noise: Floats  # (targets,): the usual variance of a row; none for classes
    # (1 + outputs, horizons): each, and the variance by which the inputs' effects change in it
    shifts: Floats
    lift: float = 1.0  # the share of its mean rise by which it raises a log link's ceiling
    recent: Recent | None = None

    def to_file(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """A record for a model file's header, and arrays by name."""
        since, earlier, cells = self.recent or (None, (), ())
        arrays = dict(zip(self._fields[2:5], self[2:5], strict=True))
        for k, layer in enumerate(self.layers + earlier):
            arrays |= {f"{k}/{name}": getattr(layer, name) for name in Layer._fields[2:]}
        for k, own in enumerate(cells):
            arrays |= {f"cells/{k}/{name}": part for name, part in own._asdict().items()}
        layers = [own[:2] for own in self.layers + earlier]
        return {
            "clock": self.time_index,
            "layers": layers,
            "lift": self.lift,
            "since": since,
        }, arrays

    @classmethod
    def from_file(cls, record: dict[str, Any], arrays: dict[str, Any]) -> "StateSpace":
        layers = tuple(
            Layer(output, Series(*series), *(arrays[f"{k}/{name}"] for name in Layer._fields[2:]))
            for k, (output, series) in enumerate(tupled(record["layers"]))
        )
        recent, parts = None, [arrays[name] for name in cls._fields[2:5]]
        if record["since"] is not None:
            cells = tuple(
                Cells._make(arrays[f"cells/{k}/{name}"] for name in Cells._fields)
                for k in range(len(arrays["ranks"]))
            )
            count = len(layers) // 2
            layers, recent = layers[:count], Recent(record["since"], layers[count:], cells)
        return cls._make(
            [TimeIndex.from_json(record["clock"]), layers, *parts, record["lift"], recent]
        )

    def of_draws(self, draws: Ints) -> "StateSpace":
        layers = tuple(own._replace(mean=own.mean[:, draws]) for own in self.layers)
        return self._replace(layers=layers, ranks=self.ranks[:, draws], recent=None)

    def reaches(self, x: Features) -> Tensor:
        return self.time_index.is_after(self.time_index.times(x), self.time_index.end)

    def at(self, x: Features, paths: Floats | None = None, draws: Any = slice(None)) -> Any:
        """What it adds, (draws, outputs, rows), and the fields that it gives the likelihood.

        With no paths, the draws take each of a normal's quantiles once.
        """
        added, factors, rises, reached = [], [], [], self.reaches(x)
        for output, ranks in enumerate(self.ranks):
            mean, variance, factor = self._marginal(output, x)
            sets = ranks % len(variance)
            if paths is None:
                levels = ndtri((np.argsort(np.argsort(ranks)) + 0.5) / len(ranks))[:, None]
                added.append(mean + levels / (levels.std() or 1) * np.sqrt(variance)[sets])
            else:
                added.append(mean[draws] + paths[output])
            if output < len(self.noise):
                more = _SMOOTHING * (paths is None) * variance.mean(axis=0) / self.noise[output]
                factors.append(factor.mean(axis=0) + np.minimum(more, _MOST_SMOOTHING))
                rises.append(self.lift * np.maximum(mean.mean(axis=0), 0))
        fields = {}
        if factors:
            fields[NOISE_FACTOR] = np.sqrt(np.where(reached, np.stack(factors), 1.0))
            fields[CEILING_RISE] = np.where(reached, np.stack(rises), 0.0)
        return np.where(reached, np.stack(added, axis=1), 0.0), fields

    def _marginal(self, output: int, x: Features) -> tuple[Tensor, Tensor, Tensor]:
        layers = [own for own in self.layers if own.output == output]
        sets = self.ranks[output] % layers[0].settings.shape[1]
        means, variances, factors = zip(
            *(k.marginal(self.time_index, sets, x) for k in layers), strict=True
        )
        return sum(means), sum(variances) + self._shift(output, x), factors[-1]

    def _shift(self, output: int, x: Features) -> Tensor:
        horizon = (self.time_index.times(x) - self.time_index.end) / self.time_index.span
        return np.interp(horizon, self.shifts[0], self.shifts[1 + output])

    def paths(self, x: Features, new: Floats, draws: Ints, rng: Any, noisy: bool) -> Floats:
        """(outputs, len(draws), rows). Only what is `noisy` differs between two like rows."""
        found = np.zeros((len(self.ranks), len(draws), x.shape[-1]))
        rows = np.flatnonzero(self.reaches(x))
        for layer in self.layers:
            sets = self.ranks[layer.output, draws] % layer.settings.shape[1]
            found[layer.output][:, rows] += layer.paths(
                self.time_index, sets, x[:, rows], new[rows], rng
            )
        return found + self.shifted(x, len(draws), rng) if noisy else found

    def shifted(self, x: Features, draws: int, rng: Any) -> Floats:
        """(outputs, draws, rows): by how much each row's inputs come to act otherwise."""
        sds = (np.sqrt(self._shift(output, x)) for output in range(len(self.ranks)))
        return np.array([sd * rng.normal(size=(draws, x.shape[-1])) for sd in sds])


def _of(table: Floats, series: Tensor) -> Tensor:
    """Its last axis, at those places."""
    if table.shape[-1] == 2:  # there is one series, and so no new one
        return table[..., 1:]
    if isinstance(series, np.ndarray):
        return table.take(series, -1)
    return np.take_along_axis(table, series.reshape((1,) * (table.ndim - 1) + (-1,)), -1)


def _balanced(values: Floats, sizes: Floats, share: float) -> Floats:
    """That share of all series, whose departures add up to 0: their mean is a coarser layer."""
    parts = sizes / sizes.sum(axis=1, keepdims=True)
    values = values - (1 - np.sqrt(1 - share)) * parts * values.sum(axis=1, keepdims=True)
    return values / np.sqrt(np.maximum(1 - share * parts, 0.5))  # type: ignore[no-any-return]


def _by_value(values: Floats) -> Iterator[tuple[float, Ints]]:
    order = np.argsort(values, kind="stable")
    distinct, firsts = np.unique(values[order], return_index=True)
    return zip(distinct, np.split(order, firsts[1:]), strict=True)
