"""The posterior of a sampled width, as pandas objects."""

import pandas as pd

from dubito.model.widths import Widths

ATTRIBUTES = ("width_posterior_", "layer_width_posterior_", "resolution_posterior_")


def width_attributes(widths: Widths | None) -> dict[str, pd.Series | pd.DataFrame | None]:
    """Each is None where it does not apply."""
    if widths is None:
        return dict.fromkeys(ATTRIBUTES)
    by_layer = pd.DataFrame(widths.shares.mean(axis=0).T, pd.Index(widths.values, name="width"))
    by_layer.columns = pd.RangeIndex(1, by_layer.shape[1] + 1, name="layer")
    overall, by_resolution = by_layer.mean(axis=1).rename("probability"), None
    if widths.resolutions.size:
        by_resolution = overall.set_axis(pd.Index(widths.resolutions, name="resolution"))
    found = overall, by_layer if by_layer.shape[1] > 1 else None, by_resolution
    return dict(zip(ATTRIBUTES, found, strict=True))
