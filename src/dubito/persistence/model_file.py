"""A fitted model to and from a file. `docs/model-files.md` describes the format."""

import datetime
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from dubito.common import container
from dubito.common.files import PathLike
from dubito.common.specs import Registry, Spec, to_json, tupled
from dubito.common.version import VERSION as RELEASE
from dubito.data.bounds import FollowUp
from dubito.data.date_parts import DateParts
from dubito.data.hashing import BloomFilter
from dubito.data.relations import Relations
from dubito.data.schema import COLUMNS, PARSERS, Schema
from dubito.data.support import Support
from dubito.data.targets import ClassTarget, Targets
from dubito.diagnostics.convergence import WidthMixing, Widths
from dubito.diagnostics.held_out import ForecastCheck, HeldOutSummary
from dubito.diagnostics.verdict import Diagnostics
from dubito.forecast import terms as _  # noqa: F401 (terms register on import)
from dubito.forecast.state_space import StateSpace
from dubito.model.model import Member, Model, Numbers
from dubito.model.registries import ARCHITECTURES, LIKELIHOODS, METHODS, PRIORS, TERMS
from dubito.model.terms import spatial  # noqa: F401 (terms register on import)
from dubito.model.units import Units
from dubito.persistence.migrations import migrated
from dubito.prediction.fitted import Fitted, GaussianProcess
from dubito.prediction.local import Edges, Grids, Local, Nearby, Repeats
from dubito.prediction.posterior import Coreset, Posterior

VERSION = 6
_SUMMARIES = ("relevance", "trace", "conformal_scores", "spread")
_BY_COLUMN = ("column_kinds", "monotonic_cst")
_SPEC_ARGUMENTS: dict[str, Registry[Any]] = {
    "hidden": ARCHITECTURES,
    "prior": PRIORS,
    "likelihood": LIKELIHOODS,
    "method": METHODS,
}


def labels_to_json(classes: np.ndarray) -> dict[str, Any]:
    if classes.dtype.kind in "mM":
        values = classes.astype(np.int64).tolist()
    elif classes.dtype.kind == "S":
        values = [value.decode("latin-1") for value in classes.tolist()]
    else:
        values = [_label_to_json(value) for value in classes.tolist()]
    return {"dtype": classes.dtype.str, "values": values}


def labels_from_json(record: dict[str, Any]) -> np.ndarray:
    dtype = np.dtype(record["dtype"])
    if dtype.kind == "S":
        return np.array([value.encode("latin-1") for value in record["values"]], dtype)
    return np.array([_label_from_json(value) for value in record["values"]], dtype)


