"""The slope of a line on logarithmic axes."""

import numpy as np
import pandas as pd
from scipy import stats


def fitted_slope(x: pd.Series, y: pd.Series) -> tuple[float, float]:
    """By least squares, with the half-width of its 95% interval. NaN where too few points tell."""
    if x.nunique() < 2:
        return np.nan, np.nan
    line = stats.linregress(np.log(x.to_numpy(float)), np.log(y.to_numpy(float)))
    return line.slope, line.stderr * stats.t.ppf(0.975, len(x) - 2) if len(x) > 2 else np.nan
