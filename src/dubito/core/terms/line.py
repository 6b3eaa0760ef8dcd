"""A line in the numbers, which goes on beyond the data.

With it, the data can shrink the network to nothing and keep a linear model.
"""

from dataclasses import dataclass
from typing import Any

from dubito.common.arrays import Floats
from dubito.core.priors.base import FREE_START
from dubito.core.priors.scales import LogNormal
from dubito.core.scaling import Scaling
from dubito.core.shapes import Features
from dubito.core.terms.base import Term, signs_between

_OUTPUT, _LOGIT, _INPUT = LogNormal(0.2, 1.0), LogNormal(1.0, 2.0), LogNormal(1.0, 0.7)


@dataclass(frozen=True)
class Line(Term):
    """A slope has the scale of its output, times that of its number."""

    numbers: int
    directions: tuple[int, ...] = ()  # of each number, and then of each output, as in `Network`
    follows: tuple[int, ...] = ()

    lines, early_weight = 0, FREE_START

    def scaling(self) -> Scaling:
        scaling = Scaling()
        outputs = scaling.add(_LOGIT if self.logits else _OUTPUT, self.outputs)
        each = scaling.add(_INPUT, self.numbers)
        scaling.add_matrix((self.outputs, self.numbers), self.numbers**-0.5, outputs, each=each)
        return scaling

    def signs(self) -> Floats:
        if not self.directions:
            return super().signs()
        return signs_between(self.directions, self.follows).ravel()

    def __call__(self, prepared: Any, basis: Features, numbers: Features) -> Features:
        return prepared @ numbers
