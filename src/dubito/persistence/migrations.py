"""Convert the header and arrays of a model file from an earlier format to the present one."""

import math
from itertools import accumulate
from typing import Any

import numpy as np

from dubito.common.arrays import Floats
from dubito.common.specs import to_json
from dubito.data.columns.number import Number
from dubito.data.schema import Schema
from dubito.forecast.calendar import Steps
from dubito.io.cells.parser import Parser
from dubito.model.priors.scales import LogNormal
from dubito.persistence.former_columns import OffsetNumber, TabledCategory
from dubito.persistence.registries import COLUMNS

Record = dict[str, Any]
_RENAMED = {"wander": "random_walk", "guessed": "auto_family"}


def migrated(header: Record, arrays: Any) -> tuple[Record, Record]:
    """Return the header and arrays in the present format."""
    _with_former_defaults(header)
    # Files store the state-space component as "course", and its time index as "clock".
    if (state_space := header.get("course")) and "lift" not in state_space:
        state_space |= {"lift": 0.0, "since": None}
        arrays = {name: _with_steady_slope(name, arrays[name]) for name in arrays}
        arrays["course/gaps"] = np.zeros(arrays["course/ranks"].shape)
    if header.get("course") and len((time_index := header["course"]["clock"])[-3]) == 4:
        time_index[-3] = to_json(
            _calendar(time_index[7], *time_index[-3])._replace(zone=time_index[-1])
        )
        header.get("diagnostics", {})["time"] = time_index[:1]
    if "terms" in header:
        _with_former_columns(header["columns"])
        return header, arrays
    two_classes = bool(header["classes"]) and len(header["classes"]["values"]) == 2
    implied: Record = {"order": (), "counted": False, "positive": 1 if two_classes else None}
    header = implied | {"decorrelated": "collinear/mean" in arrays, "by_label": True} | header
    arrays, first = dict(arrays), header["models"][0]
    for column in header["columns"]:
        if column["name"] in ("category", "group"):
            _with_table(column["arguments"])
        _with_parser(column["name"], column["arguments"])
    _with_former_columns(header["columns"])
    header["target_parsers"] = []
    header |= {name: first[name] for name in ("likelihood", "output_bound")}
    header["activations"] = [model["network"]["activation"] for model in header["models"]]
    header["terms"] = _terms(header, arrays)
    relations = _relations(header, arrays)
    arrays = {k: values for k, values in arrays.items() if not k.startswith("relations/")}
    return header, arrays | {f"relations/{name}": values for name, values in relations.items()}


def _with_former_defaults(record: Any) -> None:
    """Give columns and likelihoods the fields of format 6, with the values that they acted on."""
    if isinstance(record, dict) and isinstance(arguments := record.get("arguments"), dict):
        if record.get("name") in _RENAMED:
            record["name"] = _RENAMED[record["name"]]
        elif record.get("name") == "normal_mixture":
            arguments.setdefault("wide_offset", 0.0)
            arguments.setdefault("wide_odds", to_json(LogNormal(0.0005, 1.0)))
        elif record.get("name") == "generalized_gamma":
            arguments.setdefault("most_added", 1e30)  # no limit
        elif "missing" in arguments and "rows" in arguments:
            arguments.setdefault("imputed", None)
    for part in record.values() if isinstance(record, dict) else record:
        if isinstance(part, dict | list):
            _with_former_defaults(part)


def _with_former_columns(columns: list[Record]) -> None:
    """Give a column that has a former encoding its class, and drop those fields from the others."""
    for column in columns:
        arguments = column["arguments"]
        if arguments.get("table") or arguments.get("offsets"):
            column["name"] = (TabledCategory if "table" in arguments else OffsetNumber).label()
        elif column["name"] in ("category", "group", "number"):
            for name in ("table", "learned", "offsets"):
                arguments.pop(name, None)


