"""A text: a few mixtures of its features for the network, and an effect on each output.

Each has a learned scale, so text that tells nothing is shrunk away.
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from dubito.common.specs import hidden
from dubito.core.columns.text import Text
from dubito.core.priors.scales import LogNormal
from dubito.core.scaling import Run, Scaling
from dubito.core.shapes import Features
from dubito.core.table.schema import Schema
from dubito.core.terms.base import Term

_EMBEDDING, _EFFECT = LogNormal(0.2, 1.2), LogNormal(0.1, 1.5)
_FEATURES, _TAIL = 2, 0.05


@dataclass(frozen=True)
class Words(Term):
    feature: int = hidden(compare=False)  # its column's first, in the table
    _: KW_ONLY
    lines: int = 1  # type: ignore[misc]
    feeds: int = _FEATURES  # type: ignore[misc]

    def basis(self, x: Features) -> Features:
        return x[..., self.feature : self.feature + self.lines, :]

    def scaling(self) -> Scaling:
        scales = [_EMBEDDING] * self.feeds + [self._on_outputs(_EFFECT)] * self.outputs
        runs = [Run(np.ones(self.lines), own, tail=_TAIL) for own in range(len(scales))]
        return Scaling(runs, [*scales])


def words(schema: Schema, feeding: bool) -> list[Words]:
    return [
        Words(own.start, lines=len(column.sd), feeds=feeding * _FEATURES)
        for column, own in schema.of_kind(Text)
    ]