def _label_to_json(value: Any) -> Any:
    """Labels of other types, such as pandas intervals, are kept as their text."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, datetime.date):
        return {"datetime" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    return value if isinstance(value, str | int | float) else str(value)


def _label_from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "date" in value:
        return datetime.date.fromisoformat(value["date"])
    return datetime.datetime.fromisoformat(value["datetime"])


class Saved(NamedTuple):
    arguments: dict[str, Any]  # the estimator's
    fitted: Fitted


def save(path: PathLike, arguments: dict[str, Any], fitted: Fitted) -> None:
    for name in _BY_COLUMN:  # JSON's keys cannot be positions
        if isinstance(own := arguments.get(name), Mapping):
            arguments = arguments | {name: list(own.items())}
    columns = to_json([column.concealed(fitted.counted) for column in fitted.schema.columns])
    arrays: dict[str, Any] = {}
    for index, fields in enumerate(column["arguments"] for column in columns):
        for name in [name for name, value in fields.items() if isinstance(value, bytes)]:
            arrays[f"column/{index}/{name}"] = np.frombuffer(fields.pop(name), np.uint8)
    posterior, model, targets = fitted.posterior, fitted.posterior.model, fitted.targets
    header = {
        "written_by": RELEASE,
        "arguments": {name: _argument_to_json(value) for name, value in arguments.items()},
        "columns": columns,
        "named_columns": fitted.schema.named,
        "dating": fitted.schema.dating,
        "places": fitted.schema.places,
        "targets": targets.names,
        "target_parsers": to_json(targets.parsers),
        "flat_target": targets.flat,
        "classes": None if targets.classes is None else labels_to_json(targets.classes),
        "order": targets.order,
        "positive": targets.positive,
        "decorrelated": fitted.schema.decorrelated,
        **to_json({name: getattr(model, name) for name in ("terms", "likelihood", "output_bound")}),
        "activations": [member.model.network.activation for member in posterior.members],
        "by_label": posterior.by_label,
        "diagnostics": asdict(fitted.diagnostics),
        "rows": fitted.rows,
        "weight": fitted.weight,
        "counted": fitted.counted,
        "fingerprint": fitted.fingerprint,
    }
    arrays |= {f"draws/{index}": member.draws for index, member in enumerate(posterior.members)}
    arrays |= {name: value for name in _SUMMARIES if (value := getattr(fitted, name)) is not None}
    own = {"correlation": posterior.correlation, "coverages": posterior.coverages}
    arrays |= {name: values for name, values in own.items() if values is not None}
    if posterior.state_space:
        header["course"], own = posterior.state_space.to_file()
        arrays |= {f"course/{name}": values for name, values in own.items()}
    groups: Any = (
        posterior.units,
        model.numbers,
        fitted.widths,
        fitted.follow_up,
        fitted.sketch,
        fitted.smooth,
        fitted.schema.relations,
        posterior.coreset,
        *(posterior.local or ()),
    )
    for index, support in enumerate(fitted.schema.supports):
        arrays |= {f"support/{index}/{name}": part for name, part in support._asdict().items()}
    for group in filter(None, groups):
        own = {name: value for name, value in group._asdict().items() if np.ndim(value)}
        arrays |= {f"{_title(type(group))}/{name}": own[name] for name in own}
    container.write(path, "model", VERSION, header, arrays, deflate=True)


def _title(kind: type) -> str:
    """Return the name under which a group of arrays is stored."""
    return {BloomFilter: "sketch", GaussianProcess: "smooth"}.get(kind, kind.__name__.lower())


def load(path: PathLike) -> Saved:
    header, arrays = container.read(path, "model", VERSION)
    try:
        return _from_json(*migrated(header, arrays))
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"{path} uses a feature ({error}) that this release lacks. It was saved by dubito "
            f"{header.get('written_by')}; upgrade to open it. A term of your own needs the fields "
            "that it was saved with."
        ) from None


def _from_json(header: dict[str, Any], arrays: container.Arrays) -> Saved:
    def titled(title: str) -> dict[str, Any]:
        return {key[len(title) + 1 :]: arrays[key] for key in arrays if key.startswith(f"{title}/")}

    def group(kind: Any) -> Any:
        return kind(**own) if (own := titled(_title(kind))) else None

    for name in {term["name"] for term in header["terms"]} - TERMS.classes.keys():
        raise ValueError(
            f"The model has a term of its own, {name!r}. Import the module that defines it, and "
            "then load the file in Python. If it is one of dubito's, upgrade dubito."
        )
    terms = map(TERMS.from_json, header["terms"])
    likelihood = LIKELIHOODS.from_json(header["likelihood"])
    model = Model(tuple(terms), likelihood, header["output_bound"], numbers=group(Numbers))
    members = tuple(
        Member(model.with_network(activation=own), arrays[f"draws/{index}"])
        for index, own in enumerate(header["activations"])
    )
    classes = header["classes"] and labels_from_json(header["classes"])
    names, diagnostics = tuple(header["targets"]), header["diagnostics"]
    if diagnostics.get("width"):
        diagnostics["width"] = WidthMixing(**diagnostics["width"])
    if diagnostics.get("held_out"):
        diagnostics["held_out"] = HeldOutSummary.from_json(diagnostics["held_out"])
    if diagnostics.get("ahead"):
        diagnostics["ahead"] = ForecastCheck(
            **{k: tupled(own) for k, own in diagnostics["ahead"].items()}
        )
    state_space = header.get("course") and StateSpace.from_file(header["course"], titled("course"))
    of_posterior = (
        group(Units),
        -1,
        arrays.get("correlation"),
        None,
        header["by_label"],
        state_space,
    )
    parsers = tuple(map(PARSERS.from_json, header["target_parsers"]))
    for index, column in enumerate(header["columns"]):
        column["arguments"] |= {k: own.tobytes() for k, own in titled(f"column/{index}").items()}
    columns = tuple(map(COLUMNS.from_json, header["columns"]))
    target, order = Targets if classes is None else ClassTarget, tuple(header["order"])
    dating = DateParts(*tupled(header["dating"])) if header.get("dating") else None
    supports = tuple(Support(**part) for k in range(2) if (part := titled(f"support/{k}")))
    of_schema = group(Relations), header["decorrelated"], dating, tuple(header.get("places", ()))
    local = Local(*map(group, (Grids, Nearby, Repeats, Edges)))
    fitted = Fitted(
        Schema(columns, header["named_columns"], *of_schema, supports),
        target(names, header["flat_target"], classes, order, header["positive"], parsers),
        Posterior(
            members,
            *of_posterior,
            arrays.get("coverages"),
            local if any(local) else None,
            group(Coreset),
        ),
        Diagnostics(**diagnostics),
        header["rows"],
        header["weight"],
        header["fingerprint"],
        widths=group(Widths),
        follow_up=group(FollowUp),
        sketch=group(BloomFilter),
        smooth=group(GaussianProcess),
        counted=header["counted"],
        **{name: arrays[name] for name in _SUMMARIES if name in arrays},
    )
    arguments = {
        name: _SPEC_ARGUMENTS[name].from_json(value)
        if name in _SPEC_ARGUMENTS and isinstance(value, dict)
        else tupled(value)
        for name, value in header["arguments"].items()
    }
    for name in _BY_COLUMN:
        if (own := arguments.get(name)) and isinstance(own[0], tuple):
            arguments[name] = dict(own)
    if own := arguments.get("terms"):
        arguments["terms"] = list(map(TERMS.from_json, own))
    if isinstance(ranges := arguments.get("target_range"), dict):
        arguments["target_range"] = {name: tupled(own) for name, own in ranges.items()}
    return Saved(arguments, fitted)


def _argument_to_json(value: Any) -> Any:
    """A random generator means nothing in another process, and is dropped."""
    plain = Spec | str | int | float | list | tuple | dict | np.generic | np.ndarray
    return to_json(value) if isinstance(value, plain) else None
