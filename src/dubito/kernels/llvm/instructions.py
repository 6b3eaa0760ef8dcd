"""What the fused code is to do, as integers that it reads as it runs.

So one piece of machine code serves every model and table. It works on a chunk of rows at
a time, in scratch space of two halves. Each has a line for each of the network's units: first the
values, and then the gradient in them. The lookups' tables and their gradient come after those.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dubito.common.array_api import is_jax, xp
from dubito.common.arrays import Tensor

LANES = 16  # rows that a likelihood or a sum over normals reads at a time
TILE = 32  # the rows in use are a multiple of this
SLACK = 16  # floats after a line, so that lines do not share cache sets; and after a position
IDENTITY, LEAKY_RELU, TANH = range(3)
NODE = 4  # floats: two tables' values at the left of an interval, and their rises


class Header(NamedTuple):
    """The steps, the pairs and the runs follow it, in that order."""

    steps: Any
    pairs: Any
    runs: Any
    first_scale: Any
    scales: Any
    bent: Any  # the network's first inputs, which start as copies of the first numbers
    blank: Any  # those after them, which start as 0
    copied: Any  # and then copies of the other numbers, if there are any of the first two kinds
    last: Any  # the first line of the outputs
    outputs: Any
    lines: Any
    chunk: Any
    tables: Any  # floats
    noise: Any  # where the likelihood's parameters lie
    blocks: Any
    block_rows: Any
    x_lines: Any
    rest_lines: Any  # of the targets, weights and fields
    kernel: Any  # the likelihood's number


class Step(NamedTuple):
    """A layer, or a term that is linear."""

    matrix: Any
    columns: Any
    bias: Any  # or NONE
    source: Any  # a line; or -1 - k for the design's, from its line k on
    target: Any
    inputs: Any  # in use
    outputs: Any
    activation: Any
    traced: Any  # inputs whose gradient is wanted
    source_activation: Any


class Pair(NamedTuple):
    """Two tables that are looked up together."""

    place: Any  # a line of the features
    size: Any
    is_curve: Any
    roots: Any  # curves that lie end to end in each
    table: Any
    first_values: Any
    first_target: Any
    second_values: Any
    second_target: Any


class Span(NamedTuple):
    """A run of a `Scaling`. Its scales are positions."""

    start: Any
    length: Any
    shared: Any
    each: Any


class Instructions(NamedTuple):
    header: Header
    records: list[Sequence[Any]]

    @property
    def scratch(self) -> int:
        """How many floats it needs."""
        header = self.header
        return int(2 * (header.lines * (header.chunk + SLACK) + header.tables))

    def array(self, **changes: int) -> Tensor:
        items = [*self.header._replace(**changes), *(k for own in self.records for k in own)]
        fixed = np.array([0 if is_jax(k) else k for k in items], np.int32)
        for at, item in enumerate(items):
            if is_jax(item):
                fixed = xp.where(np.arange(len(items)) == at, item, fixed)
        return fixed
