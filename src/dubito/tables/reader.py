"""Read a table from a file."""

import pandas as pd

from dubito.common.files import PathLike


def read_table(path: PathLike) -> pd.DataFrame:
    return pd.read_csv(path, sep=None, engine="python")
