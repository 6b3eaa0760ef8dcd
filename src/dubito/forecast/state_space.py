"""The state-space component, which extrapolates the outputs beyond the last training row.

It is added to the model's terms, which are held fixed there. For each output it is a sum of layers:
one that all rows share, and one for each series.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from dubito.common.arrays import Features, Floats, Ints, Tensor
from dubito.common.specs import tupled
from dubito.data.inputs import CEILING_RISE, NOISE_FACTOR
from dubito.forecast.dynamics import TREND, Dynamics, advance, ahead, variance_of, waves_at
from dubito.forecast.filtering import Cells
from dubito.forecast.time_index import Series, TimeIndex

# Where the state's variance dwarfs the noise, the mixture over draws would be a comb of spikes. So
# a marginal prediction adds this share of that variance to the noise, up to this multiple of it.
_SMOOTHING, _MOST_SMOOTHING = 0.05, 25.0


class Layer(NamedTuple):
    """The filtered state of each series at the time index's `now`. Series 0 stands for a new one.

    A few sets of `Dynamics` are a sample from their posterior. Each draw of the network has a rank,
    which assigns it to a set in turn. `covariance` leaves out each series' variance factor, which
    is estimated from `errors`: the discounted sum of squared innovations, and their count. `repair`
    is the recalibration: horizons, and the factor on the sd at each.
    """

    output: int
    series: Series
    waves: Floats  # (waves, 3)
    settings: Floats  # (the fields of `Dynamics`, sets)
    mean: Floats  # (state, draws, series)
    covariance: Floats  # (state, state, sets, series)
    errors: Floats  # (2, sets, series)
    repair: Floats  # (2, horizons)

    def marginal(
        self, time_index: TimeIndex, sets: Ints, x: Features
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each draw's mean, and each set's variance and factor on the noise variance."""
        times, dynamics = time_index.times(x), Dynamics(*self.settings[..., None])
        series = self.series.numbers(x).astype(int)
        horizon = (times - time_index.now) / time_index.span
        waves = waves_at(self.waves, times) if len(self.waves) else []
        loadings, added_variance = ahead(dynamics.move(abs(horizon)), waves)
        if time_index.now > time_index.end:
            # Among an update's rows, the state is interpolated from the fit's last row.
            along = np.clip((times - time_index.end) / (time_index.now - time_index.end), 0, 1)
            shares = [along, horizon >= 0, 1, horizon >= 0, *[1] * (len(loadings) - TREND)]
            loadings = np.stack([loadings[k] * share for k, share in enumerate(shares)])
            added_variance = along * added_variance
        mean, covariance, errors = (_at_series(part, series) for part in self[4:7])
        size = dynamics.size(errors[0], errors[1], abs(horizon))
        variance = np.maximum(variance_of(loadings, covariance), 0) + added_variance
        variance = variance * size * self._repair(horizon) ** 2
        return np.sum(mean * loadings[:, sets], axis=0), variance, size * dynamics.noise**2

    def paths(
        self, time_index: TimeIndex, sets: Ints, x: Features, new: Floats, rng: Any
    ) -> Floats:
        """Simulate paths' departures from their means, as (len(sets), rows).

        `new` distinguishes the series that the model has not seen.
        """
        numbers = self.series.numbers(x)
        which, series = np.unique([numbers, new * (numbers == 0)], axis=1, return_inverse=True)
        present, series, known = which[0].astype(int), series.ravel(), self.mean.shape[-1] - 1
        dynamics = Dynamics(*self.settings[:, sets, None])
        values, vectors = np.linalg.eigh(self.covariance[..., present].transpose(2, 3, 0, 1))
        roots = vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
        state = rng.normal(size=(len(self.mean), len(sets), len(present)))
        for k, root in enumerate(roots):
            state[:, sets == k] = np.einsum("sij,jns->ins", root, state[:, sets == k])
        paths, errors, last = (
            np.empty((len(sets), len(series))),
            self.errors[:, sets][..., present],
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
            if known > 1 and (among := present > 0).any():
                value[:, among] = _balanced(value[:, among], size[:, among], among.sum() / known)
            paths[:, rows] = value[:, series[rows]]
        return paths

    def _repair(self, horizon: Tensor) -> Tensor:
        return np.interp(horizon, *self.repair)


class Recent(NamedTuple):
    """The layers as they were at an earlier time, and each output's cells from updates since."""

    since: float
    layers: tuple[Layer, ...]
    cells: tuple[Cells, ...]


class StateSpace(NamedTuple):
    """The state-space component of all outputs.

    `layers` lists each output's in turn, the finest last. `noise` is each numeric target's typical
    noise variance. `shifts` holds horizons, and then each output's variance from changes in the
    inputs' effects over them. `gaps` is how far each draw's output usually lies from the mean of
    all, which under a mixture can be far although they predict alike. `lift` is the share of the
    component's mean rise by which it raises the upper limit on a log link.
    """

    time_index: TimeIndex
    layers: tuple[Layer, ...]
    ranks: Ints  # (outputs, draws)
    noise: Floats  # (targets,)
    shifts: Floats  # (1 + outputs, horizons)
    gaps: Floats  # (outputs, draws)
    lift: float = 1.0
    recent: Recent | None = None

    def to_file(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return a record for a model file's header, and the arrays by name."""
        since, earlier, cells = self.recent or (None, (), ())
        arrays = dict(zip(self._fields[2:6], self[2:6], strict=True))
        for k, layer in enumerate(self.layers + earlier):
            arrays |= {f"{k}/{name}": getattr(layer, name) for name in Layer._fields[2:]}
        for k, recent in enumerate(cells):
            arrays |= {f"cells/{k}/{name}": part for name, part in recent._asdict().items()}
        layers = [layer[:2] for layer in self.layers + earlier]
        return {
            "clock": self.time_index,
            "layers": layers,
            "lift": self.lift,
            "since": since,
        }, arrays

    @classmethod
    def from_file(cls, record: dict[str, Any], arrays: dict[str, Any]) -> "StateSpace":
        """Rebuild the component from what `to_file` returned."""
        layers = tuple(
            Layer(output, Series(*series), *(arrays[f"{k}/{name}"] for name in Layer._fields[2:]))
            for k, (output, series) in enumerate(tupled(record["layers"]))
        )
        recent, parts = None, [arrays[name] for name in cls._fields[2:6]]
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
        """Return the component for a subset of the draws, for prediction only."""
        layers = tuple(layer._replace(mean=layer.mean[:, draws]) for layer in self.layers)
        ranks, gaps = self.ranks[:, draws], self.gaps[:, draws]
        return self._replace(layers=layers, ranks=ranks, gaps=gaps, recent=None)

    def reaches(self, x: Features) -> Tensor:
        """Return whether each row lies after the fit's last time, where the component applies."""
        return self.time_index.is_after(self.time_index.times(x), self.time_index.end)

    def at(self, x: Features, paths: Floats | None = None, draws: Any = slice(None)) -> Any:
        """Return the offsets, as (draws, outputs, rows), and extra fields for the likelihood.

        With no `paths`, the draws are stratified: each takes a different quantile of the normal.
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
                smoothing = (
                    _SMOOTHING * (paths is None) * variance.mean(axis=0) / self.noise[output]
                )
                factors.append(factor.mean(axis=0) + np.minimum(smoothing, _MOST_SMOOTHING))
                rises.append(self.lift * np.maximum(mean.mean(axis=0), 0))
        fields = {}
        if factors:
            fields[NOISE_FACTOR] = np.sqrt(np.where(reached, np.stack(factors), 1.0))
            fields[CEILING_RISE] = np.where(reached, np.stack(rises), 0.0)
        return np.where(reached, np.stack(added, axis=1), 0.0), fields

    def _marginal(self, output: int, x: Features) -> tuple[Tensor, Tensor, Tensor]:
        layers = [layer for layer in self.layers if layer.output == output]
        sets = self.ranks[output] % layers[0].settings.shape[1]
        means, variances, factors = zip(
            *(k.marginal(self.time_index, sets, x) for k in layers), strict=True
        )
        return sum(means), sum(variances) + self._shift(output, x), factors[-1]

    def _shift(self, output: int, x: Features) -> Tensor:
        horizon = (self.time_index.times(x) - self.time_index.end) / self.time_index.span
        return np.interp(horizon, self.shifts[0], self.shifts[1 + output])

    def paths(self, x: Features, new: Floats, draws: Ints, rng: Any, noisy: bool) -> Floats:
        """Simulate joint paths, as (outputs, len(draws), rows).

        If `noisy`, each row also gets an independent change in its inputs' effects.
        """
        paths = np.zeros((len(self.ranks), len(draws), x.shape[-1]))
        rows = np.flatnonzero(self.reaches(x))
        for layer in self.layers:
            sets = self.ranks[layer.output, draws] % layer.settings.shape[1]
            paths[layer.output][:, rows] += layer.paths(
                self.time_index, sets, x[:, rows], new[rows], rng
            )
        return paths + self.shifted(x, len(draws), rng) if noisy else paths

    def shifted(self, x: Features, draws: int, rng: Any) -> Floats:
        """Draw changes in the effects of each row's inputs, as (outputs, draws, rows)."""
        sds = (np.sqrt(self._shift(output, x)) for output in range(len(self.ranks)))
        return np.array([sd * rng.normal(size=(draws, x.shape[-1])) for sd in sds])


def _at_series(table: Floats, series: Tensor) -> Tensor:
    """Index the last axis of a table by each row's series."""
    if table.shape[-1] == 2:  # There is one series, and so no new one.
        return table[..., 1:]
    if isinstance(series, np.ndarray):
        return table.take(series, -1)
    return np.take_along_axis(table, series.reshape((1,) * (table.ndim - 1) + (-1,)), -1)


def _balanced(values: Floats, sizes: Floats, share: float) -> Floats:
    """Constrain the departures of a `share` of all series so that those of all sum to 0.

    Their mean belongs to a coarser layer.
    """
    parts = sizes / sizes.sum(axis=1, keepdims=True)
    values = values - (1 - np.sqrt(1 - share)) * parts * values.sum(axis=1, keepdims=True)
    return values / np.sqrt(np.maximum(1 - share * parts, 0.5))  # type: ignore[no-any-return]


def _by_value(values: Floats) -> Iterator[tuple[float, Ints]]:
    """Yield each distinct value in order, with the indices at which it occurs."""
    order = np.argsort(values, kind="stable")
    distinct, firsts = np.unique(values[order], return_index=True)
    return zip(distinct, np.split(order, firsts[1:]), strict=True)
