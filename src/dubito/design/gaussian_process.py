"""Fit the Gaussian process that guides experiments while the rows are few.

Each input has a length scale, with the prior of Hvarfner, Hellsten and Nardi (2024) relative to its
range. The length scales and the variances of signal and noise are set to their posterior mode.
"""

import numpy as np
import scipy

from dubito.common.arrays import Floats
from dubito.common.machine import one_blas_thread
from dubito.data.columns.text import Text
from dubito.prediction.fitted import GaussianProcess, waves
from dubito.preprocessing.table import TrainingTable

MOST_ROWS, _MOST_INPUTS = 150, 30
_FREQUENCIES, _DRAWS = 256, 256
_LEAST_NOISE = 1e-7  # a variance, over the target's
_LOG_SIGNAL, _LOG_NOISE = (0.0, 1.0), (-6.0, 3.0)  # the priors' means and sds, of log variances


@one_blas_thread()
def fit_gaussian_process(table: TrainingTable) -> GaussianProcess | None:
    """Fit the process, or return None unless y is numeric and the rows few, plain and unrelated."""
    schema = table.schema
    levels, groups = schema.coded_features
    is_plain = not (groups or table.fields or table.time_index or schema.directions)
    if len(table.x) > MOST_ROWS or table.targets.classes is not None or not is_plain:
        return None
    inputs = [(feature, -1) for feature in schema.ordered_features]
    inputs += [
        (feature, level) for feature, entries in levels.items() for level in range(1, entries)
    ]
    if schema.of_kind(Text) or not 0 < len(inputs) <= _MOST_INPUTS:
        return None
    layout = GaussianProcess(*np.transpose(inputs), *np.zeros((3, 0)))
    x, rng = layout.inputs(table.x), np.random.default_rng(0)
    spans = np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1)
    points = scipy.stats.qmc.Sobol(len(spans), seed=0).random(_FREQUENCIES)
    standard, by_target = scipy.special.ndtri(points).T / spans[:, None], []
    for y, weight in zip(table.y, table.weight, strict=True):
        # Relative weights, since the noise is learned, keep its floor under every row.
        observed, y, weight = x[weight > 0], y[weight > 0], weight[weight > 0] / weight.max()
        center, scale = y.mean(), y.std() or 1
        *lengths, signal, noise = _posterior_mode(observed / spans, (y - center) / scale, weight)
        frequencies = standard / np.array(lengths)[:, None]
        basis, noise = signal**0.5 * waves(observed, frequencies), noise / weight
        # Matheron's rule: a posterior draw is a prior draw plus the regression on its residuals.
        prior = rng.normal(size=(_DRAWS // 2, 2 * _FREQUENCIES + len(y)))
        prior, errors = np.split(np.vstack([prior, -prior]), [2 * _FREQUENCIES], axis=1)
        residuals = (y - center) / scale - prior @ basis.T - errors * noise**0.5
        moved = prior + np.linalg.solve(basis @ basis.T + np.diag(noise), residuals.T).T @ basis
        by_target.append((frequencies, np.float32(scale * signal**0.5 * moved), center))
    return GaussianProcess(*layout[:2], *map(np.array, zip(*by_target, strict=True)))


def _posterior_mode(x: Floats, y: Floats, weight: Floats) -> Floats:
    """Return the length scales, the signal variance and the noise variance at their mode."""
    inputs, squares = x.shape[1], (x[:, None] - x) ** 2
    of_length = 2**0.5 + np.log(inputs) / 2 - 3, 3**0.5  # around that log-normal's mode
    mean, sd = np.transpose([*[of_length] * inputs, _LOG_SIGNAL, _LOG_NOISE])

    def loss(logs: Floats) -> tuple[float, Floats]:
        value, gradient = evidence(logs, squares, y, weight)
        return np.sum(((logs - mean) / sd) ** 2) / 2 - value, (logs - mean) / sd**2 - gradient

    bounds = [*[(-4.0, 6.0)] * inputs, (-5.0, 8.0), (np.log(_LEAST_NOISE), 1.0)]
    starts = mean, np.append(np.zeros(inputs + 1), -2)
    tries = [scipy.optimize.minimize(loss, start, jac=True, bounds=bounds) for start in starts]
    return np.asarray(np.exp(min(tries, key=lambda result: result.fun).x))


def evidence(logs: Floats, squares: Floats, y: Floats, weight: Floats) -> tuple[float, Floats]:
    """Return the log marginal likelihood, up to a constant, and its gradient in `logs`."""
    inverse_sd, noise = np.exp(-2 * logs[:-2]), np.exp(logs[-1]) / weight
    kernel = np.exp(logs[-2] - squares @ inverse_sd / 2)
    root = scipy.linalg.cho_factor(kernel + np.diag(noise))
    inverse = scipy.linalg.cho_solve(root, np.eye(len(y)))
    slopes = (np.outer(pull := inverse @ y, pull) - inverse) / 2
    of_lengths = np.tensordot(slopes * kernel, squares) * inverse_sd
    gradient = np.append(of_lengths, [np.sum(slopes * kernel), np.diag(slopes) @ noise])
    return float(-y @ pull / 2 - np.log(np.diag(root[0])).sum()), gradient
