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

_START_COSTS = (2.0, 12.0, 4.0, 7.0)  # Chains start this many nats below the prior's mode.


@dataclass(frozen=True)
class Dense(Architecture):
    """A fully connected network, sized as Kong and Kim's theorems ask.

    The paper does not give its constants, and those of its proof are far too large to fit.
    """

    depth_constant: float = field(default=0.25, kw_only=True)  # C_L
    width_constant: float = field(default=4.0, kw_only=True)  # C_r

    def __post_init__(self) -> None:
        checks.positive("depth_constant", self.depth_constant)
        checks.positive("width_constant", self.width_constant)

    @abstractmethod
    def _pairs(self, inputs: int) -> Iterable[tuple[float, int]]:
        """Return the (smoothness, dimension) of each component of the true function."""

    def _log_rows(self, rows: int) -> float:
        return math.log(rows)

    def _size(self, rows: int, inputs: int) -> Size:
        exponent = max(d / (2 * (2 * beta + d)) for beta, d in self._pairs(inputs))
        depth = whole_above(self.depth_constant * self._log_rows(rows))
        return Size(inputs, depth, whole_above(self.width_constant * rows**exponent))

    def _design(self, size: Size, rows: int, prior: Prior | None) -> Design:
        return (size.width,) * size.depth, prior or Auto()


@dataclass(frozen=True)
class Holder(Dense):
    """The network for a β-Hölder function of d inputs (Kong and Kim, equation 3).

    For n rows it has ⌈C_L log n⌉ hidden layers of ⌈C_r n^(d / (2 (2β + d)))⌉ units.

    Parameters
    ----------
    smoothness : float
        The smoothness β of the true function.
    depth_constant : float, default=0.25
        The constant C_L.
    width_constant : float, default=4.0
        The constant C_r.

    Examples
    --------
    >>> from dubito import BNNRegressor, architectures
    >>> model = BNNRegressor(hidden=architectures.Holder(smoothness=2))
    """

    smoothness: float

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.positive("smoothness", self.smoothness)

    def _pairs(self, inputs: int) -> Iterable[tuple[float, int]]:
        return [(self.smoothness, inputs)]


@dataclass(frozen=True)
class Compositional(Dense):
    """The network for a composition of Hölder functions (Kong and Kim, equation 6).

    It has ⌈C_L log₂ n⌉ hidden layers, as wide as `Holder` makes them for the hardest component.

    Parameters
    ----------
    pairs : sequence of (float, int), or str
        The smoothness and the number of inputs of each component. As text, write "4/3+5/2".
    depth_constant : float, default=0.2
        The constant C_L.
    width_constant : float, default=4.0
        The constant C_r.

    Examples
    --------
    >>> from dubito import BNNRegressor, architectures
    >>> model = BNNRegressor(hidden=architectures.Compositional([(4, 3), (5, 2)]))
    """

    pairs: tuple[tuple[float, int], ...]
    depth_constant: float = field(default=0.2, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "pairs", as_pairs(self.pairs))

    def _pairs(self, inputs: int) -> Iterable[tuple[float, int]]:
        return self.pairs

    def _log_rows(self, rows: int) -> float:
        return math.log2(rows)


def as_pairs(pairs: Any) -> tuple[tuple[float, int], ...]:
    """Validate (smoothness, dimension) pairs, given as a sequence or as text such as 4/3+5/2."""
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
    """Return the ceiling, at least 1, allowing for rounding in a power that should be whole."""
    return max(1, math.ceil(value * (1 - 1e-12)))


@dataclass(frozen=True)
class Adaptive(Architecture):
    """A network whose width r is sampled, under the prior exp(-(λ log n)^5 r²).

    This is the prior of Kong and Kim's Theorem 5, which needs no known smoothness.

    Parameters
    ----------
    depth : int, default=2
        The number of hidden layers.
    max_width : int, default=64
        The largest width. The smallest is 1.
    penalty : float, default=0.04
        The constant λ. The paper's is 1, which holds r at 1 for any practical n.
    per_layer : bool, default=False
        Whether each layer has a separate width under that prior.
    start : int, optional
        The width at which all chains start. By default the starts are dispersed, so that agreement
        between chains is evidence of convergence.
    depth_constant : float, optional
        With a value C there are ⌈C log n⌉ layers, as in the theorem, in place of `depth`.

    Examples
    --------
    >>> from dubito import BNNRegressor, architectures
    >>> model = BNNRegressor(hidden=architectures.Adaptive(max_width=32))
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
        start_costs = np.maximum(costs, 12 * ((widths - 1) / size.width) ** 2)
        starts = np.searchsorted(start_costs, _START_COSTS, side="right") - 1
        ladder = WidthLadder(
            prior or AutoUnits(),
            tuple(widths.tolist()),
            tuple((-costs).tolist()),
            size.depth if self.per_layer else 1,
            (int(self.start) - 1,) if self.start else tuple(starts.tolist()),
        )
        return (size.width,) * size.depth, ladder
