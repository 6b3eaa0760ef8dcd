"""Class labels in JSON, with their type."""

import datetime
from typing import Any

import numpy as np


def to_json(classes: np.ndarray) -> dict[str, Any]:
    if classes.dtype.kind in "mM":
        values = classes.astype(np.int64).tolist()
    elif classes.dtype.kind == "S":
        values = [value.decode("latin-1") for value in classes.tolist()]
    else:
        values = [_label_to_json(value) for value in classes.tolist()]
    return {"dtype": classes.dtype.str, "values": values}


def from_json(record: dict[str, Any]) -> np.ndarray:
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
