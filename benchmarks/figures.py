"""Draw the gallery's figures anew, by running each page of the manual up to its plot."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

DOCS = Path(__file__).parent.parent.resolve() / "docs"
# For each file, the page and the function of `dubito.plots` that draws it there.
FIGURES = {
    "places.png": ("places.md", "map"),
    "dependence.png": ("tutorial.md", "partial_dependence"),
    "waterfall.png": ("decisions.md", "waterfall"),
    "thresholds.png": ("decisions.md", "thresholds"),
    "survival.png": ("observations.md", "survival"),
    "forecast.png": ("time.md", "forecast"),
}


def axes_of(page: str, function: str) -> Any:
    code = "".join(re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S))
    call = re.search(rf"^((?:dubito\.)?plots\.{function}\(.*?\))(\.figure.*)?$", code, re.M)
    exec(code[: call.start()], names := {})
    return np.ravel(eval(call[1], names))[0]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # The pages write files.
        for name, source in FIGURES.items():
            axes_of(*source).figure.savefig(DOCS / name, dpi=90, metadata={"Software": None})


if __name__ == "__main__":
    main()
