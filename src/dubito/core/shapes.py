"""The shapes of a model's arrays. A leading `*draws` is absent in sampling."""

from typing import Annotated, TypeAlias

from dubito.common.arrays import Tensor

Scalar: TypeAlias = Annotated[Tensor, ""]
Position: TypeAlias = Annotated[Tensor, "dimension"]  # the sampler's coordinates
Draws: TypeAlias = Annotated[Tensor, "chains draws size"]
Features: TypeAlias = Annotated[Tensor, "*draws features rows"]
Cells: TypeAlias = Annotated[Tensor, "*draws targets rows"]  # or what broadcasts to that
PerTarget: TypeAlias = Annotated[Tensor, "targets 1"]
PerRow: TypeAlias = Annotated[Tensor, "targets rows"]
