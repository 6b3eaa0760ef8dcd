"""A leaky-ReLU network given by its weights, and Lemma A.1's rescaling of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dubito.common.arrays import Floats

_BLOCK_CELLS = 4_000_000


@dataclass(frozen=True, repr=False, eq=False)
class ExplicitNetwork:
    """`weights[l]` is (out, in), in float64. The activation follows every layer but the last."""

    weights: list[Any]
    biases: list[Floats]
    negative_slope: float

    @property
    def depth(self) -> int:
        """The number of hidden layers."""
        return len(self.weights) - 1

    @property
    def width(self) -> int:
        return max(map(len, self.biases[:-1]), default=0)

    @property
    def largest_parameter(self) -> float:
        return max(map(_largest, self.weights + self.biases))

    def __call__(self, x: ArrayLike) -> Floats:
        """Map (n, dim) to (n,)."""
        points, dim = np.asarray(x, float), self.weights[0].shape[1]
        if points.ndim != 2 or points.shape[1] != dim or not np.isfinite(points).all():
            raise ValueError(
                f"x must hold finite numbers, in the shape (n, {dim}); its shape is {points.shape}."
            )
        result, step = np.empty(len(points)), max(1, _BLOCK_CELLS // max(1, self.width))
        for first in range(0, len(points), step):
            h = points[first : first + step].T
            for matrix, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
                h = matrix @ h + bias[:, None]
                h = np.maximum(h, self.negative_slope * h)
            result[first : first + step] = (self.weights[-1] @ h)[0] + self.biases[-1][0]
        return result

    def __repr__(self) -> str:
        return (
            f"<leaky-ReLU network: {self.depth} hidden layers of up to {self.width:,} units, "
            f"largest parameter {self.largest_parameter:.3g}>"
        )


def rescaled(network: ExplicitNetwork) -> ExplicitNetwork:
    """Lemma A.1: the same function, with every layer's largest weight at their geometric mean.

    Layer l's weights are multiplied by ζ_l and its bias by ζ_1 ⋯ ζ_l. The activation commutes with
    a positive factor, so nothing changes as long as all the ζ multiply to 1.
    """
    logs = log_gains(network)
    log_factors = logs.mean() - logs
    weights = zip(network.weights, np.exp(log_factors), strict=True)
    biases = zip(network.biases, np.exp(np.cumsum(log_factors)), strict=True)
    return replace(
        network,
        weights=[factor * matrix for matrix, factor in weights],
        biases=[factor * bias for bias, factor in biases],
    )


def log_gains(network: ExplicitNetwork) -> Floats:
    return np.log([_largest(matrix) or 1.0 for matrix in network.weights])


def _largest(values: Any) -> float:
    return float(max(values.max(), -values.min())) if values.size else 0.0
