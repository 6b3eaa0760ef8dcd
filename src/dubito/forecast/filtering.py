"""The Kalman filter and its observations, for several dynamics, draws and series at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln

from dubito.common.arrays import Floats, Ints
from dubito.forecast.dynamics import TREND, Dynamics, Transition, advance, waves_at

# The prior odds of a shock in one bin, and the share of shocks that are level shifts.
_SHOCK_ODDS, _LASTING = 1e-4, 0.1


class Cells(NamedTuple):
    """The observations of one output, where a cell is one series in one bin of time.

    The latest times have a bin each, and earlier ones share ever wider bins. `precision` is 0 in a
    cell with no row. `within` holds the rows' weighted sum of squares about their cell's mean, and
    its expectation under the likelihood's noise.
    """

    times: Floats  # (bins,)
    widths: Floats
    values: Floats  # (bins, draws, series)
    precision: Floats  # (bins, series)
    within: Floats  # (2, bins, series)

    def of_series(self, series: Ints) -> "Cells":
        return Cells(self.times, self.widths, *(part[..., series] for part in self[2:]))

    def joined(self, other: "Cells") -> "Cells":
        """Merge two sets of cells. The other may have more series, and share times with these."""
        times, bins = np.unique(np.append(self.times, other.times), return_inverse=True)
        widths = np.zeros(len(times))
        sums = [np.zeros((len(times), *part.shape[1:])) for part in other[2:4]]
        within = np.zeros((2, *sums[1].shape))
        for cells, at in zip((self, other), np.split(bins, [len(self.times)]), strict=True):
            series = slice(cells.precision.shape[1])
            widths[at] = cells.widths
            sums[0][at, :, series] += cells.values * cells.precision[:, None]
            sums[1][at, series] += cells.precision
            within[:, at, series] += cells.within
        values = sums[0] / np.maximum(sums[1], 1e-30)[:, None]
        return Cells(times, widths, values.astype(np.float32), sums[1], within)

    def of_bins(self, bins: slice) -> "Cells":
        return Cells._make([*(part[bins] for part in self[:4]), self.within[:, bins]])

    def pooled(self, parents: Ints) -> "Cells":
        """Average the series of each parent, allowing for the variance between those present."""
        member = 1.0 * (parents[:, None] == np.arange(parents.max() + 1))
        seen, values = self.precision > 0, self.values.mean(axis=1)
        noise = seen / np.maximum(self.precision, 1e-300)
        count = seen @ member
        deviations = values - (values * seen @ member / np.maximum(count, 1))[:, parents]
        between = np.sum(seen * deviations**2) / max(1, np.sum(np.maximum(count - 1, 0)))
        between = max(0, between - np.median(noise[seen])) if seen.any() else 0
        weight = seen / (noise + between + 1e-300)
        weight /= np.maximum(weight @ member, 1e-300)[:, parents]
        variance = (weight**2 * (noise + between)) @ member - between / member.sum(axis=0)
        variance = np.maximum(variance, weight**2 * noise @ member)
        pooled = self.values @ (weight[..., None] * member).astype(np.float32)
        precision = (count > 0) / (variance + 1e-300)
        return Cells(self.times, self.widths, pooled, precision, np.zeros((2, *count.shape)))


class State(NamedTuple):
    """The filter's state. `errors` holds the discounted sum of squared innovations, and count."""

    mean: Floats  # (state, draws of a set, sets, series)
    covariance: Floats  # (state, state, sets, series)
    errors: Floats  # (2, sets, series)


class Innovation(NamedTuple):
    """The one-step prediction error of a bin, and its precision."""

    error: Floats  # (draws of a set, sets, series)
    precision: Floats  # (sets, series)
    before: Floats  # The state's `errors` before this bin.
    added: Floats  # This bin's contribution to them.


