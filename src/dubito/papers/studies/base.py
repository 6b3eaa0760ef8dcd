"""What a study provides, and the loop that runs one and can resume it."""

import io
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from dubito.common import checks, notes
from dubito.common.files import replacing

Cell: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Study(ABC):
    """A simulation study. A cell is one combination of its settings, and gives one result."""

    folder: Path
    quick: bool = False
    jobs: int = -1

    @abstractmethod
    def cells(self) -> Iterator[Cell]:
        """Yield the settings of each measurement. They are the leading columns of the results."""

    @abstractmethod
    def measure(self, cell: Cell) -> dict[str, Any]:
        """Run one cell, and return its scores by name."""

    @abstractmethod
    def summary(self, results: pd.DataFrame) -> pd.DataFrame:
        """Return the table that summarises the results."""

    @abstractmethod
    def figures(self, results: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
        """Yield each figure with its file name."""

    @property
    def effort(self) -> str:
        return "quick" if self.quick else "standard"


def generator(*parts: object) -> np.random.Generator:
    """Return a generator seeded by the data's settings, so that all models get the same rows."""
    return np.random.default_rng(zlib.crc32(repr(parts).encode()))


def run(study: Study, only: Mapping[str, str], say: Callable[[str], None]) -> pd.DataFrame:
    """Measure the cells that results.csv lacks, saving after each. Return the summary."""
    every = list(study.cells())
    for name, value in only.items():
        checks.one_of("setting", name, every[0])
        checks.one_of(name, value, dict.fromkeys(str(cell[name]) for cell in every))
    cells = [cell for cell in every if all(str(cell[k]) == v for k, v in only.items())]
    if not cells:
        raise ValueError("No cell has all those settings. Leave one --only out.")
    study.folder.mkdir(parents=True, exist_ok=True)
    path, names = study.folder / "results.csv", list(cells[0])
    done = _read(path, names)
    missing = [cell for cell in cells if _key(cell, names) not in done]
    if len(missing) < len(cells):
        say(f"Resuming: {len(cells) - len(missing)} of {len(cells)} cells are already done.")
    for number, cell in enumerate(missing, len(cells) - len(missing) + 1):
        say(f"[{number}/{len(cells)}] " + ", ".join(f"{k} {v}" for k, v in cell.items()))
        with notes.silenced():  # The results record each fit's diagnostics.
            done[_key(cell, names)] = cell | study.measure(cell)
        _write(path, pd.DataFrame(done.values()).to_csv(index=False).encode())

    results = pd.DataFrame([done[_key(cell, names)] | cell for cell in cells])
    summary = study.summary(results)
    _write(study.folder / "summary.csv", summary.to_csv(index=False).encode())
    for name, figure in study.figures(results):
        content = io.BytesIO()
        figure.savefig(content, format="png", dpi=100, metadata={"Software": None})
        _write(study.folder / f"{name}.png", content.getvalue())
    return summary


def panels(rows: int, columns: int, height: float = 2.9) -> tuple[Figure, Any]:
    figure = Figure((3.5 * columns, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def fitted_slope(x: pd.Series, y: pd.Series) -> tuple[float, float]:
    """Return the log-log slope and its 95% interval's half-width, or NaN for too few points."""
    if x.nunique() < 2:
        return np.nan, np.nan
    line = stats.linregress(np.log(x.to_numpy(float)), np.log(y.to_numpy(float)))
    return line.slope, line.stderr * stats.t.ppf(0.975, len(x) - 2) if len(x) > 2 else np.nan


def _key(cell: Cell, names: list[str]) -> tuple[str, ...]:
    return tuple(str(cell[name]) for name in names)


def _read(path: Path, names: list[str]) -> dict[tuple[str, ...], Cell]:
    if not path.exists():
        return {}
    try:
        table = pd.read_csv(path, dtype=dict.fromkeys(names, str), float_precision="round_trip")
    except ValueError:
        table = pd.DataFrame()
    if list(table.columns[: len(names)]) != names:
        raise ValueError(f"{path} holds something other than this study. Choose another --out.")
    return {_key(row, names): row for row in table.to_dict("records")}


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
