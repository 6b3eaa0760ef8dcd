"""Save and load a fitted model. `docs/model-files.md` describes the format."""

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
from dubito.data.schema import Schema
from dubito.data.support import Support
from dubito.data.targets import ClassTarget, Targets
from dubito.diagnostics.convergence import Evidence, WidthMixing, Widths
from dubito.diagnostics.held_out import ForecastCheck, HeldOutSummary
from dubito.diagnostics.verdict import Diagnostics
from dubito.forecast import terms as _  # noqa: F401 (terms register on import)
from dubito.forecast.state_space import StateSpace
from dubito.model.model import Member, Model, Numbers
from dubito.model.registries import ARCHITECTURES, LIKELIHOODS, METHODS, PRIORS, TERMS
from dubito.model.terms import spatial, treatment  # noqa: F401 (terms register on import)
from dubito.model.units import Units
from dubito.persistence.migrations import migrated
from dubito.persistence.registries import COLUMNS, PARSERS
from dubito.prediction.fitted import Effects, Fitted, GaussianProcess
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
    """Return the class labels in a form for JSON that keeps their type."""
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
    """Return a label for JSON. Other types, such as pandas intervals, are kept as their text."""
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
    """The contents of a model file."""

    arguments: dict[str, Any]  # of the estimator's constructor
    fitted: Fitted


def save(path: PathLike, arguments: dict[str, Any], fitted: Fitted) -> None:
    """Write the estimator's arguments and its fit to a model file."""
    for name in _BY_COLUMN:  # JSON's keys cannot be positions
        if isinstance(by_column := arguments.get(name), Mapping):
            arguments = arguments | {name: list(by_column.items())}
    # The few levels of a treatment identify nobody, and its effects are reported by their names.
    treatments = [
        term.column
        for term in fitted.posterior.model.terms
        if isinstance(term, treatment.Treatment)
    ]
    columns = to_json(
        [c if c.name in treatments else c.concealed(fitted.counted) for c in fitted.schema.columns]
    )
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
    optional = {"correlation": posterior.correlation, "coverages": posterior.coverages}
    arrays |= {name: values for name, values in optional.items() if values is not None}
    if posterior.state_space:  # files call it "course"
        header["course"], states = posterior.state_space.to_file()
        arrays |= _prefixed("course", states)
    for index, support in enumerate(fitted.schema.supports):
        arrays |= _prefixed(f"support/{index}", support._asdict())
    groups: Any = (  # each is a named tuple of arrays, or None
        posterior.units,
        model.numbers,
        fitted.widths,
        fitted.follow_up,
        fitted.sketch,
        fitted.smooth,
        fitted.effects,
        fitted.schema.relations,
        posterior.coreset,
        *(posterior.local or ()),
    )
    for group in filter(None, groups):
        parts = {name: value for name, value in group._asdict().items() if np.ndim(value)}
        arrays |= _prefixed(_title(type(group)), parts)
    container.write(path, "model", VERSION, header, arrays, deflate=True)


