"""A training table, encoded once."""

import hashlib
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats
from dubito.encoding import weights
from dubito.encoding.collinear import Collinear
from dubito.encoding.columns.effects import held_out_effects
from dubito.encoding.leaks import warn_of_leaks
from dubito.encoding.schema import Schema, join
from dubito.encoding.targets import Targets
from dubito.encoding.whitening import find_whitening
from dubito.io.frames import as_frame


class Encoding(NamedTuple):
    """How to encode."""

    kinds: Mapping[Any, str] = {}  # as `column_kinds`
    standardize: bool = True
    enrich: bool = False  # whether columns may gain features, and be decorrelated
    drop_wild: bool = False  # whether an isolated target value is left out


class Training(NamedTuple):
    """The rows that count."""

    schema: Schema
    targets: Targets
    x: Floats  # (rows, features)
    y: Floats  # (targets, rows), in the targets' units
    weight: Floats  # (targets, rows)
    fingerprint: str
    whitening: Floats | None = None  # the network is to be sampled on x @ whitening

    def uncoded(self) -> Floats:
        """The features, for a stand-in that has no input stage: a level's effect for its entry."""
        return _uncoded(self.x, self.schema, self.targets.summary(self.y))

    @classmethod
    def of(
        cls, X: Any, targets: Targets, given: Floats, sample_weight: Any, how: Encoding
    ) -> "Training":
        whole, named = as_frame(X)
        weights.check_length(len(whole), given)
        y, weight = given, weights.cell_weights(sample_weight, given)
        targets.check_usable(y, weight)
        kept = weights.rows_that_count(y, weight)
        if how.drop_wild:
            y = weights.without_wild_values(targets.names, y, weight)
            weight = np.where(np.isnan(y), 0.0, weight)
            kept &= weight.any(axis=0)
        frame = whole if kept.all() else whole[kept].reset_index(drop=True)
        y, weight = y[:, kept], weight[:, kept]
        summary = targets.summary(y)
        weights.warn_of_scale(weight.max(axis=0))
        schema, encoded, x = Schema.fit(frame, named, summary, *how[:3], weight.max(axis=0))
        schema.report_set_aside()
        warn_of_leaks(encoded, targets, y)

        as_predicted = join([own.features for own in encoded.values()], len(frame))
        hashes = [_row_hashes(as_predicted, given[:, kept])]
        if (others := ~kept & ~np.isnan(given).all(axis=0)).any():
            with warnings.catch_warnings(action="ignore"):  # they take no part in the fit
                hashes.append(_row_hashes(schema.encode(whole[others]).values, given[:, others]))
        whitening = None
        if how.enrich:
            whitening = find_whitening(
                _uncoded(x, schema, summary), schema.number_features, summary
            )
        if whitening is not None:
            schema = replace(schema, collinear=Collinear.of(x, schema.number_features))
        return cls(schema, targets, x, y, weight, _digest(np.concatenate(hashes)), whitening)


def _uncoded(x: Floats, schema: Schema, summary: Floats) -> Floats:
    levels, groups = schema.coded_features
    x = x.copy() if levels or groups else x
    for feature, entries in (levels | groups).items():
        x[:, feature] = held_out_effects(x[:, feature].astype(int), summary[:, :1], entries, 10)[
            :, 0
        ]
    return x


def fingerprint(x: Floats, y: Floats) -> str:
    """A hash of the encoded rows that have a target, whatever their order."""
    return _digest(_row_hashes(x, y))


def _row_hashes(x: Floats, y: Floats) -> np.ndarray:
    rows = np.column_stack([np.round(x, 4), y.T])[~np.isnan(y).all(axis=0)]
    rounded = pd.DataFrame(np.nan_to_num(rows).astype(np.float32) + 0.0)
    return pd.util.hash_pandas_object(rounded, index=False).to_numpy()


def _digest(hashes: np.ndarray) -> str:
    return hashlib.sha256(np.sort(hashes).tobytes()).hexdigest()
