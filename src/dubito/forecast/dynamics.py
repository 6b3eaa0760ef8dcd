"""How a series moves: a random walk, a steady and a damped slope, a fading part, and seasons.

It is a structural time series (Harvey, 1989) in continuous time, so rows may fall at any times.
The state is the level, the damped slope, the fading part, the steady slope, and then each wave's
cosine and sine weights.
Durations are in units of the training rows' span. A state's axes come first, and batches last.
"""

from typing import Any, NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Tensor
from dubito.forecast.calendar import MONTH, months

TREND = 4  # states before the waves'


class Move(NamedTuple):
    """What some time does to a state."""

    time: Tensor
    gain: Tensor  # of the level, for each unit of the damped slope
    slope_kept: Tensor
    kept: Tensor  # of the fading part
    # The variances that it adds, and the covariance of the level's and the slope's.
    level: Tensor
    slope: Tensor
    both: Tensor
    fading: Tensor
    waves: Tensor


class Dynamics(NamedTuple):
    """All but the times and `noise` are standard deviations, in the output's units."""

    start: Any  # of the first level
    level: Any  # of its steps, over the span
    slope: Any
    damping: Any  # the time in which a slope is forgotten
    fading: Any
    memory: Any  # the same, for the fading part
    waves: Any
    drift: Any  # of the waves' weights, over the span
    noise: Any  # a factor of the likelihood's own
    # All variances of a series share a factor. Its prior counts for so many rows, and rows are
    # forgotten in that time (West and Harrison, 1997, section 10.8).
    alike: Any
    calm: Any
    steady: Any  # of the slope that never changes

    def move(self, time: Tensor) -> Move:
        share = time / self.damping
        lost, kept = -np.expm1(-share), np.exp(-time / self.memory)
        bent = (self.slope * self.damping) ** 2 * np.maximum(2 * (share - lost) - lost**2, 0)
        return Move(
            time + 0 * lost,
            self.damping * lost,
            1 - lost,
            kept,
            self.level**2 * time + bent,
            self.slope**2 * lost * (2 - lost),
            self.slope**2 * self.damping * lost**2,
            self.fading**2 * (1 - kept**2),
            self.drift**2 * time,
        )

    def prior(self, count: int) -> Floats:
        """The covariance of a series' first state, of so many parts."""
        trend = self.start, self.slope, self.fading, self.steady
        sds = np.stack([*trend, *[self.waves] * (count - TREND)])
        return np.einsum("ij,i...->ij...", np.eye(count), sds**2)

    def size(self, squares: Tensor, rows: Tensor, time: Tensor) -> Tensor:
        """A series' factor over the time to come, given its errors' sum of squares so far."""
        now = (self.alike + squares) / (self.alike + rows)
        kept = -np.expm1(-(share := time / self.calm + 1e-9)) / share
        return 1 + (now - 1) * kept


def advance(move: Move, mean: Floats, covariance: Floats | None = None) -> None:
    """In place."""
    for own in (mean, *(() if covariance is None else (covariance, covariance.swapaxes(0, 1)))):
        own[0] += move.gain * own[1] + move.time * own[3]
        own[1] *= move.slope_kept
        own[2] *= move.kept
    if covariance is not None:
        diagonal = np.einsum("ii...->i...", covariance)
        diagonal[0] += move.level
        diagonal[1] += move.slope
        diagonal[2] += move.fading
        diagonal[TREND:] += move.waves
        covariance[0, 1] += move.both
        covariance[1, 0] += move.both


def waves_at(waves: Floats, times: Tensor, widths: Any = None) -> Tensor:
    """(2 · waves, times), or their means over those widths.

    A wave is a line of its turns in a unit of time, its turns in a month, and its height.
    """
    plain, monthly, height = waves.T[..., None]
    angles = 2 * np.pi * (plain * times + (monthly * months(times) if monthly.any() else 0))
    if widths is not None:
        height = height * np.sinc((plain + monthly / MONTH) * widths)
    return np.stack([height * np.cos(angles), height * np.sin(angles)], 1).reshape(-1, len(times))


def ahead(move: Move, waves: Tensor) -> tuple[Tensor, Tensor]:
    """What each part of a state gives after that move, and the variance that comes on top."""
    one = 1 + 0 * move.gain
    loadings = np.stack([one, move.gain, move.kept, move.time, *(own * one for own in waves)])
    return loadings, move.level + move.fading + move.waves * sum(own**2 for own in waves)


def variance_of(loadings: Tensor, covariance: Tensor) -> Tensor:
    return np.sum(np.sum(covariance * loadings, axis=1) * loadings, axis=0)
