"""Run `dubito` as a user does: a process of its own, with a compile cache of its own."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd


class Shell:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.environment = os.environ | {"XDG_CACHE_HOME": str(self.folder)}
        self.environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has bytecode

    def python(self, line: str) -> float:
        """Return the seconds that it took."""
        command, began = [sys.executable, *line.split()], time.perf_counter()
        subprocess.run(
            command, cwd=self.folder, env=self.environment, check=True, capture_output=True
        )
        return time.perf_counter() - began

    def fit(self, x: np.ndarray, y: np.ndarray, effort: str) -> float:
        pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(self.folder / "table.csv", index=False)
        return self.python(f"-m dubito fit table.csv --target y --effort {effort}")
