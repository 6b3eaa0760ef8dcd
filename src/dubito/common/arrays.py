"""These type aliases name the dtypes and shapes of a model's arrays.

Sampling runs on JAX in float32, and prediction on NumPy in float64.
"""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# A Tensor is a NumPy or JAX array, in formulas that serve both sampling and prediction.
Tensor: TypeAlias = Any

# These aliases name the axes. The leading `*draws` axes are absent during sampling.
Scalar: TypeAlias = Annotated[Tensor, ""]
Position: TypeAlias = Annotated[Tensor, "dimension"]  # These are the sampler's coordinates.
Draws: TypeAlias = Annotated[Tensor, "chains draws size"]
Features: TypeAlias = Annotated[Tensor, "*draws features rows"]
Cells: TypeAlias = Annotated[Tensor, "*draws targets rows"]  # It may also broadcast to that.
PerTarget: TypeAlias = Annotated[Tensor, "targets 1"]
PerRow: TypeAlias = Annotated[Tensor, "targets rows"]

_GRID = 2.0**-20


def snap(values: Tensor) -> Floats:
    """Round standardised values to multiples of 2⁻²⁰.

    A Markov chain is chaotic, so a difference in the last bit of the data would give other draws.
    Rounding removes the differences that a change of units leaves behind.
    """
    return np.round(values / _GRID) * _GRID + 0.0
