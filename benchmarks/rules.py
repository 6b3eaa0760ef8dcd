"""How `benchmarks.ablation` switches off each rule of the default.

A name in `dubito` gets another value. A function takes the one that it replaces as an argument.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dubito.likelihoods import Inflated
from dubito.model.priors.scales import LogNormal

Change = Callable[..., Any]
_CHOICE, _SECOND = (
    "preprocessing.families.selection.",
    "model.likelihoods.flexible.TwoComponents._second_component",
)
_NOTHING = LogNormal(1e-6, 1e-3)


def _gives(value: Any) -> Change:
    return lambda *_, **__: value


def _then(change: Change) -> Change:
    return lambda original, *given: change(original(*given))


def _unchanged(_: Any, *given: Any) -> Any:
    return given[-1]


def _no_candidate(is_out: Change) -> tuple[str, Change]:
    def rest(field: list[Any]) -> list[Any]:
        return [own for own in field if not is_out(own)] or field

    return _CHOICE + "_candidates", _then(lambda field: rest(list(field)))


def _survey(**changes: Any) -> tuple[str, Change]:
    return _CHOICE + "TargetSummary.as_measured", _then(lambda found: found._replace(**changes))


def _is_hurdle(family: Any) -> bool:
    return isinstance(family, Inflated) and not {"amount", "share"} & set(family.words.split())


# Rules that have a say on some tables only.
SOMEWHERE: dict[str, tuple[str, Change]] = {
    "skewed twin": ("data.columns.number._input_warp", _gives(None)),
    "fences": ("data.columns.number.fences", _gives((-np.inf, np.inf))),
    "seasons": ("data.columns.date._recurs", _gives(False)),
    "row numbers": ("data.columns.choice._numbering_reason", _gives(None)),
    "text": ("data.columns.choice._text_reason", _gives(None)),
    "rounding": ("data.columns.choice._is_rounding", _gives(False)),
    "whitening": ("preprocessing.table.find_whitening", _gives(None)),
    "shared columns": ("preprocessing.duplicates.Cells._shared_columns", _gives([])),
    "near copies": ("preprocessing.duplicates.Cells._near", _gives([])),
    "ties": ("preprocessing.duplicates.Cells._ties_beyond_chance", _gives(False)),
    "capped weights": ("preprocessing.duplicates._capped", _unchanged),
    "negligible weights": ("preprocessing.duplicates.without_negligible", _unchanged),
    "stray screen": ("preprocessing.screening._beyond_the_tail", _then(np.zeros_like)),
    "tempering": ("validation.recalibration._is_overfitted", _gives(False)),
    "widening": ("validation.recalibration._widening", _gives(None)),
    "gain to come": ("validation.out_of_fold.OutOfFold.gain_to_come", _gives(0.0)),
    "noise ratio": ("validation.out_of_fold.OutOfFold.noise_ratio", _gives(1.0)),
    "fresh spreads": ("model.terms.embeddings.Group.settle", _gives(None)),
    "narrowing": ("validation.recalibration._narrowing", _gives(None)),
    "precision weights": ("preprocessing.duplicates.are_precisions", _gives(False)),
    "coarse grid": ("model.units._rounding_error", _gives(0.0)),
    "ceiling": (
        _CHOICE + "Choice.units",
        _then(lambda own: own._replace(ceiling=own.ceiling + 50)),
    ),
    "mixture": (_CHOICE + "_CrossValidation._mixed", _unchanged),
    "beta": _no_candidate(lambda family: "beta" in family.text()),
    "counts": _no_candidate(lambda family: "negative_binomial" in family.text()),
    "amounts": _no_candidate(lambda family: "amount" in family.words),
    "hurdles": _no_candidate(_is_hurdle),
    "spikes": _survey(spikes=()),
    "percentages": _survey(may_be_percent=False, likely_percent=False),
    "soft ends": (_CHOICE + "_as_automatic", _then(lambda own: replace(own, soft=(None, None)))),
}
# Rules that are part of every model, and so of its compiled code.
EVERYWHERE: dict[str, dict[str, Any]] = {
    "second component": {_SECOND: _then(lambda own: (own[0], 1e-30 * own[1], *own[2:]))},
    "curves": {"model.terms.curve._LEAST_VALUES": 10**9},
    "tail": {"model.terms.curve._TAIL": 0.0},
    "warp": {"model.terms.curve._WARP": _NOTHING},
    "line": {"model.terms.line._OUTPUT": _NOTHING, "model.terms.line._LOGIT": _NOTHING},
    "free start": {
        "model.priors.auto.Auto.early_weight": 1.0,
        "model.terms.line.Line.early_weight": 1.0,
    },
}