def _prefixed(title: str, parts: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{title}/{name}": values for name, values in parts.items()}


def _under(title: str, arrays: container.Arrays) -> dict[str, Any]:
    """Return the arrays that are stored as "title/name", by name."""
    return {key[len(title) + 1 :]: arrays[key] for key in arrays if key.startswith(f"{title}/")}


def _group(kind: Any, arrays: container.Arrays) -> Any:
    """Return the stored named tuple of that class, or None if the file has none."""
    return kind(**parts) if (parts := _under(_title(kind), arrays)) else None


def _title(kind: type) -> str:
    """Return the name under which a group of arrays is stored."""
    return {BloomFilter: "sketch", GaussianProcess: "smooth"}.get(kind, kind.__name__.lower())


def load(path: PathLike) -> Saved:
    """Read a model file of this format or an earlier one."""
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
    fitted = Fitted(
        posterior=_read_posterior(header, arrays),
        schema=_read_schema(header, arrays),
        targets=_read_targets(header),
        diagnostics=_read_diagnostics(header["diagnostics"]),
        rows=header["rows"],
        weight=header["weight"],
        fingerprint=header["fingerprint"],
        widths=_group(Widths, arrays),
        follow_up=_group(FollowUp, arrays),
        sketch=_group(BloomFilter, arrays),
        smooth=_group(GaussianProcess, arrays),
        effects=_group(Effects, arrays),
        counted=header["counted"],
        **{name: arrays[name] for name in _SUMMARIES if name in arrays},
    )
    return Saved(arguments=_read_arguments(header["arguments"]), fitted=fitted)


def _read_posterior(header: dict[str, Any], arrays: container.Arrays) -> Posterior:
    for name in {term["name"] for term in header["terms"]} - TERMS.classes.keys():
        raise ValueError(
            f"The model has a term of its own, {name!r}. Import the module that defines it, and "
            "then load the file in Python. If it is one of dubito's, upgrade dubito."
        )
    model = Model(
        terms=tuple(map(TERMS.from_json, header["terms"])),
        likelihood=LIKELIHOODS.from_json(header["likelihood"]),
        output_bound=header["output_bound"],
        numbers=_group(Numbers, arrays),
    )
    members = tuple(
        Member(model.with_network(activation=activation), arrays[f"draws/{index}"])
        for index, activation in enumerate(header["activations"])
    )
    state_space = None
    if header.get("course"):
        state_space = StateSpace.from_file(header["course"], _under("course", arrays))
    local = Local(
        grids=_group(Grids, arrays),
        nearby=_group(Nearby, arrays),
        repeats=_group(Repeats, arrays),
        edges=_group(Edges, arrays),
    )
    return Posterior(
        members=members,
        units=_group(Units, arrays),
        correlation=arrays.get("correlation"),
        by_label=header["by_label"],
        state_space=state_space,
        coverages=arrays.get("coverages"),
        local=local if any(local) else None,
        coreset=_group(Coreset, arrays),
    )


def _read_schema(header: dict[str, Any], arrays: container.Arrays) -> Schema:
    for index, column in enumerate(header["columns"]):
        stored = _under(f"column/{index}", arrays)
        column["arguments"] |= {name: values.tobytes() for name, values in stored.items()}
    supports = (_under(f"support/{index}", arrays) for index in range(2))
    return Schema(
        columns=tuple(map(COLUMNS.from_json, header["columns"])),
        named=header["named_columns"],
        relations=_group(Relations, arrays),
        decorrelated=header["decorrelated"],
        dating=DateParts(*tupled(header["dating"])) if header.get("dating") else None,
        places=tuple(header.get("places", ())),
        supports=tuple(Support(**parts) for parts in supports if parts),
    )


def _read_targets(header: dict[str, Any]) -> Targets:
    classes = header["classes"] and labels_from_json(header["classes"])
    kind = Targets if classes is None else ClassTarget
    return kind(
        names=tuple(header["targets"]),
        flat=header["flat_target"],
        classes=classes,
        order=tuple(header["order"]),
        positive=header["positive"],
        parsers=tuple(map(PARSERS.from_json, header["target_parsers"])),
    )


def _read_diagnostics(record: dict[str, Any]) -> Diagnostics:
    if record.get("width"):
        record["width"] = WidthMixing(**record["width"])
    if record.get("evidence"):
        record["evidence"] = Evidence(**record["evidence"])
    if record.get("held_out"):
        record["held_out"] = HeldOutSummary.from_json(record["held_out"])
    if ahead := record.get("ahead"):
        record["ahead"] = ForecastCheck(**{name: tupled(value) for name, value in ahead.items()})
    return Diagnostics(**record)


def _read_arguments(record: dict[str, Any]) -> dict[str, Any]:
    arguments = {
        name: _SPEC_ARGUMENTS[name].from_json(value)
        if name in _SPEC_ARGUMENTS and isinstance(value, dict)
        else tupled(value)
        for name, value in record.items()
    }
    for name in _BY_COLUMN:
        if (pairs := arguments.get(name)) and isinstance(pairs[0], tuple):
            arguments[name] = dict(pairs)
    if terms := arguments.get("terms"):
        arguments["terms"] = list(map(TERMS.from_json, terms))
    if isinstance(ranges := arguments.get("target_range"), dict):
        arguments["target_range"] = {name: tupled(ends) for name, ends in ranges.items()}
    return arguments


def _argument_to_json(value: Any) -> Any:
    """Return an argument for JSON. A random generator cannot be restored, and becomes None."""
    plain = Spec | str | int | float | list | tuple | dict | np.generic | np.ndarray
    return to_json(value) if isinstance(value, plain) else None
