"""Time to read a clean CSV, beside pandas.read_csv, at 100,000 and 1,000,000 rows."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from dubito import read_table


def main() -> None:
    rng, records = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        for rows in (100_000, 1_000_000):
            numbers = pd.DataFrame(rng.normal(size=(rows, 8)).round(5)).add_prefix("x")
            mixed = numbers.assign(
                count=rng.integers(1000, size=rows),
                region=rng.choice(["north", "south", "east"], rows),
                day=np.datetime64("2020-01-01") + rng.integers(1500, size=rows),
            )
            for name, frame in {"numbers": numbers, "mixed": mixed}.items():
                frame.to_csv(path := Path(folder) / "table.csv", index=False)
                own, peer = (
                    min(timeit.repeat(partial(read, path), number=1, repeat=3))
                    for read in (read_table, pd.read_csv)
                )
                records.append((name, rows, own, peer, own / peer))
    table = pd.DataFrame(records, columns=["table", "rows", "dubito s", "pandas s", "ratio"])
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
