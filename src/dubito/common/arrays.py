"""Array types. Sampling runs on JAX in float32; prediction runs on NumPy in float64."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# An array of either library, in formulas that serve both sampling and prediction.
Tensor: TypeAlias = Any


def namespace(array: Tensor) -> Any:
    """Return `numpy` or `jax.numpy`, whichever `array` belongs to."""
    return array.__array_namespace__()


def sigmoid(x: Tensor) -> Tensor:
    """The logistic function, free of overflow."""
    return 0.5 + 0.5 * namespace(x).tanh(0.5 * x)
