"""A fitted model to and from a file. `docs/model-files.md` describes the format."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from dubito.common import container
from dubito.common.files import PathLike
from dubito.common.specs import Registry, Spec, to_json, tupled
from dubito.common.version import VERSION as RELEASE
from dubito.encoding.bounds import FollowUp
from dubito.encoding.collinear import Collinear
from dubito.encoding.footprint import Footprint
from dubito.encoding.relations import Relations
from dubito.encoding.schema import COLUMNS, Schema
from dubito.encoding.sketch import Sketch
from dubito.encoding.targets import ClassTarget, Targets
from dubito.fitted import labels
from dubito.fitted.fitted import Fitted
from dubito.fitted.posterior import Posterior
from dubito.inference.unseen import Unseen
from dubito.inference.verdict import Diagnostics
from dubito.inference.widths.mixing import WidthMixing
from dubito.inference.widths.record import Widths
from dubito.model.layout import Layout
from dubito.model.model import Member, Model
from dubito.model.network import Network
from dubito.model.stage import Stage
from dubito.model.units import Units
from dubito.registries import ARCHITECTURES, LIKELIHOODS, PRIORS, SAMPLERS

VERSION = 3
_SUMMARIES = ("relevance", "trace", "conformal_scores", "spread")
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
        "order": targets.order,
        "positive": targets.positive,
        "decorrelated": fitted.schema.decorrelated,
        "models": [_model_to_json(member.model) for member in posterior.members],
        "diagnostics": asdict(fitted.diagnostics),
        "rows": fitted.rows,
        "weight": fitted.weight,
        "counted": fitted.counted,
        "fingerprint": fitted.fingerprint,
    }
    arrays = {f"draws/{index}": member.draws for index, member in enumerate(posterior.members)}
    arrays |= {name: value for name in _SUMMARIES if (value := getattr(fitted, name)) is not None}
    if posterior.correlation is not None:
        arrays["correlation"] = posterior.correlation
    schema = fitted.schema
    groups: Any = (
        posterior.units,
        posterior.layout,
        fitted.footprint,
        fitted.widths,
        fitted.follow_up,
        fitted.sketch,
        schema.collinear,
        schema.relations,
    )
    for group in filter(None, groups):
        own = {name: value for name, value in group._asdict().items() if np.ndim(value)}
        arrays |= {f"{type(group).__name__.lower()}/{name}": own[name] for name in own}
    container.write(path, "model", VERSION, header, arrays)


def load(path: PathLike) -> Saved:
    header, arrays = container.read(path, "model", VERSION)
    try:
        return _from_json(_migrated(header, arrays), arrays)
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"{path} uses a feature ({error}) that this release lacks. It was saved by dubito "
            f"{header.get('written_by')}; upgrade to open it."
        ) from None


def _migrated(header: dict[str, Any], arrays: container.Arrays) -> dict[str, Any]:
    """A header of an earlier version gets the entries that it lacks, as that version meant them."""
    two_classes = bool(header["classes"]) and len(header["classes"]["values"]) == 2
    implied = {"order": (), "counted": False, "positive": 1 if two_classes else None}
    return implied | {"decorrelated": "collinear/mean" in arrays} | header


def _from_json(header: dict[str, Any], arrays: container.Arrays) -> Saved:
    members = tuple(
        Member(_model_from_json(record), arrays[f"draws/{index}"])
        for index, record in enumerate(header["models"])
    )

    def group(kind: Any) -> Any:
        title = f"{kind.__name__.lower()}/"
        own = {key.removeprefix(title): arrays[key] for key in arrays if key.startswith(title)}
        return kind(**own) if own else None

    classes = header["classes"] and labels.from_json(header["classes"])
    names, diagnostics = tuple(header["targets"]), header["diagnostics"]
    if diagnostics.get("width"):
        diagnostics["width"] = WidthMixing(**diagnostics["width"])
    if diagnostics.get("held_out"):
        diagnostics["held_out"] = Unseen.from_json(diagnostics["held_out"])
    columns = tuple(map(COLUMNS.from_json, header["columns"]))
    fitted = Fitted(
        Schema(
            columns,
            header["named_columns"],
            group(Collinear),
            group(Relations),
            header["decorrelated"],
        ),
        (Targets if classes is None else ClassTarget)(
            names, header["flat_target"], classes, tuple(header["order"]), header["positive"]
        ),
        Posterior(
            members, group(Units), layout=group(Layout), correlation=arrays.get("correlation")
        ),
        Diagnostics(**diagnostics),
        header["rows"],
        header["weight"],
        header["fingerprint"],
        group(Footprint),
        widths=group(Widths),
        follow_up=group(FollowUp),
        sketch=group(Sketch),
        counted=header["counted"],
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
    if isinstance(ranges := arguments.get("target_range"), dict):
        arguments["target_range"] = {name: tupled(own) for name, own in ranges.items()}
    return Saved(arguments, fitted)


def _argument_to_json(value: Any) -> Any:
    """A random generator means nothing in another process, and is dropped."""
    plain = Spec | str | int | float | list | tuple | dict | np.generic | np.ndarray
    return to_json(value) if isinstance(value, plain) else None


def _model_to_json(model: Model) -> Any:
    parts = {name: getattr(model, name) for name in ("prior", "likelihood", "output_bound")}
    return to_json(parts | {"network": asdict(model.network), "stage": asdict(model.stage)})


def _model_from_json(record: dict[str, Any]) -> Model:
    return Model(
        Network(**{name: tupled(value) for name, value in record["network"].items()}),
        PRIORS.from_json(record["prior"]),
        LIKELIHOODS.from_json(record["likelihood"]),
        record["output_bound"],
        stage=Stage(**{name: tupled(value) for name, value in record.get("stage", {}).items()}),
    )
