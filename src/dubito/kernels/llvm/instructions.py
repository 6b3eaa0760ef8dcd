"""Instructions describe a model to the fused kernel, as integers that it reads at run time.

One piece of machine code therefore serves every model and table. It works on a chunk of rows at a
time, in scratch space of two halves. Each half has a line for each of the network's units: the
first holds their values, and the second the gradient with respect to them. The lookup tables
(embeddings and piecewise linear curves) and their gradient come after those.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dubito.common.array_api import is_jax, xp
from dubito.common.arrays import Tensor

LANES = 16  # A likelihood or a sum over normals reads this many rows at a time.
TILE = 32  # The number of rows is padded to a multiple of this.
# This many floats follow a position, and each line, so that lines do not share cache sets.
SLACK = 16
IDENTITY, LEAKY_RELU, TANH = range(3)
NODE = 4  # A node has four floats: two tables' values at an interval's left end, and their rises.


class Header(NamedTuple):
    """The header gives sizes and offsets. The steps, pairs and runs follow, in that order."""

    steps: Any
    pairs: Any
    runs: Any
    first_scale: Any
    scales: Any
    bent: Any  # This many first inputs are warped, and start as copies of the numeric features.
    blank: Any  # This many inputs follow them, and start as 0.
    copied: Any  # The other numeric features are copied next, if either count above is not 0.
    last: Any  # This is the first line of the outputs.
    outputs: Any
    lines: Any
    chunk: Any
    tables: Any  # The lookup tables take this many floats.
    noise: Any  # This is the offset of the likelihood's parameters.
    blocks: Any
    block_rows: Any
    x_lines: Any
    rest_lines: Any  # The targets, weights and fields take this many lines.
    kernel: Any  # This is the number of the likelihood's kernel.


class Step(NamedTuple):
    """A step is a dense layer, or a linear term. `matrix` and `bias` are offsets."""

    matrix: Any
    columns: Any
    bias: Any  # It is -1 if there is no bias.
    source: Any  # It is a line of the scratch space, or -1 - k for the design matrix from line k.
    target: Any
    inputs: Any  # Only those in use are counted.
    outputs: Any
    activation: Any
    traced: Any  # The gradient is propagated to this many inputs.
    source_activation: Any


class Pair(NamedTuple):
    """A pair is two lookup tables that are indexed by the same feature."""

    place: Any  # This line of the features holds the index.
    size: Any
    is_curve: Any
    roots: Any  # Each table holds this many curves, end to end.
    table: Any
    first_values: Any
    first_target: Any
    second_values: Any
    second_target: Any


class Span(NamedTuple):
    """A span is one run of a `Scaling`. `shared` and `each` are the offsets of its scales."""

    start: Any
    length: Any
    shared: Any
    each: Any


class Instructions(NamedTuple):
    """These are the header and the records that describe one model."""

    header: Header
    records: list[Sequence[Any]]

    @property
    def scratch(self) -> int:
        """Return the number of floats of scratch space that the kernel needs."""
        header = self.header
        return int(2 * (header.lines * (header.chunk + SLACK) + header.tables))

    def array(self, **changes: int) -> Tensor:
        """Return the instructions as one integer array, with those changes to the header."""
        items = [*self.header._replace(**changes), *(k for record in self.records for k in record)]
        fixed = np.array([0 if is_jax(k) else k for k in items], np.int32)
        for at, item in enumerate(items):
            if is_jax(item):
                fixed = xp.where(np.arange(len(items)) == at, item, fixed)
        return fixed
