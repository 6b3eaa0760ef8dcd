"""Export a fitted model as an ONNX graph, by tracing its prediction code on symbolic rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dubito.common import checks
from dubito.common.arrays import Floats, Tensor
from dubito.common.files import PathLike, check_writable, replacing
from dubito.common.version import VERSION
from dubito.data.columns.base import Column
from dubito.data.columns.category import Category
from dubito.data.columns.date import Date
from dubito.data.columns.role import Role
from dubito.data.columns.text import Text
from dubito.data.inputs import LOG_WEIGHT, SEEDS, Inputs
from dubito.io.cells.interpret import code_values
from dubito.io.cells.labels import NEW_LABEL, NO_LABEL
from dubito.prediction.fitted import Fitted
from dubito.prediction.posterior import Posterior

# The most rows in a block. A row with missing values is computed once for each imputation.
_BLOCK_ROWS, _BLOCK_ROWS_WITH_MISSING = 512, 32
# The number of rows while tracing: the first of these that divides no dimension of the model.
_PRIMES = 10_007, 10_009
_MOST_ROUGH_LEVEL = 0.995  # float32 is too coarse for the tails beyond
_MOST_BYTES = 2**31  # protobuf's
_DAY = 86_400


def export(
    fitted: Fitted,
    path: PathLike,
    level: float = 0.9,
    outputs: str | Sequence[str] | None = None,
    dtype: Any = "float64",
) -> None:
    """Write the graph that computes the model's predictions to `path`."""
    checks.fraction("level", level)
    if dtype not in ("float64", "float32", float, np.float64, np.float32):
        raise ValueError(f"dtype must be 'float64' or 'float32', not {dtype!r}.")
    names = _output_names(fitted, outputs)
    check_writable(path)
    try:
        from dubito.persistence.onnx.graph import Clash
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "Exporting needs the onnx package. Install it with: pip install onnx"
        ) from None
    schema = fitted.schema
    columns = [*schema.used, *schema.parts[1:], *schema.needed, *schema.precisions]
    _check(fitted, columns, names)
    record = partial(_recorded, fitted, columns, names, level, np.dtype(dtype))
    try:
        try:
            graph = record(_PRIMES[0])
        except Clash:
            graph = record(_PRIMES[1])
    except (TypeError, AttributeError) as error:  # a traced array is not all that an array is
        model = fitted.posterior.model
        terms = [
            term.label() for term in model.terms if not type(term).__module__.startswith("dubito.")
        ]
        owner = (
            f"term {checks.listing(terms)}" if terms else f"likelihood {model.likelihood.text()}"
        )
        raise ValueError(
            f"The {owner} cannot be exported ({error}). Write it with the functions that "
            "the manual lists for export, or predict with dubito.load."
        ) from error
    with replacing(path) as file:
        file.write(graph.SerializeToString())


def text_features(fitted: Fitted, X: Any) -> dict[str, Floats]:
    """Return the graph's input for each text column, (rows, features). A missing text gives NaN."""
    frame = fitted.schema.select(X)
    return {k.name: k.parse(frame[k.name]) for k in fitted.schema.used if isinstance(k, Text)}


def _output_names(fitted: Fitted, outputs: str | Sequence[str] | None) -> list[str]:
    is_regressor = fitted.targets.classes is None
    known = ["mean", "sd", "lower", "upper"] if is_regressor else ["label", "probabilities"]
    if outputs is None:
        return known
    names = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    if not names or any(name not in known for name in names):
        raise ValueError(f"outputs must be some of {checks.listing(known)}, not {outputs!r}.")
    return list(dict.fromkeys(map(str, names)))


def _recorded(
    fitted: Fitted, columns: list[Column], names: list[str], level: float, dtype: Any, prime: int
) -> Any:
    """Trace the prediction of `prime` symbolic rows, and return the ONNX model."""
    from dubito.persistence.onnx.rows import Rows

    kinds = {k.name: _input_kind(k.concealed(fitted.counted), dtype) for k in columns}
    rows, targets = Rows(kinds, NEW_LABEL, prime), fitted.targets
    rows.graph.tolerant = level <= _MOST_ROUGH_LEVEL
    inputs = _encoded(fitted, columns, rows.columns, dtype)
    parts: dict[str, Any] = fitted.posterior.__getstate__() | {"fused": False}
    traced = replace(fitted, posterior=_Traced(**parts), follow_up=None)
    predict = partial(_predict, traced, names, level)
    has_missing = rows.columns[0].like(np.sum(inputs.unknown, axis=1) > 0, bool)
    complete = replace(inputs, imputation=None)
    results = rows.map(
        [
            (~has_missing, partial(predict, complete), _BLOCK_ROWS),
            (has_missing, partial(predict, inputs), _BLOCK_ROWS_WITH_MISSING),
        ]
    )
    ports = [k.astype(dtype).port._replace(shape=("n", k.shape[1])) for k in results]
    facts: dict[str, Any] = {"level": level}
    if (classes := targets.classes) is not None:
        label = rows.argmax(
            results[0], classes if classes.dtype.kind in "biuf" else targets.outcomes
        )
        ports = [label if name == "label" else ports[0] for name in names]
        facts = {"classes": targets.outcomes}
    outputs = dict(zip(names, ports, strict=True))
    return rows.model(outputs, VERSION, facts | {"targets": targets.names})


