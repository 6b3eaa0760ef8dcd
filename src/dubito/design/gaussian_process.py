"""Fit the Gaussian process that guides experiments while the rows are few.

Each input has a length, with the prior of Hvarfner, Hellsten and Nardi (2024) on its range. The
lengths, the size and the noise are set to their most probable values.
"""

import numpy as np
import scipy

from dubito.common.arrays import Floats
from dubito.data.columns.text import Text
from dubito.prediction.fitted import GaussianProcess, waves
from dubito.preprocessing.table import TrainingTable

MOST_ROWS, _MOST_INPUTS = 150, 30
_WAVES, _DRAWS = 256, 256
_LEAST_NOISE = 1e-7  # a variance, over the target's
_LOG_SIZE, _LOG_NOISE = (0.0, 1.0), (-6.0, 3.0)  # the priors' means and sds, of log variances


def fit_gaussian_process(table: TrainingTable) -> GaussianProcess | None:
    """None unless the rows are few, plain and independent, and the targets are numbers."""
    schema = table.schema
    levels, groups = schema.coded_features
    is_plain = not (groups or table.fields or table.time_index or schema.directions)
    if len(table.x) > MOST_ROWS or table.targets.classes is not None or not is_plain:
        return None
    inputs = [(own, -1) for own in schema.ordered_features]
    inputs += [(own, level) for own, entries in levels.items() for level in range(1, entries)]
    if schema.of_kind(Text) or not 0 < len(inputs) <= _MOST_INPUTS:
        return None
    smooth = GaussianProcess(*np.transpose(inputs), *np.zeros((3, 0)))
    x, rng = smooth.inputs(table.x), np.random.default_rng(0)
    spans = np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1)
    points = scipy.stats.qmc.Sobol(len(spans), seed=0).random(_WAVES)
    standard, found = scipy.special.ndtri(points).T / spans[:, None], []
    for y, weight in zip(table.y, table.weight, strict=True):
        # Relative weights, since the noise is learned, keep its floor under every row.
        own, y, weight = x[weight > 0], y[weight > 0], weight[weight > 0] / weight.max()
        center, scale = y.mean(), y.std() or 1
        *lengths, size, noise = _most_probable(own / spans, (y - center) / scale, weight)
        frequencies = standard / np.array(lengths)[:, None]
        basis, noise = size**0.5 * waves(own, frequencies), noise / weight
        # Matheron's rule: a draw from the prior, moved by what it misses the rows by.
        prior = rng.normal(size=(_DRAWS // 2, 2 * _WAVES + len(y)))
        prior, errors = np.split(np.vstack([prior, -prior]), [2 * _WAVES], axis=1)
        misses = (y - center) / scale - prior @ basis.T - errors * noise**0.5
        moved = prior + np.linalg.solve(basis @ basis.T + np.diag(noise), misses.T).T @ basis
        found.append((frequencies, np.float32(scale * size**0.5 * moved), center))
    return GaussianProcess(*smooth[:2], *map(np.array, zip(*found, strict=True)))


def _most_probable(x: Floats, y: Floats, weight: Floats) -> Floats:
    """The lengths, and the variances of the function and of the noise."""
    inputs, squares = x.shape[1], (x[:, None] - x) ** 2
    of_length = 2**0.5 + np.log(inputs) / 2 - 3, 3**0.5  # around that log-normal's mode
    mean, sd = np.transpose([*[of_length] * inputs, _LOG_SIZE, _LOG_NOISE])

    def loss(logs: Floats) -> tuple[float, Floats]:
        value, gradient = evidence(logs, squares, y, weight)
        return np.sum(((logs - mean) / sd) ** 2) / 2 - value, (logs - mean) / sd**2 - gradient

    bounds = [*[(-4.0, 6.0)] * inputs, (-5.0, 8.0), (np.log(_LEAST_NOISE), 1.0)]
    starts = mean, np.append(np.zeros(inputs + 1), -2)
    tries = [scipy.optimize.minimize(loss, own, jac=True, bounds=bounds) for own in starts]
    return np.asarray(np.exp(min(tries, key=lambda own: own.fun).x))


def evidence(logs: Floats, squares: Floats, y: Floats, weight: Floats) -> tuple[float, Floats]:
    """The log marginal likelihood, up to a constant, and its gradient in those logarithms."""
    inverse_sd, noise = np.exp(-2 * logs[:-2]), np.exp(logs[-1]) / weight
    kernel = np.exp(logs[-2] - squares @ inverse_sd / 2)
    root = scipy.linalg.cho_factor(kernel + np.diag(noise))
    inverse = scipy.linalg.cho_solve(root, np.eye(len(y)))
    slopes = (np.outer(pull := inverse @ y, pull) - inverse) / 2
    of_lengths = np.tensordot(slopes * kernel, squares) * inverse_sd
    gradient = np.append(of_lengths, [np.sum(slopes * kernel), np.diag(slopes) @ noise])
    return float(-y @ pull / 2 - np.log(np.diag(root[0])).sum()), gradient
