"""Array types. Sampling runs on JAX in float32; prediction runs on NumPy in float64."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# An array of either library, in formulas that serve both sampling and prediction.
Tensor: TypeAlias = Any

_GRID = 2.0**-20


def snap(values: Tensor) -> Floats:
    """Round standardised values to a fixed grid.

    A chain is chaotic, so a last-bit difference would give other draws. Snapping removes the
    differences that a change of units leaves behind.
    """
    return np.round(values / _GRID) * _GRID + 0.0