@dataclass(frozen=True)
class _Traced(Posterior):
    """A posterior that takes all rows at once, and runs the terms in float32 as the kernel does."""

    @property
    def block_rows(self) -> int:
        return max(_PRIMES)

    @property
    def _plain_rows(self) -> int:
        return max(_PRIMES)

    def _plain(self, design: Any) -> Any:
        design.graph.narrow = True
        last = super()._plain(design.astype(np.float32))
        design.graph.narrow = False
        return last.astype(float)


def _check(fitted: Fitted, columns: list[Column], outputs: list[str]) -> None:
    if not columns:
        raise ValueError("The model uses no input column, so there is no graph to export.")
    if taken := [column.name for column in columns if column.name in ("", *outputs)]:
        raise ValueError(
            f"The column {checks.listing(taken)} cannot be exported, since a graph's inputs and "
            f"outputs ({checks.listing(outputs)}) need names of their own. Rename it and fit again."
        )
    if 8 * fitted.posterior.size * fitted.posterior.model.draw_size > _MOST_BYTES:
        raise ValueError("The draws are too large for an ONNX file. Fit with fewer draws.")


def _input_kind(column: Column, dtype: Any) -> Any:
    """Return how the graph takes a column. ONNX Runtime passes None as "None"."""
    from dubito.persistence.onnx.rows import Lookup, Numbers

    if isinstance(column, Text):
        return Numbers(dtype, len(column.sd))
    if not isinstance(column, Category):
        return Numbers(float if isinstance(column, Date) else dtype)
    texts = {"None": NO_LABEL} | column.by_spelling()
    texts |= dict.fromkeys(column.parser.missing, NO_LABEL)
    return Lookup(texts, column.by_digest, column.salt)


def _encoded(fitted: Fitted, columns: list[Column], cells: list[Any], dtype: Any) -> Inputs:
    """Trace the encoding of the columns, with the checks that refuse impossible values."""
    from dubito.persistence.onnx.rows import refusing

    encoded, rows = [], len(cells[0])
    fields: dict[str, Any] = {SEEDS: np.zeros((len(fitted.schema.groups), rows))}
    given = {column.name: values for column, values in zip(columns, cells, strict=True)}
    if (dating := fitted.schema.dating) and dating.parts:
        parts = [given.pop(name) for name in dating.columns]
        days = dating.days(parts)
        for (unit, name), wrong in zip(dating.parts, dating.wrong(parts), strict=True):
            days = refusing(days, wrong, f"Column {name!r} has an impossible {unit}")
        given[dating.name] = days * _DAY
    for column, values in ((k, given[k.name]) for k in columns if k.name in given):
        if column in fitted.schema.precisions:
            fields[LOG_WEIGHT] = np.log(np.where(values > 0, values, np.nan))[None]
        elif isinstance(column, Role):
            wrong = column.is_wrong(values) | np.isinf(values)
            values = refusing(
                values, wrong, f"Column {column.name!r} has an impossible {column.role}"
            )
            fields[column.role] = column.field(values)[None]
        elif isinstance(column, Category):
            encoded.append(column.encoded(values))
        else:
            values = refusing(values, np.isinf(values), f"Column {column.name!r} holds infinity")
            for code in () if isinstance(column, Text) else code_values(column.parser.missing):
                values = np.where(values == dtype.type(code), np.nan, values)
            encoded.append(column.encoded(values / _DAY if isinstance(column, Date) else values))
    return fitted.schema.inputs(encoded, fields, rows)


def _predict(
    fitted: Fitted, names: list[str], level: float, inputs: Inputs, take: Any
) -> list[Tensor]:
    """Return those outputs for the block of rows that `take` picks."""

    def block(values: Any, axis: int) -> Any:
        return values if isinstance(values, np.ndarray) else take(values, axis)

    by_row = {name: block(values, 1) for name, values in inputs.fields.items()}
    values, unknown = block(inputs.values, 0), block(inputs.unknown, 0)
    answers = fitted.predictive(replace(inputs, values=values, unknown=unknown, fields=by_row))
    if fitted.targets.classes is not None:
        return [answers.probabilities]
    results = {}
    if "lower" in names or "upper" in names:
        ends = fitted.interval(answers, level)
        results = {"lower": ends[..., 0], "upper": ends[..., 1]}
    if "sd" in names:
        results["sd"] = answers.std
    results["mean"] = answers.mean
    return [results[name].reshape(len(inputs), -1) for name in names]
