"""The linear terms: in the numbers, in their principal components, and in missing values."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from dubito.common.arrays import Features, Floats, Ints, snap
from dubito.common.caching import cached
from dubito.common.specs import hidden, tupled
from dubito.data.columns.base import Column
from dubito.data.schema import Schema
from dubito.model.priors.base import FREE_START
from dubito.model.priors.scales import INPUT_SCALE, LogNormal, Scaling
from dubito.model.terms.base import Term, signs_between

_OUTPUT, _LOGIT = LogNormal(0.2, 1.0), LogNormal(1.0, 2.0)
# The noise's log sd moves by about a fifth of a side output.
_SHIFT, _NOISE = LogNormal(0.1, 1.0), LogNormal(3.0, 0.8)
_FACTORS = LogNormal(0.2, 1.5)
_PER_FACTOR, _LEAST_FACTORS, _MOST_FACTORS = 8, 4, 16  # A factor needs 8 numbers and 8 rows.
_MOST_ROWS = 2000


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
class Factors(Term):
    """A linear term in the leading principal components, as in factor regression (West, 2003).

    Independent priors on hundreds of slopes say that the target may follow any direction. The rows
    pin down few of those, and the rest blur every prediction. This term has a scale of its own, so
    the data can favour the directions in which the inputs vary most, and shrink the other slopes.
    """

    _: KW_ONLY
    lines: int = 1  # type: ignore[misc]
    features: tuple[int, ...] = hidden((), compare=False)
    loadings: tuple[tuple[float, ...], ...] = hidden((), compare=False)  # (lines, features)

    early_weight, holds = FREE_START, True

    @cached
    def _matrix(self) -> Floats:
        return np.array(self.loadings)

    def basis(self, x: Features) -> Features:
        return self._matrix @ x[..., np.array(self.features), :]

    def scaling(self) -> Scaling:
        scaling = Scaling()
        outputs = scaling.add(_LOGIT if self.logits else _FACTORS, self.outputs)
        scaling.add_matrix((self.outputs, self.lines), 1.0, outputs)
        return scaling


def factors(x: Floats, features: Ints) -> list[Factors]:
    """Return the term for those features, unless they or the rows are few.

    A component's share of the term's prior variance is proportional to its own sd.
    """
    count = min(min(len(features), len(x)) // _PER_FACTOR, _MOST_FACTORS)
    if count < _LEAST_FACTORS:
        return []
    sample = snap(x[:: 1 + len(x) // _MOST_ROWS][:, features])
    _, singular, axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)
    sds = singular[:count, None] / len(sample) ** 0.5 + 1e-3
    loadings = axes[:count] / np.sqrt(sds * sds.sum())
    loadings = np.round(loadings * np.copysign(1, loadings.sum(axis=1, keepdims=True)), 5)
    return [
        Factors(lines=count, features=tuple(features.tolist()), loadings=tupled(loadings.tolist()))
    ]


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
