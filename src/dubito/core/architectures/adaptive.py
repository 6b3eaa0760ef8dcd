"""A prior on the width: Kong and Kim's Theorem 5."""

import math
from dataclasses import dataclass, field

import numpy as np

from dubito.common import checks
from dubito.core.architectures.base import Architecture, Design, Size
from dubito.core.architectures.holder import whole_above
from dubito.core.priors.auto import AutoUnits
from dubito.core.priors.base import Prior
from dubito.core.priors.ladder import WidthLadder

_START_COSTS = (2.0, 12.0, 4.0, 7.0)  # nats of prior, below its peak, at which chains start


@dataclass(frozen=True)
class Adaptive(Architecture):
    """`depth` layers whose width r, from 1 to `max_width`, has the prior exp(-(λ log n)^5 r²).

    `penalty` is λ. The paper's is 1, which holds r at 1 for any practical n. With `per_layer`,
    each layer has a width of its own, under that prior. `start` is the width at which all chains
    start; by default they are spread out, so that their agreement means something. With a
    `depth_constant` C there are ⌈C log n⌉ layers, as in the theorem, in place of `depth`.
    """

    depth: int = 2
    max_width: int = 64
    penalty: float = 0.04
    per_layer: bool = field(default=False, kw_only=True)
    start: int | None = field(default=None, kw_only=True)
    depth_constant: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        checks.whole("depth", self.depth)
        checks.whole("max_width", self.max_width, least=2)
        checks.flag("per_layer", self.per_layer)
        if not (checks.is_number(self.penalty) and self.penalty >= 0):
            raise ValueError(f"penalty must be a number of at least 0, not {self.penalty!r}.")
        if self.depth_constant is not None:
            checks.positive("depth_constant", self.depth_constant)
        if self.start is not None:
            checks.whole("start", self.start)
            if self.start > self.max_width:
                raise ValueError(f"start must be at most max_width, {self.max_width}.")

    @property
    def is_sampled(self) -> bool:
        return True

    def _size(self, rows: int, inputs: int) -> Size:
        depth = self.depth_constant and whole_above(self.depth_constant * math.log(rows))
        return Size(inputs, int(depth or self.depth), int(self.max_width))

    def _design(self, size: Size, rows: int, prior: Prior | None) -> Design:
        widths = np.arange(1, size.width + 1)
        costs = (self.penalty * math.log(rows)) ** 5 * (widths**2 - 1)
        # Under a flat prior, the starts still spread over the lower two thirds of the widths.
        reach = np.maximum(costs, 12 * ((widths - 1) / size.width) ** 2)
        starts = np.searchsorted(reach, _START_COSTS, side="right") - 1
        ladder = WidthLadder(
            prior or AutoUnits(),
            tuple(widths.tolist()),
            tuple((-costs).tolist()),
            size.depth if self.per_layer else 1,
            (int(self.start) - 1,) if self.start else tuple(starts.tolist()),
        )
        return (size.width,) * size.depth, ladder
