"""Which inputs matter."""

import numpy as np
import pandas as pd

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.core.fitted.fitted import Fitted


def bands(draws: Floats, level: float) -> dict[str, Floats]:
    checks.fraction("level", level)
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return {"mean": draws.mean(axis=0), "lower": lower, "upper": upper}


def relevance(fitted: Fitted, level: float) -> pd.DataFrame:
    used = pd.DataFrame(bands(fitted.relevance, level), [c.name for c in fitted.schema.used])
    names = pd.Index([column.name for column in fitted.schema.columns], name="column")
    return used.reindex(names, fill_value=0.0)
