"""Write a table."""

import sys
from pathlib import Path

import pandas as pd

from dubito.common.files import replacing


def write_table(frame: pd.DataFrame, path: Path | None) -> None:
    if path is None:
        frame.to_csv(sys.stdout, index=False)
        return
    with replacing(path) as file:
        frame.to_csv(file, index=False)
