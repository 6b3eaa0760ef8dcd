"""How often each weight of a sparse prior is switched on."""

import numpy as np
import pandas as pd

from dubito.model.fitted import Fitted
from dubito.priors.base import Sparse


def inclusion_probabilities(fitted: Fitted) -> pd.Series | None:
    """Indexed by layer, unit and source. First-layer sources are named after the input columns."""
    model, draws = fitted.posterior.members[0]
    if not isinstance(model.prior, Sparse):
        return None
    flat = draws.reshape(-1, model.draw_size)[:, : model.network.size]
    shares = model.network.unflatten(model.prior.inclusion(flat).mean(axis=0))
    index, values = [], []
    for layer, (matrix, bias) in enumerate(zip(shares.matrices, shares.biases, strict=True), 1):
        units = [f"unit {number + 1}" for number in range(matrix.shape[1])]
        sources = [*(fitted.schema.feature_names if layer == 1 else units), "bias"]
        index += [(layer, unit + 1, source) for unit in range(len(bias)) for source in sources]
        values.append(np.column_stack([matrix, bias]).ravel())
    names = pd.MultiIndex.from_tuples(index, names=["layer", "unit", "source"])
    return pd.Series(np.concatenate(values), names, name="inclusion_probability")
