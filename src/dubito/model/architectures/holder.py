"""Kong and Kim's sizes: for a known smoothness (equations 3 and 6), or sampled (Theorem 5)."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dubito.common import checks
from dubito.model.architectures.base import Architecture, Design, Size
from dubito.model.priors.auto import Auto, AutoUnits
from dubito.model.priors.base import Prior
from dubito.model.priors.sizes import WidthLadder

_START_COSTS = (2.0, 12.0, 4.0, 7.0)  # nats of prior, below its peak, at which chains start


@dataclass(frozen=True)
class Dense(Architecture):
    """The paper does not give its constants, and those of its proof are far too large to fit."""

    depth_constant: float = field(default=0.25, kw_only=True)  # C_L
    width_constant: float = field(default=4.0, kw_only=True)  # C_r

    def __post_init__(self) -> None:
        checks.positive("depth_constant", self.depth_constant)
        checks.positive("width_constant", self.width_constant)

    @abstractmethod
    def _pairs(self, inputs: int) -> Iterable[tuple[float, int]]: ...

    def _levels(self, rows: int) -> float:
        return math.log(rows)

    def _size(self, rows: int, inputs: int) -> Size:
        exponent = max(d / (2 * (2 * beta + d)) for beta, d in self._pairs(inputs))
        depth = whole_above(self.depth_constant * self._levels(rows))
        return Size(inputs, depth, whole_above(self.width_constant * rows**exponent))

    def _design(self, size: Size, rows: int, prior: Prior | None) -> Design:
        return (size.width,) * size.depth, prior or Auto()


@dataclass(frozen=True)
class Holder(Dense):
    """Equation 3: ⌈C_L log n⌉ layers of ⌈C_r n^(d / (2 (2β + d)))⌉, for smoothness β."""

    smoothness: float

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.positive("smoothness", self.smoothness)

    def _pairs(self, inputs: int) -> Iterable[tuple[float, int]]:
        return [(self.smoothness, inputs)]


@dataclass(frozen=True)
class Compositional(Dense):
    """Equation 6: ⌈C_L log₂ n⌉ layers, as wide as the hardest (smoothness, dimension) needs."""

    pairs: tuple[tuple[float, int], ...]
    depth_constant: float = field(default=0.2, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "pairs", as_pairs(self.pairs))

    def _pairs(self, inputs: int) -> Iterable[tuple[float, int]]:
        return self.pairs

    def _levels(self, rows: int) -> float:
        return math.log2(rows)


def as_pairs(pairs: Any) -> tuple[tuple[float, int], ...]:
    """As text, the pairs are written 4/3+5/2."""
    try:
        if isinstance(pairs, str):
            pairs = [(float(b), int(d)) for b, d in (pair.split("/") for pair in pairs.split("+"))]
        listed = [(smoothness, dimension) for smoothness, dimension in pairs]
    except (TypeError, ValueError):
        listed = []
    if not listed:
        raise ValueError(
            "pairs must hold one or more pairs of (smoothness, dimension), such as "
            f"[(4, 3), (5, 2)] or, as text, 4/3+5/2; not {pairs!r}."
        )
    for smoothness, dimension in listed:
        checks.positive("Each pair's smoothness", smoothness)
        checks.whole("Each pair's dimension", dimension)
    return tuple((float(smoothness), int(dimension)) for smoothness, dimension in listed)


def whole_above(value: float) -> int:
    """The ceiling, at least 1, forgiving the rounding in a power that should be whole."""
    return max(1, math.ceil(value * (1 - 1e-12)))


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

    is_sampled = True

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
