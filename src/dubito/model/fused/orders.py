"""What the fused code is to do, as integers that it reads as it runs.

So one piece of machine code serves every network, stage and table. It works on a chunk of rows at
a time, in scratch space of two halves. Each has a line for each of the network's units: first the
values, and then the gradient in them. The stage's tables and their gradient come after those.
"""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Tensor
from dubito.model.network import Network
from dubito.model.scaling import NONE, Scaling
from dubito.model.special import namespace
from dubito.model.stage import Stage

TILE = 32  # the rows in use are a multiple of this
SLACK = 16  # floats after a line, so that lines do not share cache sets; and after a position
IDENTITY, LEAKY_RELU, TANH = range(3)
NODE = 4  # floats: two tables' values at the left of an interval, and their rises
_MOST_CHUNK, _CACHED = 512, 2**17  # rows; floats


class Header(NamedTuple):
    """The steps, the pairs and the runs follow it, in that order."""

    steps: Any
    pairs: Any
    runs: Any
    first_scale: Any
    scales: Any
    copied: Any  # inputs that the stage needs a copy of
    last: Any  # the first line of the outputs
    outputs: Any
    lines: Any
    chunk: Any
    tables: Any  # floats
    noise: Any  # where the likelihood's parameters lie
    blocks: Any
    block_rows: Any
    x_lines: Any
    rest_start: Any  # of the targets, weights and fields, in their buffer
    rest_lines: Any
    kernel: Any  # the likelihood's number


class Step(NamedTuple):
    """A layer, or the linear path."""

    matrix: Any
    columns: Any
    bias: Any  # or NONE
    source: Any  # a line, or NONE for the table's own features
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
    table: Any
    first_values: Any
    first_target: Any
    second_values: Any
    second_target: Any


class Span(NamedTuple):
    """A run of a `Scaling`. Its scales are positions."""

    start: Any
    length: Any
    first: Any
    second: Any
    each: Any


class Orders(NamedTuple):
    header: Header
    records: list[Sequence[Any]]

    @classmethod
    def of(
        cls,
        network: Network,
        stage: Stage,
        noise: int,
        scaling: Scaling | None = None,
        in_use: Tensor = None,
    ) -> "Orders":
        """The values are the weights, `noise` parameters and the stage's. It has no rows yet."""
        copied = network.inputs * bool(stage.fed)
        lines = list(accumulate([copied, *(units for units, _ in network.shapes)], initial=0))
        steps = _steps(network, stage.fed, lines, in_use)
        pairs, tables = _pairs(stage, network, network.size + noise, lines[-2], spare=lines[-1])
        spans, first_scale, scales = _spans(scaling or Scaling())
        chunk = int(np.clip(_CACHED // (2 * lines[-1]) // TILE * TILE, TILE, _MOST_CHUNK))
        header = Header(
            *(len(steps), len(pairs), len(spans), first_scale, scales, copied),
            *(lines[-2], lines[-1] - lines[-2], lines[-1] + 1, chunk, tables, network.size),
            *(0, 0, network.inputs + stage.lookups, 0, 0, 0),
        )
        return cls(header, [*steps, *pairs, *spans])

    @property
    def scratch(self) -> int:
        """How many floats it needs."""
        header = self.header
        return int(2 * (header.lines * (header.chunk + SLACK) + header.tables))

    def array(self, **changes: int) -> Tensor:
        items = [*self.header._replace(**changes), *(k for own in self.records for k in own)]
        xp = namespace(*items)
        fixed = xp.array([k if namespace(k) is np else 0 for k in items], np.int32)
        for at, item in enumerate(items if xp is not np else []):
            fixed = fixed if namespace(item) is np else fixed.at[at].set(item)
        return fixed


def constants(scaling: Scaling, size: int) -> Floats:
    """Padded to a position's size. The first spare coordinate stands for a scale of 1."""
    padded = np.pad(scaling.constants(), ((0, 0), (0, size - scaling.size)))
    padded[0, scaling.size] = 1
    return padded.astype(np.float32)


def slope_of(network: Network) -> float:
    return network.negative_slope * (network.activation == "leaky_relu")


def _steps(network: Network, fed: int, lines: list[int], in_use: Tensor) -> list[Step]:
    widths = network.hidden if in_use is None else in_use.astype(np.int32)
    used, steps, at = [network.inputs, *widths, network.shapes[-1][0]], [], 0
    activations = [IDENTITY, *[TANH if network.activation == "tanh" else LEAKY_RELU] * len(widths)]
    for k, (units, columns) in enumerate(network.shapes):
        source, traced = (lines[k], used[k]) if k else (0 if fed else NONE, fed)
        place = at, columns, at + units * columns, source, lines[k + 1], used[k], used[k + 1]
        steps.append(Step(*place, [*activations, IDENTITY][k + 1], traced, activations[k]))
        at += units * (columns + 1)
    if network.linear_path:
        place = at, network.inputs, NONE, NONE, lines[-2], network.inputs, network.outputs
        steps.append(Step(*place, IDENTITY, 0, IDENTITY))
    return steps


def _pairs(
    stage: Stage, network: Network, start: int, last: int, spare: int
) -> tuple[list[Pair], int]:
    """A table without a partner goes with itself, and the copy is added to a spare line."""
    pairs, table = [], 0
    placed = zip(stage.strips, stage.starts, strict=False)
    for (lookup, size, is_curve), own in groupby(placed, lambda item: item[0][:3]):
        ends = [(start + at, s.feature if s.output is None else last + s.output) for s, at in own]
        ends.append((ends[-1][0], spare))
        for first, second in zip(ends[::2], ends[1::2], strict=False):
            pairs.append(Pair(network.inputs + lookup, size, is_curve, table, *first, *second))
            table += NODE * size * (1 + is_curve)
    return pairs, table


def _spans(scaling: Scaling) -> tuple[list[Span], int, int]:
    *starts, first_scale = accumulate(map(int, scaling.lengths), initial=0)
    spans = []
    for start, run in zip(starts, scaling.runs, strict=True):
        shared = (scaling.size if own == NONE else first_scale + own for own in run[1:3])
        each = NONE if run.each == NONE else first_scale + run.each
        spans.append(Span(start, len(run.factors), *shared, each))  # type: ignore[call-arg]
    return spans, first_scale, len(scaling.scales) + 1
