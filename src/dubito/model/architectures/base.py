"""The interface of an architecture: a rule that sizes a network from the shape of a table."""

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
    """The size of a network with one output, as `Architecture.size` returns it.

    Parameters
    ----------
    inputs, depth, width : int
        The number of inputs d, of hidden layers L, and of units r in each.
    resolution, nonzero : int, optional
        A sparse network's resolution N, and its number of nonzero parameters S.
    bound : float, optional
        The bound B on a sparse network's parameters.
    """

    inputs: int
    depth: int
    width: int
    resolution: int | None = field(default=None, kw_only=True)
    nonzero: int | None = field(default=None, kw_only=True)
    bound: float | None = field(default=None, kw_only=True)

    @property
    def parameters(self) -> int:
        """The number of weights and biases, T = (d + 1) r + (L - 1)(r + 1) r + (r + 1)."""
        return (self.inputs + 2 + (self.depth - 1) * (self.width + 1)) * self.width + 1

    def __str__(self) -> str:
        text = (
            f"{checks.counted(self.depth, 'hidden layer')} of {self.width:,}, "
            f"{self.parameters:,} parameters"
        )
        if self.nonzero is None:
            return text
        return f"{text}, {self.nonzero:,} of them nonzero and within ±{self.bound:.3g}"


Design: TypeAlias = tuple[tuple[int, ...], Prior]  # It holds the hidden widths and the prior.


@dataclass(frozen=True)
class Architecture(Spec, ABC):
    """A rule that gives the depth, the width and the prior for a table of a given shape."""

    @property
    def is_sampled(self) -> bool:
        """Whether the data choose the width."""
        return False

    def size(self, rows: int, inputs: int) -> Size:
        """Return the size of the network for a table, or the widest if the width is sampled.

        Parameters
        ----------
        rows, inputs : int
            The number of training rows and of network inputs.

        Returns
        -------
        Size
            The depth, the width and the number of parameters.

        Examples
        --------
        >>> from dubito import architectures
        >>> architectures.Holder(2).size(rows=1000, inputs=1).width
        8
        """
        checks.whole("rows", rows)
        checks.whole("inputs", inputs)
        return self._size(int(rows), int(inputs))

    @abstractmethod
    def _size(self, rows: int, inputs: int) -> Size: ...

    @abstractmethod
    def _design(self, size: Size, rows: int, prior: Prior | None) -> Design:
        """Return the hidden widths and the prior. A `prior` of None leaves the choice open."""


def design(architecture: Architecture, rows: int, inputs: int, prior: Prior | None) -> Design:
    """Return the hidden widths and the prior for a table, unless the network is too large."""
    size = architecture.size(rows, inputs)
    if size.parameters > MOST_PARAMETERS:
        raise ValueError(
            f"For {rows:,} rows and {checks.counted(inputs, 'input')}, {architecture.text()} asks "
            f"for {size}. That is too large to fit: the limit is {MOST_PARAMETERS:,} parameters. "
            "Use smaller constants, or hidden='adaptive'."
        )
    return architecture._design(size, rows, prior)
