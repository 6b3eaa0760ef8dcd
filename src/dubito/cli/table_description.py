"""Describe a table as plain data, for `dubito inspect`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import notes
from dubito.data.schema import Schema


def describe_table(frame: pd.DataFrame, kinds: Mapping[str, str]) -> dict[str, Any]:
    """Return the number of rows, and each column's kind and summary.

    Infinities, which the reader has already reported, count as missing here.
    """
    frame = frame.copy()
    for name in frame.select_dtypes("floating"):
        frame[name] = frame[name].where(np.isfinite(frame[name]))
    with notes.silenced():
        schema = Schema.fit(frame, True, kinds)[0]
    return {"rows": len(frame), "columns": [column.describe() for column in schema.columns]}
