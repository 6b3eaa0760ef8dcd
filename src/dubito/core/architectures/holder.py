"""Kong and Kim's sizes for a known smoothness: their equations 3 and 6."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from dubito.common import checks
from dubito.core.architectures.base import Architecture, Design, Size
from dubito.core.priors.auto import Auto
from dubito.core.priors.base import Prior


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
