"""What a missing value means: a shift of each output, and a factor of the noise.

The network could learn both, but from a few rows it would sooner fit each of them exactly.
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from dubito.common.specs import hidden
from dubito.core.columns.base import Column
from dubito.core.priors.scales import LogNormal
from dubito.core.scaling import Scaling
from dubito.core.shapes import Features
from dubito.core.table.schema import Schema
from dubito.core.terms.base import Term

# The noise's log sd moves by about a fifth of a side output.
_SHIFT, _NOISE = LogNormal(0.1, 1.0), LogNormal(3.0, 0.8)


@dataclass(frozen=True)
class Missing(Term):
    features: tuple[int, ...] = hidden(compare=False)  # the indicators', in the table

    _: KW_ONLY
    lines: int = 1  # type: ignore[misc]
    noises: int = 0  # type: ignore[misc]

    def basis(self, x: Features) -> Features:
        return x[..., np.array(self.features), :] / 2

    def scaling(self) -> Scaling:
        scales = [self._on_outputs(_SHIFT)] * self.outputs + [_NOISE] * self.noises
        scaling = Scaling(scales=[*scales])
        scaling.add_matrix((len(scales), self.lines), 1.0, range(len(scales)))
        return scaling


def missing(schema: Schema, noises: int) -> list[Missing]:
    """One term for all columns that had missing values in training, if any did."""
    features = tuple(own.stop - 1 for column, own in schema.of_kind(Column) if column.missing)
    return [Missing(features, lines=len(features), noises=noises)] if features else []
