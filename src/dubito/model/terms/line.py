"""The linear terms: slopes for the numeric features, and effects of missing values."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from dubito.common.arrays import Features, Floats
from dubito.common.specs import hidden
from dubito.data.columns.base import Column
from dubito.data.schema import Schema
from dubito.model.priors.base import FREE_START
from dubito.model.priors.scales import INPUT_SCALE, LogNormal, Scaling
from dubito.model.terms.base import Term, signs_between

_OUTPUT, _LOGIT = LogNormal(0.2, 1.0), LogNormal(1.0, 2.0)
# The noise's log sd moves by about a fifth of a side output.
_SHIFT, _NOISE = LogNormal(0.1, 1.0), LogNormal(3.0, 0.8)


@dataclass(frozen=True)
class Line(Term):
    """A linear term in the numeric features, which extrapolates linearly.

    With it, the data can shrink the network to nothing and keep a linear model. A slope's prior sd
    is the product of a learned scale for its output and one for its feature.
    """

    numbers: int
    directions: tuple[int, ...] = ()  # the monotonic constraints, as in `Network`
    follows: tuple[int, ...] = ()

    lines, early_weight = 0, FREE_START

    def scaling(self) -> Scaling:
        scaling = Scaling()
        outputs = scaling.add(_LOGIT if self.logits else _OUTPUT, self.outputs)
        each = scaling.add(INPUT_SCALE, self.numbers)
        scaling.add_matrix((self.outputs, self.numbers), self.numbers**-0.5, outputs, each=each)
        return scaling

    def signs(self) -> Floats:
        if not self.directions:
            return super().signs()
        return signs_between(self.directions, self.follows).ravel()

    def __call__(self, prepared: Any, basis: Features, numbers: Features) -> Features:
        return prepared @ numbers


@dataclass(frozen=True)
class Missing(Term):
    """The effect of each missing-value indicator: a shift of each output, and a noise factor.

    The network could learn both, but with few such rows it would overfit them instead.
    """

    features: tuple[int, ...] = hidden(compare=False)  # the indices of the indicators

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
    """Return one term for all columns that had missing values in training, if any did."""
    features = tuple(span.stop - 1 for column, span in schema.of_kind(Column) if column.missing)
    return [Missing(features, lines=len(features), noises=noises)] if features else []
