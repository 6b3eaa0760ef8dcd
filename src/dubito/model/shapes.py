"""The shapes of a model's arrays. A leading `*draws` is absent in sampling."""

from typing import TypeAlias

import numpy as np
from jax import Array
from jaxtyping import Float

from dubito.common.arrays import Tensor

Scalar: TypeAlias = Float[Array, ""]
Position: TypeAlias = Float[Array, " dimension"]  # the sampler's coordinates
Draws: TypeAlias = Float[np.ndarray, "chains draws size"]
Features: TypeAlias = Float[Tensor, "*draws features rows"]
Cells: TypeAlias = Float[Tensor, "*draws targets rows"]  # or what broadcasts to that
PerTarget: TypeAlias = Float[Tensor, "targets 1"]
PerRow: TypeAlias = Float[Tensor, "targets rows"]
