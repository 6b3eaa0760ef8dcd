"""A table whose header is known and whose cells are still as the file has them."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from dubito.io.cells.text import tidy
from dubito.io.frames import distinct


class RawTable(NamedTuple):
    cells: pd.DataFrame  # an index called "line" holds each row's line in the file
    details: dict[str, str]  # how the file was read, for `dubito inspect`
    sep: str | None = None  # for delimited text
    units: Mapping[str, str] = {}  # from a row under the header
    stored: pd.DataFrame | None = None  # a workbook's own values, of which `cells` is the text


def column_names(header: list[str]) -> list[str]:
    return distinct(tidy(name) or f"column_{index + 1}" for index, name in enumerate(header))
