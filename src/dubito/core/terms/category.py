"""A category: each level has a few features for the network, and an effect on each output.

Beyond the data, the draws take a new label for each of the known ones in turn.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

from dubito.core.priors.scales import LogNormal
from dubito.core.scaling import Scaling
from dubito.core.table.schema import Schema
from dubito.core.terms.base import Lookup

EMBEDDING, _EFFECT = LogNormal(0.4, 0.7), LogNormal(0.1, 1.0)
FEATURES = 2


@dataclass(frozen=True)
class Category(Lookup):
    _: KW_ONLY
    feeds: int = FEATURES  # type: ignore[misc]

    new_sd = 0.7

    def bound(self, schema: Schema) -> Self:
        return replace(self, size=schema.coded_features[0][self.feature])

    def scaling(self) -> Scaling:
        scales = [EMBEDDING] * self.feeds + [self._on_outputs(_EFFECT)] * self.outputs
        scaling = Scaling(scales=[*scales])
        scaling.add_matrix((len(scales), self.size), 1.0, range(len(scales)))
        return scaling


def categories(schema: Schema, feeding: bool) -> list[Category]:
    """So many levels differ in one direction less, and entry 0 is no level."""
    return [
        Category(feature, size, feeds=feeding * min(FEATURES, size - 2))
        for feature, size in schema.coded_features[0].items()
    ]
