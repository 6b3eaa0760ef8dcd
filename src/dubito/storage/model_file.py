"""A fitted model to and from a file. `docs/model-files.md` describes the format."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from dubito.architectures.lookup import ARCHITECTURES
from dubito.common.files import PathLike
from dubito.common.specs import Registry, Spec, to_json, tupled
from dubito.common.version import VERSION as RELEASE
from dubito.diagnostics.verdict import Diagnostics
from dubito.diagnostics.widths import WidthMixing
from dubito.likelihoods.base import Units
from dubito.likelihoods.lookup import LIKELIHOODS
from dubito.methods.lookup import SAMPLERS
from dubito.model.fitted import Fitted, Targets
from dubito.model.model import Model
from dubito.model.posterior import Member, Posterior
from dubito.model.widths import Widths
from dubito.network.network import Network
from dubito.priors.lookup import PRIORS
from dubito.storage import container, labels
from dubito.tables.collinear import Collinear
from dubito.tables.footprint import Footprint
from dubito.tables.schema import COLUMNS, Schema

VERSION = 1
_SUMMARIES = ("relevance", "trace", "conformal_scores")
_SPEC_ARGUMENTS: dict[str, Registry[Any]] = {
    "hidden": ARCHITECTURES,
    "prior": PRIORS,
    "likelihood": LIKELIHOODS,
    "method": SAMPLERS,
}


class Saved(NamedTuple):
    arguments: dict[str, Any]  # the estimator's
    fitted: Fitted


def save(path: PathLike, arguments: dict[str, Any], fitted: Fitted) -> None:
    if kinds := arguments.get("column_kinds"):  # JSON's keys cannot be positions
        arguments = arguments | {"column_kinds": list(kinds.items())}
    posterior, targets = fitted.posterior, fitted.targets
    header = {
        "written_by": RELEASE,
        "arguments": {name: _argument_to_json(value) for name, value in arguments.items()},
        "columns": to_json(fitted.schema.columns),
        "named_columns": fitted.schema.named,
        "targets": targets.names,
        "flat_target": targets.flat,
        "classes": None if targets.classes is None else labels.to_json(targets.classes),
        "models": [_model_to_json(member.model) for member in posterior.members],
        "diagnostics": asdict(fitted.diagnostics),
        "rows": fitted.rows,
        "weight": fitted.weight,
        "fingerprint": fitted.fingerprint,
    }
    arrays = {f"draws/{index}": member.draws for index, member in enumerate(posterior.members)}
    arrays |= {f"units/{name}": value for name, value in posterior.units._asdict().items()}
    arrays |= {f"footprint/{name}": value for name, value in fitted.footprint._asdict().items()}
    arrays |= {name: value for name in _SUMMARIES if (value := getattr(fitted, name)) is not None}
    if fitted.widths is not None:
        arrays |= {f"widths/{name}": value for name, value in fitted.widths._asdict().items()}
    if collinear := fitted.schema.collinear:
        arrays |= {f"collinear/{name}": value for name, value in collinear._asdict().items()}
    container.write(path, "model", VERSION, header, arrays)


def load(path: PathLike) -> Saved:
    header, arrays = container.read(path, "model", VERSION)
    try:
        return _from_json(header, arrays)
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"{path} uses a feature ({error}) that this release lacks. It was saved by dubito "
            f"{header.get('written_by')}; upgrade to open it."
        ) from None


def _from_json(header: dict[str, Any], arrays: container.Arrays) -> Saved:
    members = tuple(
        Member(_model_from_json(record), arrays[f"draws/{index}"])
        for index, record in enumerate(header["models"])
    )
    classes = header["classes"] and labels.from_json(header["classes"])
    diagnostics, widths = header["diagnostics"], None
    if diagnostics.get("width"):
        diagnostics["width"] = WidthMixing(**diagnostics["width"])
        widths = Widths(*(arrays[f"widths/{name}"] for name in Widths._fields))
    collinear = None
    if "collinear/features" in arrays:
        collinear = Collinear(*(arrays[f"collinear/{name}"] for name in Collinear._fields))
    fitted = Fitted(
        Schema(
            tuple(map(COLUMNS.from_json, header["columns"])), header["named_columns"], collinear
        ),
        Targets(tuple(header["targets"]), header["flat_target"], classes),
        Posterior(members, Units(*(arrays[f"units/{name}"] for name in Units._fields))),
        Diagnostics(**diagnostics),
        header["rows"],
        header["weight"],
        header["fingerprint"],
        Footprint(*(arrays[f"footprint/{name}"] for name in Footprint._fields)),
        widths=widths,
        **{name: arrays[name] for name in _SUMMARIES if name in arrays},
    )
    arguments = {
        name: _SPEC_ARGUMENTS[name].from_json(value)
        if name in _SPEC_ARGUMENTS and isinstance(value, dict)
        else tupled(value)
        for name, value in header["arguments"].items()
    }
    if kinds := arguments.get("column_kinds"):
        arguments["column_kinds"] = dict(kinds)
    return Saved(arguments, fitted)


def _argument_to_json(value: Any) -> Any:
    """A random generator means nothing in another process, and is dropped."""
    plain = Spec | str | int | float | list | tuple | dict | np.generic | np.ndarray
    return to_json(value) if isinstance(value, plain) else None


def _model_to_json(model: Model) -> Any:
    parts = {name: getattr(model, name) for name in ("prior", "likelihood", "output_bound")}
    return to_json(parts | {"network": asdict(model.network)})


def _model_from_json(record: dict[str, Any]) -> Model:
    return Model(
        Network(**{name: tupled(value) for name, value in record["network"].items()}),
        PRIORS.from_json(record["prior"]),
        LIKELIHOODS.from_json(record["likelihood"]),
        record["output_bound"],
    )
