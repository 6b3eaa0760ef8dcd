"""A training table, encoded once."""

import hashlib
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats, Ints
from dubito.encoding import weights
from dubito.encoding.bounds import Bounds
from dubito.encoding.collinear import Collinear
from dubito.encoding.columns.effects import held_out_effects
from dubito.encoding.columns.group import check_labelled
from dubito.encoding.inputs import Inputs
from dubito.encoding.leaks import warn_of_leaks
from dubito.encoding.roles import Measured, cast, measure
from dubito.encoding.schema import Schema, join
from dubito.encoding.targets import Targets
from dubito.encoding.whitening import find_whitening
from dubito.io.cells.codes import warn_of_codes
from dubito.io.frames import as_frame


class Encoding(NamedTuple):
    """How to encode."""

    kinds: Mapping[Any, str] = {}  # as `column_kinds`
    standardize: bool = True
    enrich: bool = False  # whether columns may gain features, and be decorrelated
    drop_wild: bool = False  # whether an isolated target value is left out
    roles: Mapping[str, Any] = {}


class Training(NamedTuple):
    """The rows that count."""

    schema: Schema
    targets: Targets
    x: Floats  # (rows, features)
    y: Floats  # (targets, rows), in the targets' units
    weight: Floats  # (targets, rows)
    fingerprint: str
    whitening: Floats | None = None  # the network is to be sampled on x @ whitening
    fields: dict[str, Floats] = {}  # noqa: RUF012
    times: bool = False  # whether the targets are times to an event

    def inputs(self, rows: Ints) -> Inputs:
        return Inputs(self.x, fields=self.fields)[rows]

    def folds(self, count: int) -> Floats:
        """Whole groups share a fold, of the coarsest grouping that can fill all folds."""
        enough = {at: n for at, n in self.schema.coded_features[1].items() if n > count}
        numbers = self.x[:, min(enough, key=enough.__getitem__)] if enough else range(len(self.x))
        return np.asarray(numbers, float) % count

    def uncoded(self) -> Floats:
        """The features, for a stand-in that has no input stage: a level's effect for its entry."""
        return _uncoded(self.x, self.schema, self.targets.summary(self.y))

    @classmethod
    def of(
        cls,
        X: Any,
        targets: Targets,
        bounds: Bounds,
        sample_weight: Any,
        how: Encoding,
        check: Callable[[Targets, Measured], None] | None = None,
    ) -> "Training":
        """`check` sees all rows, so that it can refuse one by its number."""
        whole, named = as_frame(X)
        weights.check_length(len(whole), bounds.low)
        roles = cast(whole, how.roles, len(targets.names))
        measured = measure(list(filter(None, roles.values())), whole, targets.names, bounds)
        for name, values in (
            *whole.select_dtypes("number").items(),
            *zip(targets.names, measured.y, strict=True),
        ):
            warn_of_codes(name, pd.Series(values).to_numpy(float, na_value=np.nan))
        if check:
            check(targets, measured)
        y = given = measured.y
        weight = weights.cell_weights(sample_weight, given) * measured.weight
        targets.check_usable(y, weight)
        _check_two_sided(targets, measured.bounds, weight)
        kept = weights.rows_that_count(y, weight)
        groups = [name for name, role in roles.items() if not role]
        for name in groups:
            check_labelled(name, whole[name], kept)
        if how.drop_wild and not measured.fields:
            y = weights.without_wild_values(targets.names, y, weight)
            weight = np.where(np.isnan(y), 0.0, weight)
            kept &= weight.any(axis=0)
        frame = whole if kept.all() else whole[kept].reset_index(drop=True)
        y, weight = y[:, kept], weight[:, kept]
        summary = targets.summary(y)
        weights.warn_of_scale(weight.max(axis=0))
        schema, encoded, x = Schema.fit(frame, named, summary, *how[:3], weight.max(axis=0), roles)
        schema.report_set_aside()
        warn_of_leaks({k: own for k, own in encoded.items() if k not in groups}, targets, y)

        as_predicted = join([own.features for own in encoded.values()], len(frame))
        hashes = [_row_hashes(as_predicted, given[:, kept])]
        if (others := ~kept & ~np.isnan(given).all(axis=0)).any():
            with warnings.catch_warnings(action="ignore"):  # they take no part in the fit
                hashes.append(_row_hashes(schema.encode(whole[others]).values, given[:, others]))
        whitening = None
        if how.enrich and not groups:
            whitening = find_whitening(
                _uncoded(x, schema, summary), schema.number_features, summary
            )
        if whitening is not None:
            schema = replace(schema, collinear=Collinear.of(x, schema.number_features))
        fields = {name: values[:, kept] for name, values in measured.fields.items()}
        mark = _digest(np.concatenate(hashes))
        return cls(schema, targets, x, y, weight, mark, whitening, fields, measured.bounds.times)


def _check_two_sided(targets: Targets, bounds: Bounds, weight: Floats) -> None:
    for side, end in (("above", bounds.high), ("below", bounds.low)):
        for name, own, counts in zip(targets.names, end, weight > 0, strict=True):
            if np.isinf(own[counts]).all():
                raise ValueError(
                    f"The table has no events: every value of {name!r} is censored, known only to "
                    f"lie {side} some limit. Add rows whose value was observed."
                )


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
    kept, columns = ~np.isnan(y).all(axis=0), chain((np.round(own, 4) for own in x.T), y)
    rounded = [np.nan_to_num(own[kept]).astype(np.float32) + 0.0 for own in columns]
    frame = pd.DataFrame(dict(enumerate(rounded)), copy=False)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def _digest(hashes: np.ndarray) -> str:
    return hashlib.sha256(np.sort(hashes).tobytes()).hexdigest()
