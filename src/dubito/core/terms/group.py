"""Groups: each has an effect on each output, and the effects share a learned spread.

Beyond the data, a new group's effect is a fresh draw, which its rows share.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from dubito.backends.arrays import anywhere
from dubito.common.arrays import Floats, Tensor
from dubito.core.priors.scales import LogNormal
from dubito.core.scaling import Run, Scaling
from dubito.core.shapes import Features
from dubito.core.table.inputs import SEEDS
from dubito.core.table.schema import Schema
from dubito.core.terms.base import Lookup

_SPREAD = LogNormal(0.3, 1.2)


@dataclass(frozen=True)
class Group(Lookup):
    """Entry 0 is held at 0, and stands for a new group."""

    rank: int = 0  # among the groupings

    def bound(self, schema: Schema) -> Self:
        return replace(self, size=schema.coded_features[1][self.feature])

    def scaling(self) -> Scaling:
        runs = [Run(1.0 * (np.arange(self.size) > 0), own) for own in range(self.outputs)]
        return Scaling(runs, [self._on_outputs(_SPREAD)] * self.outputs)

    def beyond(self, scales: Floats, basis: Features, fields: dict[str, Floats]) -> Tensor:
        """Over the draws, a group takes each of a normal's quantiles once, in its seed's order.

        So its effect is independent of the other groups', and adds little Monte Carlo error.
        """
        if not anywhere(is_new := basis == 0):
            return None
        levels = ndtri((np.arange(len(scales)) + 0.5) / len(scales))
        levels = np.tile(levels / (levels.std() or 1), (self.outputs, 1)).T
        seeds, which = np.unique(fields[SEEDS][self.rank], return_inverse=True)
        each = [np.random.default_rng(abs(int(seed))).permuted(levels, axis=0) for seed in seeds]
        return is_new * (scales[..., None] * np.stack(each, -1)[..., which])

    def settled(self, coefficients: Floats, scales: Floats, rng: np.random.Generator) -> Floats:
        """A Gibbs step. Where groups are large, their effects hold a sampler's spread in place."""
        prior, count = self._on_outputs(_SPREAD), self.size - 1
        squares = np.sum(self.prepared(coefficients) ** 2.0, -1, keepdims=True)
        logs = np.log(squares / count + 1e-30) / 2 + np.linspace(-8, 8, 201) / count**0.5
        fit = -count * logs - squares / 2 * np.exp(-2 * logs)
        fit -= ((logs - np.log(prior.median)) / prior.sd) ** 2 / 2
        picks = np.argmax(fit + rng.gumbel(size=fit.shape), axis=-1, keepdims=True)
        return np.exp(np.take_along_axis(logs, picks, -1)[..., 0])


def groups(schema: Schema) -> list[Group]:
    return [Group(*own, rank) for rank, own in enumerate(schema.coded_features[1].items())]
