"""The state equation: a random walk, a constant and a damped slope, an AR(1) part, and seasons.

It is a structural time series (Harvey, 1989) in continuous time, so rows may fall at any times. The
state is the level, the damped slope, the AR(1) part, the constant slope, and then the cosine and
sine weights of each seasonal harmonic, called a wave. Durations are in units of the training rows'
span. A state's axes come first, and batches last.
"""

from typing import Any, NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Tensor
from dubito.forecast.calendar import MONTH, months

TREND = 4  # This many components of the state come before the seasonal ones.


class Transition(NamedTuple):
    """The coefficients and the innovation variances of the state equation over some time."""

    time: Tensor
    gain: Tensor  # The level gains this much for each unit of the damped slope.
    slope_kept: Tensor
    kept: Tensor  # This is the autocorrelation of the AR(1) part.
    # These are the innovations' variances; `both` is the covariance of level and slope.
    level: Tensor
    slope: Tensor
    both: Tensor
    fading: Tensor
    waves: Tensor


class Dynamics(NamedTuple):
    """The parameters of the state equation. All but times and factors are in the output's units."""

    start: Any  # The sd of the first level.
    level: Any  # The sd of the random walk's change over the span.
    slope: Any  # The stationary sd of the damped slope.
    damping: Any  # The time constant of the damped slope.
    fading: Any  # The stationary sd of the AR(1) part.
    memory: Any  # The time constant of the AR(1) part.
    waves: Any  # The sd of the first seasonal weights.
    drift: Any  # The sd of the seasonal weights' change over the span.
    noise: Any  # The factor on the sd of the likelihood's noise.
    # All variances of a series share a factor. Its prior has `alike` degrees of freedom, and past
    # errors are discounted with the time constant `calm` (West and Harrison, 1997, section 10.8).
    alike: Any
    calm: Any
    steady: Any  # The sd of the constant slope.

    def move(self, time: Tensor) -> Transition:
        """Return the transition over a length of time."""
        share = time / self.damping
        lost, kept = -np.expm1(-share), np.exp(-time / self.memory)
        from_slope = (self.slope * self.damping) ** 2 * np.maximum(2 * (share - lost) - lost**2, 0)
        return Transition(
            time + 0 * lost,
            self.damping * lost,
            1 - lost,
            kept,
            self.level**2 * time + from_slope,
            self.slope**2 * lost * (2 - lost),
            self.slope**2 * self.damping * lost**2,
            self.fading**2 * (1 - kept**2),
            self.drift**2 * time,
        )

    def prior(self, count: int) -> Floats:
        """Return the covariance of a series' first state, which has `count` components."""
        trend = self.start, self.slope, self.fading, self.steady
        sds = np.stack([*trend, *[self.waves] * (count - TREND)])
        return np.einsum("ij,i...->ij...", np.eye(count), sds**2)

    def size(self, squares: Tensor, rows: Tensor, time: Tensor) -> Tensor:
        """Return a series' mean variance factor over the coming time, given its past errors."""
        now = (self.alike + squares) / (self.alike + rows)
        kept = -np.expm1(-(share := time / self.calm + 1e-9)) / share
        return 1 + (now - 1) * kept


def advance(move: Transition, mean: Floats, covariance: Floats | None = None) -> None:
    """Apply the Kalman filter's prediction step to a mean and a covariance, in place."""
    for array in (mean, *(() if covariance is None else (covariance, covariance.swapaxes(0, 1)))):
        array[0] += move.gain * array[1] + move.time * array[3]
        array[1] *= move.slope_kept
        array[2] *= move.kept
    if covariance is not None:
        diagonal = np.einsum("ii...->i...", covariance)
        diagonal[0] += move.level
        diagonal[1] += move.slope
        diagonal[2] += move.fading
        diagonal[TREND:] += move.waves
        covariance[0, 1] += move.both
        covariance[1, 0] += move.both


def waves_at(waves: Floats, times: Tensor, widths: Any = None) -> Tensor:
    """Return the seasonal basis, of shape (2 · waves, times), or its means over bins' widths.

    Each row of `waves` holds a harmonic's cycles per unit of time, its cycles per month, and its
    amplitude.
    """
    plain, monthly, height = waves.T[..., None]
    angles = 2 * np.pi * (plain * times + (monthly * months(times) if monthly.any() else 0))
    if widths is not None:
        height = height * np.sinc((plain + monthly / MONTH) * widths)
    return np.stack([height * np.cos(angles), height * np.sin(angles)], 1).reshape(-1, len(times))


def ahead(move: Transition, waves: Tensor) -> tuple[Tensor, Tensor]:
    """Return the state's loadings on the value after a transition, and the variance it adds."""
    one = 1 + 0 * move.gain
    loadings = np.stack([one, move.gain, move.kept, move.time, *(wave * one for wave in waves)])
    return loadings, move.level + move.fading + move.waves * sum(wave**2 for wave in waves)


def variance_of(loadings: Tensor, covariance: Tensor) -> Tensor:
    """Return the variance hᵀ P h of a state with covariance P under the loadings h."""
    return np.sum(np.sum(covariance * loadings, axis=1) * loadings, axis=0)
