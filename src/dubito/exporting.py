"""A fitted model as an ONNX graph: its own prediction, recorded on a block of rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from dubito.common import checks
from dubito.common.arrays import Tensor
from dubito.common.files import PathLike, check_writable, replacing
from dubito.common.version import VERSION
from dubito.core.columns.base import Column
from dubito.core.columns.category import Category
from dubito.core.columns.date import Date
from dubito.core.columns.role import Role
from dubito.core.columns.text import Text
from dubito.core.fitted.fitted import Fitted
from dubito.core.table.inputs import LOG_WEIGHT, SEEDS
from dubito.io.cells.interpret import code_values
from dubito.io.cells.labels import NEW_LABEL, NO_LABEL

_BLOCK_ROWS = 4  # a lone row costs so many, and the graph's overhead is shared by so many
_MOST_BYTES = 2**31  # protobuf's
_DAY = 86_400


def export(fitted: Fitted, path: PathLike, level: float) -> None:
    checks.fraction("level", level)
    check_writable(path)
    try:
        from dubito.backends.onnx.rows import Rows
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            'Exporting needs the onnx package. Install it with: pip install "dubito[onnx]"'
        ) from None
    schema, classes = fitted.schema, fitted.targets.classes
    columns = [*schema.used, *schema.parts[1:], *schema.needed, *schema.precisions]
    names = ["mean", "sd", "lower", "upper"] if classes is None else ["label", "probabilities"]
    _check(fitted, columns, names)
    rows = Rows({own.name: _lookup(own.concealed(fitted.counted)) for own in columns}, NEW_LABEL)
    try:
        block = min(_BLOCK_ROWS, fitted.posterior.block_rows)
        found = rows.map(lambda cells: _predict(fitted, columns, cells, level), block)
    except (TypeError, AttributeError) as error:  # a traced array is not all that an array is
        model = fitted.posterior.model
        own = [
            term.label() for term in model.terms if not type(term).__module__.startswith("dubito.")
        ]
        owner = f"term {checks.listing(own)}" if own else f"likelihood {model.likelihood.text()}"
        raise ValueError(
            f"The {owner} cannot be exported ({error}). Write it with the functions that "
            "the manual lists for export, or predict with dubito.load."
        ) from error
    if classes is not None:
        is_plain = classes.dtype.kind in "biuf"
        found.insert(0, rows.argmax(found[0], classes if is_plain else fitted.targets.outcomes))
    facts: dict[str, Any] = (
        {"level": level} if classes is None else {"classes": fitted.targets.outcomes}
    )
    facts |= {"targets": fitted.targets.names}
    model = rows.model(dict(zip(names, found, strict=True)), VERSION, facts)
    with replacing(path) as file:
        file.write(model.SerializeToString())


def _check(fitted: Fitted, columns: list[Column], outputs: list[str]) -> None:
    if not columns:
        raise ValueError("The model uses no input column, so there is no graph to export.")
    if texts := [own.name for own in columns if isinstance(own, Text)]:
        raise ValueError(
            f"ONNX cannot hash the words of the text column {checks.listing(texts)}. Fit again "
            "without it (--drop), or predict with dubito.load, which needs no JAX."
        )
    if taken := [own.name for own in columns if own.name in ("", *outputs)]:
        raise ValueError(
            f"The column {checks.listing(taken)} cannot be exported, since a graph's inputs and "
            f"outputs ({checks.listing(outputs)}) need names of their own. Rename it and fit again."
        )
    if 8 * fitted.posterior.size * fitted.posterior.model.draw_size > _MOST_BYTES:
        raise ValueError("The draws are too large for an ONNX file. Fit with fewer draws.")


def _lookup(column: Column) -> Any:
    """Return how the graph finds a category's codes. ONNX Runtime passes None as "None"."""
    from dubito.backends.onnx.rows import Lookup

    if not isinstance(column, Category):
        return None
    texts = {"None": NO_LABEL} | column.by_spelling()
    texts |= dict.fromkeys(column.parser.missing, NO_LABEL)
    return Lookup(texts, column.by_digest, column.salt)


def _predict(fitted: Fitted, columns: list[Column], cells: list[Any], level: float) -> list[Tensor]:
    from dubito.backends.onnx.rows import refusing

    encoded, rows = [], len(cells[0])
    fields: dict[str, Any] = {SEEDS: np.zeros((len(fitted.schema.groups), rows))}
    given = {column.name: own for column, own in zip(columns, cells, strict=True)}
    if (dating := fitted.schema.dating) and dating.parts:
        parts = [given.pop(name) for name in dating.columns]
        days = dating.days(parts)
        for (unit, name), wrong in zip(dating.parts, dating.wrong(parts), strict=True):
            days = refusing(days, wrong, f"Column {name!r} has an impossible {unit}")
        given[dating.name] = days * _DAY
    for column, own in ((k, given[k.name]) for k in columns if k.name in given):
        if column in fitted.schema.precisions:
            fields[LOG_WEIGHT] = np.log(np.where(own > 0, own, np.nan))[None]
        elif isinstance(column, Role):
            wrong = column.is_wrong(own) | np.isinf(own)
            own = refusing(own, wrong, f"Column {column.name!r} has an impossible {column.role}")
            fields[column.role] = column.field(own)[None]
        elif isinstance(column, Category):
            encoded.append(column.encoded(own))
        else:
            own = refusing(own, np.isinf(own), f"Column {column.name!r} holds infinity")
            for code in code_values(column.parser.missing):
                own = np.where(own == code, np.nan, own)
            encoded.append(column.encoded(own / _DAY if isinstance(column, Date) else own))
    posterior = replace(fitted.posterior, fused=False)
    fitted = replace(fitted, posterior=posterior, follow_up=None)
    found = fitted.predictive(fitted.schema.inputs(encoded, fields, rows))
    if fitted.targets.classes is not None:
        return [found.probabilities]
    ends, sd = fitted.interval(found, level), found.std
    return [own.reshape(rows, -1) for own in (found.mean, sd, ends[..., 0], ends[..., 1])]
