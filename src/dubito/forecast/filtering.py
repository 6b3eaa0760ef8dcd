"""Kalman's filter, for several sets of dynamics, draws and series at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln

from dubito.common.arrays import Floats
from dubito.forecast.cells import Cells
from dubito.forecast.dynamics import TREND, Dynamics, Move, advance, waves_at

# The prior odds of a shock in one bin, and the share of shocks that are level shifts.
_SHOCK_ODDS, _LASTING = 1e-4, 0.1


class State(NamedTuple):
    """As in a `Layer`."""

    mean: Floats  # (state, draws of a set, sets, series)
    covariance: Floats  # (state, state, sets, series)
    errors: Floats  # (2, sets, series)


class Surprise(NamedTuple):
    """Of one bin, before it was taken in."""

    error: Floats  # (draws of a set, sets, series)
    precision: Floats  # (sets, series)
    before: Floats  # the state's errors
    more: Floats  # what it added to those


class Filter:
    """`settings` are (fields, sets), and the cells' values (bins, draws of a set, sets, series)."""

    def __init__(self, settings: Floats, waves: Floats, cells: Cells, span: float) -> None:
        self.dynamics, self.cells, self.span = Dynamics(*settings[..., None]), cells, span
        share = (cells.widths / span)[:, None] / self.dynamics.memory[:, 0] + 1e-4
        self.blur = np.sqrt(2 * (share + np.expm1(-share))) / share  # of the fading part, by a bin
        self.waves = waves_at(waves, cells.times, cells.widths)
        self.loadings = np.zeros((len(share), TREND + len(self.waves), share.shape[1]))
        self.loadings[:, 0], self.loadings[:, 2] = 1, self.blur
        self.loadings[:, TREND:] = self.waves.T[..., None]

    def first(self) -> State:
        (_, count, sets), (_, draws, _, series) = self.loadings.shape, self.cells.values.shape
        covariance = np.repeat(self.dynamics.prior(count), series, axis=-1)
        return State(
            np.zeros((count, draws, sets, series)), covariance, np.zeros((2, sets, series))
        )

    def run(self, state: State, since: float, shocks: bool = False) -> Iterator[Surprise]:
        """Change the state in place, a bin at a time. With `shocks`, errors have heavy tails.

        A bin from before `since` counts for less, by what the level may have moved in between.
        """
        (mean, covariance, errors), cells = state, self.cells
        gaps = np.diff(np.maximum(cells.times, since), prepend=since)[:, None, None] / self.span
        noise, kept = self.dynamics.noise**2, np.exp(-gaps / self.dynamics.calm)
        moves = map(Move._make, zip(*self.dynamics.move(gaps), strict=True))
        stale = self.dynamics.move(np.maximum(since - cells.times, 0)[:, None, None] / self.span)
        rows = (cells.precision > 0) + cells.within[1]
        for k, (move, loadings) in enumerate(zip(moves, self.loadings, strict=True)):
            advance(move, mean, covariance)
            pull = np.einsum("ijhs,jh->ihs", covariance, loadings)
            doubt = np.maximum(np.einsum("ihs,ih->hs", pull, loadings), 0)
            doubt += stale.level[k] + stale.fading[k]
            precision = cells.precision[k] / (cells.precision[k] * doubt + noise)
            error = cells.values[k] - np.einsum("ijhs,ih->jhs", mean, loadings)
            if shocks:
                usual = precision / self.dynamics.size(errors[0], errors[1], 0.0)
                shock = _shock_variance(error.mean(axis=0), usual)
                covariance[0, 0] += _LASTING * shock
                pull[0] += _LASTING * shock
                precision /= 1 + precision * shock
            gain = pull * precision
            mean += gain[:, None] * error
            covariance -= gain[:, None] * pull
            before, more = errors * kept[k], np.empty(errors.shape)
            more[0] = (error * error).sum(axis=0) * (precision / len(error)) + cells.within[
                0, k
            ] / noise
            more[1] = rows[k]
            np.add(before, more, out=errors)
            yield Surprise(error, precision, before, more)

    def log_likelihood(self) -> Floats:
        """Of each set. With a series' factor summed out, each bin has a t distribution."""
        _, *each = zip(*self.run(self.first(), self.cells.times[0]), strict=True)
        precision, before, more = map(np.array, each)
        (squares, rows), (scale, count) = (
            more.swapaxes(0, 1),
            before.swapaxes(0, 1) + self.dynamics.alike,
        )
        found = gammaln((count + rows) / 2) - gammaln(count / 2) - rows / 2 * np.log(scale)
        found += np.log(np.where(rows > 0, precision, 1) + 1e-300) / 2
        found -= (count + rows) / 2 * np.log1p(squares / scale)
        return found.sum(axis=(0, 2)) - self.cells.within[1].sum() * np.log(
            self.dynamics.noise[:, 0]
        )  # type: ignore[no-any-return]


def _shock_variance(error: Floats, precision: Floats) -> Floats:
    """The variance that a shock adds to an error, times the chance that there was one.

    A shock has a Cauchy distribution, and is an outlier or a level shift. The mixture is collapsed
    to one normal. So one surprising row leaves the level nearly in place but uncertain, and a
    second like it moves the level.
    """
    squared = error**2 * precision
    log_odds = np.log(_SHOCK_ODDS * (2 / np.pi) ** 0.5 / (1 + squared)) + squared / 2
    return expit(log_odds) * error**2 * (precision > 0)  # type: ignore[no-any-return]