class Filter:
    """A Kalman filter over the cells of one layer.

    `settings` has the shape (fields of `Dynamics`, sets), and the cells' values have the shape
    (bins, draws of a set, sets, series).
    """

    def __init__(self, settings: Floats, waves: Floats, cells: Cells, span: float) -> None:
        self.dynamics, self.cells, self.span = Dynamics(*settings[..., None]), cells, span
        share = (cells.widths / span)[:, None] / self.dynamics.memory[:, 0] + 1e-4
        # Averaging over a bin shrinks the sd of the AR(1) part by this factor.
        self.blur = np.sqrt(2 * (share + np.expm1(-share))) / share
        self.waves = waves_at(waves, cells.times, cells.widths)
        self.loadings = np.zeros((len(share), TREND + len(self.waves), share.shape[1]))
        self.loadings[:, 0], self.loadings[:, 2] = 1, self.blur
        self.loadings[:, TREND:] = self.waves.T[..., None]

    def first(self) -> State:
        """Return the prior state."""
        (_, count, sets), (_, draws, _, series) = self.loadings.shape, self.cells.values.shape
        covariance = np.repeat(self.dynamics.prior(count), series, axis=-1)
        return State(
            np.zeros((count, draws, sets, series)), covariance, np.zeros((2, sets, series))
        )

    def run(self, state: State, since: float, shocks: bool = False) -> Iterator[Innovation]:
        """Update the state in place, and yield each bin's innovation.

        With `shocks`, the errors have heavy tails. A bin from before `since` gets more noise, by
        the variance of the level's change in between.
        """
        (mean, covariance, errors), cells = state, self.cells
        intervals = (
            np.diff(np.maximum(cells.times, since), prepend=since)[:, None, None] / self.span
        )
        noise, kept = self.dynamics.noise**2, np.exp(-intervals / self.dynamics.calm)
        moves = map(Transition._make, zip(*self.dynamics.move(intervals), strict=True))
        stale = self.dynamics.move(np.maximum(since - cells.times, 0)[:, None, None] / self.span)
        rows = (cells.precision > 0) + cells.within[1]
        for k, (move, loadings) in enumerate(zip(moves, self.loadings, strict=True)):
            advance(move, mean, covariance)
            cross_covariance = np.einsum("ijhs,jh->ihs", covariance, loadings)
            state_variance = np.maximum(np.einsum("ihs,ih->hs", cross_covariance, loadings), 0)
            state_variance += stale.level[k] + stale.fading[k]
            precision = cells.precision[k] / (cells.precision[k] * state_variance + noise)
            error = cells.values[k] - np.einsum("ijhs,ih->jhs", mean, loadings)
            if shocks:
                usual = precision / self.dynamics.size(errors[0], errors[1], 0.0)
                shock = _shock_variance(error.mean(axis=0), usual)
                covariance[0, 0] += _LASTING * shock
                cross_covariance[0] += _LASTING * shock
                precision /= 1 + precision * shock
            gain = cross_covariance * precision
            mean += gain[:, None] * error
            covariance -= gain[:, None] * cross_covariance
            before, added = errors * kept[k], np.empty(errors.shape)
            between = (error * error).sum(axis=0) * (precision / len(error))
            added[0] = between + cells.within[0, k] / noise
            added[1] = rows[k]
            np.add(before, added, out=errors)
            yield Innovation(error, precision, before, added)

    def log_likelihood(self) -> Floats:
        """Return each set's log likelihood, with each series' variance factor integrated out.

        Each bin then has a Student's t distribution.
        """
        _, *each = zip(*self.run(self.first(), self.cells.times[0]), strict=True)
        precision, before, added = map(np.array, each)
        (squares, rows), (scale, count) = (
            added.swapaxes(0, 1),
            before.swapaxes(0, 1) + self.dynamics.alike,
        )
        log_density = gammaln((count + rows) / 2) - gammaln(count / 2) - rows / 2 * np.log(scale)
        log_density += np.log(np.where(rows > 0, precision, 1) + 1e-300) / 2
        log_density -= (count + rows) / 2 * np.log1p(squares / scale)
        within = self.cells.within[1].sum() * np.log(self.dynamics.noise[:, 0])
        return log_density.sum(axis=(0, 2)) - within  # type: ignore[no-any-return]


def _shock_variance(error: Floats, precision: Floats) -> Floats:
    """Return the variance that a shock adds to an error, times the probability of a shock.

    A shock has a Cauchy distribution, and is an outlier or a level shift. The mixture is collapsed
    to one normal. So one surprising row leaves the level nearly in place but uncertain, and a
    second like it moves the level.
    """
    squared = error**2 * precision
    log_odds = np.log(_SHOCK_ODDS * (2 / np.pi) ** 0.5 / (1 + squared)) + squared / 2
    return expit(log_odds) * error**2 * (precision > 0)  # type: ignore[no-any-return]
