"""Array types, and the shapes of a model's arrays.

Sampling runs on JAX in float32, and prediction on NumPy in float64.
"""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# An array of either library, in formulas that serve both sampling and prediction.
Tensor: TypeAlias = Any

# Shapes. A leading `*draws` is absent in sampling.
Scalar: TypeAlias = Annotated[Tensor, ""]
Position: TypeAlias = Annotated[Tensor, "dimension"]  # the sampler's coordinates
Draws: TypeAlias = Annotated[Tensor, "chains draws size"]
Features: TypeAlias = Annotated[Tensor, "*draws features rows"]
Cells: TypeAlias = Annotated[Tensor, "*draws targets rows"]  # or what broadcasts to that
PerTarget: TypeAlias = Annotated[Tensor, "targets 1"]
PerRow: TypeAlias = Annotated[Tensor, "targets rows"]

_GRID = 2.0**-20


def snap(values: Tensor) -> Floats:
    """Round standardised values to a fixed grid.

    A chain is chaotic, so a last-bit difference would give other draws. Snapping removes the
    differences that a change of units leaves behind.
    """
    return np.round(values / _GRID) * _GRID + 0.0
