"""What an architecture provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TypeAlias

from dubito.common import checks
from dubito.common.specs import Spec
from dubito.model.priors.base import Prior

# Four chains of such a network hold a gigabyte of draws, and take hours on a CPU.
MOST_PARAMETERS = 2_000_000


@dataclass(frozen=True)
class Size:
    """`depth` hidden layers of `width` units, for one output. The rest is for sparse networks."""

    inputs: int
    depth: int
    width: int
    resolution: int | None = field(default=None, kw_only=True)  # N
    nonzero: int | None = field(default=None, kw_only=True)  # S
    bound: float | None = field(default=None, kw_only=True)  # B

    @property
    def parameters(self) -> int:
        """T = (d + 1) r + (L - 1)(r + 1) r + (r + 1)."""
        return (self.inputs + 2 + (self.depth - 1) * (self.width + 1)) * self.width + 1

    def __str__(self) -> str:
        text = (
            f"{checks.counted(self.depth, 'hidden layer')} of {self.width:,}, "
            f"{self.parameters:,} parameters"
        )
        if self.nonzero is None:
            return text
        return f"{text}, {self.nonzero:,} of them nonzero and within ±{self.bound:.3g}"


Design: TypeAlias = tuple[tuple[int, ...], Prior]  # the hidden widths, and the prior


@dataclass(frozen=True)
class Architecture(Spec, ABC):
    @property
    def is_sampled(self) -> bool:
        """Whether the data choose the width."""
        return False

    def size(self, rows: int, inputs: int) -> Size:
        """The network for a table of that shape; the widest one, if the width is sampled."""
        checks.whole("rows", rows)
        checks.whole("inputs", inputs)
        return self._size(int(rows), int(inputs))

    @abstractmethod
    def _size(self, rows: int, inputs: int) -> Size: ...

    @abstractmethod
    def _design(self, size: Size, rows: int, prior: Prior | None) -> Design:
        """`prior` is the user's, or None to leave the choice to the architecture."""


def design(architecture: Architecture, rows: int, inputs: int, prior: Prior | None) -> Design:
    size = architecture.size(rows, inputs)
    if size.parameters > MOST_PARAMETERS:
        raise ValueError(
            f"For {rows:,} rows and {checks.counted(inputs, 'input')}, {architecture.text()} asks "
            f"for {size}. That is too large to fit: the limit is {MOST_PARAMETERS:,} parameters. "
            "Use smaller constants, or hidden='adaptive'."
        )
    return architecture._design(size, rows, prior)
