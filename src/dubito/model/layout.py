"""From a table's features to what the model takes: the network's inputs, and the stage's places."""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints, snap
from dubito.encoding.training import Training
from dubito.model.shapes import Features
from dubito.model.stage import Stage

_LEAST_VALUES, _LEAST_INTERVALS = 5, 4
_MOST_ENTRIES = 4096  # of all curves together
_WIDTH = 2  # the inputs that a category feeds
_SHORT = 2.0**-10  # keeps a place inside the last interval, in float32 too


class Layout(NamedTuple):
    """The integers are positions among the table's features."""

    curved: Ints
    plain: Ints
    coded: Ints  # the categories, and then the groups
    knots: Floats  # those of each curve in turn
    whitening: Floats | None = None  # (features, features), for numbers that move together

    def arrange(self, stage: Stage, x: Features) -> Features:
        ends = np.cumsum([0, *stage.curves]) + np.arange(len(stage.curves) + 1)
        places = [
            np.interp(x[..., feature, :], self.knots[first:last], np.arange(last - first))
            for feature, first, last in zip(self.curved, ends, ends[1:], strict=False)
        ]
        places += [np.round(x[..., feature, :]) for feature in self.coded]
        most = [*(size - _SHORT for size in stage.curves), *(n - 1 for n in stage.levels)]
        most += [size - 1 for size in stage.groups]
        if self.whitening is not None:
            x = snap(self.whitening @ x)
        blanks = max(stage.width * len(stage.levels), int(not len(self.curved) + len(self.plain)))
        parts = [
            x[..., self.curved, :],
            np.zeros((*x.shape[:-2], blanks, x.shape[-1])),
            x[..., self.plain, :],
            *(np.clip(own, 0, top)[..., None, :] for own, top in zip(places, most, strict=True)),
        ]
        return np.concatenate(parts, axis=-2)

    def inputs(self, stage: Stage) -> int:
        """A network needs at least one."""
        return max(1, stage.fed + len(self.plain))


def lay_out(table: Training, outputs: int, logits: bool, curves: bool) -> tuple[Layout, Stage]:
    x, schema = table.x, table.schema
    values = {own: np.unique(snap(x[:, own])) for own in schema.ordered_features if curves}
    values = {own: found for own, found in values.items() if len(found) >= _LEAST_VALUES}
    levels, groups = schema.coded_features
    for codes in (x[:, at].astype(int) for at in groups):
        # A curve over what is constant within groups could tell each from the next.
        first = np.unique(codes, return_index=True)[1][codes - 1]
        if codes.max() < len(x) / 1.5:
            values = {own: v for own, v in values.items() if np.any(x[:, own] != x[first, own])}
    most = min(2 * len(x), _MOST_ENTRIES / max(1, len(values)) / (1 + outputs))
    if most < _LEAST_INTERVALS:
        values = {}
    sizes = [
        2 ** int(min(np.log2(most), np.ceil(np.log2(len(own) - 1)))) for own in values.values()
    ]
    knots = [
        np.quantile(own, np.linspace(0, 1, size + 1))
        for own, size in zip(values.values(), sizes, strict=True)
    ]
    plain = np.setdiff1d(np.arange(x.shape[1]), [*values, *levels, *groups]).astype(int)
    curved, coded = np.array([*values], int), np.array([*levels, *groups], int)
    layout = Layout(curved, plain, coded, np.concatenate([[], *knots]), table.whitening)
    stage = Stage(
        outputs, tuple(sizes), tuple(levels.values()), _WIDTH, tuple(groups.values()), logits
    )
    return layout, stage
