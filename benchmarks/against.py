"""The commands beside those of another checkout, such as the last release, on one core (Linux).

The two take turns, so that a change in the machine's speed hits both alike.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import Shell
from benchmarks.common import load_splits

LINES = {
    "fit": "fit table.csv --target y",
    "predict": "predict table.dubito new.csv -o out.csv",
    "evaluate": "evaluate table.dubito table.csv",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv and NAME.splits.json")
    parser.add_argument("other", type=Path, help="the root of the other checkout")
    parser.add_argument("--table", default="concrete")
    parser.add_argument("--rows", type=int, help="take only the first so many")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])

    x, y, _, _ = load_splits(options.data, options.table)[0]
    table, shells = pd.DataFrame(x).add_prefix("x").assign(y=y)[: options.rows], (Shell(), Shell())
    for shell, root in zip(shells, (Path(__file__).parent.parent, options.other), strict=True):
        shell.environment["PYTHONPATH"] = str(root.resolve() / "src")
        table.to_csv(shell.folder / "table.csv", index=False)
        table.sample(100, replace=True, random_state=0).to_csv(shell.folder / "new.csv")
    for name, line in LINES.items():
        runs = [
            [shell.python(f"-m dubito {line}") for shell in shells]
            for _ in range(1 + options.repeats)
        ]
        for title, (own, other) in (("first", runs[0]), ("later", np.median(runs[1:], axis=0))):
            print(f"{name}, {title}: {own:.2f} s against {other:.2f} s, {own / other:.2f} times")


if __name__ == "__main__":
    main()
