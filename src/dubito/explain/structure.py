"""Tables of the posterior's sparsity and width."""

from typing import Any

import numpy as np
import pandas as pd

from dubito.model.priors.base import Sparse
from dubito.prediction.fitted import Fitted


def inclusion_probabilities(fitted: Fitted) -> pd.Series | None:
    """Return each weight's posterior inclusion probability, or None unless the prior is sparse.

    The index is layer, unit and source. Sources in the first layer have the input columns' names.
    """
    model, draws = fitted.posterior.members[0]
    if not isinstance(model.prior, Sparse):
        return None
    flat = draws.reshape(-1, model.draw_size)[:, : model.network.size]
    shares = model.network.unflatten(model.prior.inclusion(flat).mean(axis=0))
    index, values = [], []
    for layer, (matrix, bias) in enumerate(zip(shares.matrices, shares.biases, strict=True), 1):
        units = [f"unit {number + 1}" for number in range(matrix.shape[1])]
        sources = [*(_input_names(fitted) if layer == 1 else units), "bias"]
        index += [(layer, unit + 1, source) for unit in range(len(bias)) for source in sources]
        values.append(np.column_stack([matrix, bias]).ravel())
    names = pd.MultiIndex.from_tuples(index, names=["layer", "unit", "source"])
    return pd.Series(np.concatenate(values), names, name="inclusion_probability")


def _input_names(fitted: Fitted) -> list[str]:
    """Name the network's inputs. Input warps occur only in the default, which is not sparse."""
    model, names = fitted.posterior.model, fitted.schema.feature_names
    fed = [
        names[getattr(term, "feature", 0)] + f" (feature {k + 1})" * (term.feeds > 1)
        for term in model.others
        for k in range(term.feeds)
    ]
    numbers = names if model.numbers is None else [names[k] for k in model.numbers.features]
    return [*fed, *numbers, "none"][: model.network.inputs]


def width_posteriors(fitted: Fitted) -> tuple[Any, Any, Any]:
    """Return the width's posterior overall, by layer and by resolution. Each may be None."""
    if (widths := fitted.widths) is None:
        return None, None, None
    by_layer = pd.DataFrame(widths.shares.mean(axis=0).T, pd.Index(widths.values, name="width"))
    by_layer.columns = pd.RangeIndex(1, by_layer.shape[1] + 1, name="layer")
    overall, by_resolution = by_layer.mean(axis=1).rename("probability"), None
    if widths.resolutions.size:
        by_resolution = overall.set_axis(pd.Index(widths.resolutions, name="resolution"))
    return overall, by_layer if by_layer.shape[1] > 1 else None, by_resolution


def width_errors(fitted: Fitted) -> pd.Series | None:
    """Return the Monte Carlo standard error of each width's probability."""
    if (widths := fitted.widths) is None:
        return None
    return pd.Series(widths.errors, pd.Index(widths.values, name="width"), name="standard_error")