def _with_steady_slope(name: str, values: Floats) -> Floats:
    """Pad the state vector with the fourth component of format 6, which in earlier files is 0."""
    match name.split("/"):
        case ["course", _, "settings"]:
            return np.pad(values, ((0, 1), (0, 0)))
        case ["course", _, "mean"]:
            return np.insert(values, 3, 0, axis=0)
        case ["course", _, "covariance"]:
            return np.insert(np.insert(values, 3, 0, axis=0), 3, 0, axis=1)
    return values


def _calendar(now: float, length: float, months: int, month_ends: bool, hours: list[int]) -> Steps:
    """Before format 6, steps ran on from the last row, and skipped the week's closed hours."""
    if not hours:
        return Steps(length, now, months=months, days=(31,) * month_ends)
    week = 7 * 86_400_000  # milliseconds
    count = min(week // math.gcd(week, round(length * 86_400_000)), 10**6)
    slots = length * np.arange(count)
    slots = slots[np.isin(np.floor((now + slots) * 24 + 1e-4) % 168, hours)]
    return Steps(length, now, length * count, tuple(slots.tolist()))


def _with_parser(kind: str, column: Record) -> None:
    """Give a column a parser. What older files do not record is inferred from each new table."""
    if kind == "number":
        column["parser"] = to_json(Parser(kind, unit=column.pop("unit", None)))
    elif kind == "date":
        year = 1970 + column["center"] / 365.2425
        column["parser"] = to_json(Parser(kind, order=column.pop("order"), year=year))
    elif column.get("role") == "event":
        column["parser"] = to_json(Parser())


def _with_table(column: Record) -> None:
    """Give a category without an embedding its table of target effects and centred indicators."""
    effects, count = column.pop("effects", ()), len(column["levels"])
    first, codes = count - column.pop("later", 0), np.arange(count)[:, None]
    if column.pop("coded", False):
        return
    shares = np.array(column["counts"][:first]) / sum(column["counts"][:first])
    shown = 1 if first <= 2 else 8 if effects else first
    table = (2 if first <= 2 else 1.4) * ((codes == np.arange(shown)) - shares[:shown])
    if effects:
        table = np.hstack([np.array(effects).T[np.minimum(codes[:, 0], first - 1)], table])
    table = np.hstack([table * (codes < first), 1.4 * (codes == np.arange(first, count))])
    column |= {"table": table.tolist(), "learned": bool(effects)}


def _terms(header: Record, arrays: Record) -> list[Record]:
    """Return the terms of an older model, and rearrange its draws in `arrays` to suit them.

    In those files the linear term was part of the network, and the embeddings were one stage.
    """
    model = header["models"][0]
    network, stage = dict(model["network"]), model.get("stage", {})
    has_line, inputs, outputs = network.pop("linear_path"), network["inputs"], network["outputs"]
    curves, levels, groups = (stage.get(name, []) for name in ("curves", "levels", "groups"))
    curved, plain, coded, knots = (
        arrays.get(f"layout/{name}", np.zeros(0, int))
        for name in ("curved", "plain", "coded", "knots")
    )
    if "layout/plain" in arrays:
        arrays["numbers/features"] = np.append(curved, plain).astype(int)
    if "layout/whitening" in arrays:
        arrays["numbers/whitening"] = arrays["layout/whitening"]
    width, ends = stage.get("width", 0), [*accumulate((n + 1 for n in curves), initial=0)]
    numbers = np.delete(np.arange(inputs), len(curves) + np.arange(width * len(levels)))
    terms: list[tuple[str, Record]] = [("line", {"numbers": len(numbers)})] * bool(
        has_line and len(numbers)
    )
    for k in range(len(curves)):
        arguments = {"among": len(curves), "knots": knots[ends[k] : ends[k + 1]].tolist()}
        terms.append(("curve", arguments))
    terms += [("category", {"feeds": width}) for _ in levels]
    terms += [("group", {"rank": rank}) for rank in range(len(groups))]
    sizes = [*curves, *levels, *groups]
    for (_, arguments), *place in zip(
        terms[::-1], [*curved, *coded][::-1], sizes[::-1], strict=False
    ):
        arguments |= dict(zip(("feature", "size"), map(int, place), strict=True))

    # After a scale for each table came one for each of a curve's runs, which its values include.
    tables = [
        outputs + fed for fed in [1] * len(curves) + [width] * len(levels) + [0] * len(groups)
    ]
    runs = sum(max(1, size.bit_length() - 3) * (1 + outputs) for size in curves)
    widths = [inputs, *network["hidden"], outputs + network["side_outputs"]]
    layers, slopes = int(np.dot(np.add(widths[:-1], 1), widths[1:])), has_line * outputs * inputs
    for index in range(len(header["models"])):
        draws = arrays[f"draws/{index}"][..., : -runs or None]
        scales = draws.shape[-1] - sum(tables)
        cuts = [layers, layers + slopes, scales - int(np.dot(tables, sizes)), scales]
        weights, line, noise, values, of_lookups = np.split(draws, cuts, axis=-1)
        of_line = line[..., :0]
        if has_line and len(numbers):
            line = line.reshape(*line.shape[:2], outputs, inputs)[..., numbers]
            lengths = np.linalg.norm(line, axis=-1) + 1e-6
            of_line = np.concatenate([lengths, np.ones_like(line[..., 0, :])], axis=-1)
        line = line.reshape(*draws.shape[:2], -1) if of_line.size else of_line
        parts = weights, noise, line, values, of_line, of_lookups
        arrays[f"draws/{index}"] = np.concatenate(parts, axis=-1)
    shared = {"outputs": outputs, "logits": header["classes"] is not None}
    terms.append(("network", network | {"prior": model["prior"]}))
    return [{"name": name, "arguments": shared | arguments} for name, arguments in terms]


def _relations(header: Record, arrays: Record) -> dict[str, Floats]:
    """Return the arrays of `Relations`, from the three summaries that older files kept apart.

    Those are the inputs' joint spread ("footprint"), the collinear numbers and the linear
    relations.
    """
    quantiles, factor = arrays["footprint/quantiles"], arrays["footprint/factor"]
    mean, sd = quantiles.mean(axis=0), quantiles.std(axis=0) + (np.ptp(quantiles, axis=0) == 0)
    filled = arrays.get("collinear/features", np.zeros(0, int))
    factor = np.pad(factor, ((0, 0), (0, max(0, len(filled) - factor.shape[1]))))
    if len(filled):  # the root of their covariance that lies nearest to the footprint's factor
        values, vectors = np.linalg.eigh(arrays["collinear/covariance"])
        root = vectors * np.sqrt(np.maximum(values, 0))
        mean[filled], sd[filled] = arrays["collinear/mean"], np.linalg.norm(root, axis=1) + 1e-300
        left, _, right = np.linalg.svd(root.T @ factor[filled], full_matrices=False)
        factor[filled] = root @ left @ right / sd[filled, None]
    tolerances = arrays.get("relations/tolerances", np.zeros(0))
    laws, middle = np.zeros((len(mean), len(tolerances))), 0.0
    if len(tolerances):
        features, center, scale = np.array(_numbers(header))[arrays["relations/columns"]].T
        weights, scales, at = (
            arrays["relations/weights"],
            arrays["relations/scales"],
            features.astype(int),
        )
        laws[at] = weights * (scale * sd[at] / scales)[:, None]
        middle = (arrays["relations/center"] - (center + scale * mean[at]) / scales) @ weights
    limits = middle + np.outer([-1, 1], tolerances)
    return {"quantiles": quantiles, "mean": mean, "sd": sd, "factor": factor} | {
        "filled": filled,
        "laws": laws,
        "limits": limits,
    }


def _numbers(header: Record) -> list[tuple[int, float, float]]:
    """Return the first feature, the center and the scale of each numeric column."""
    schema = Schema(tuple(map(COLUMNS.from_json, header["columns"])), True)
    return [
        (features.start, column.center, column.scale) for column, features in schema.of_kind(Number)
    ]
