"""What a fit of sampled width found."""

from typing import NamedTuple

from dubito.common.arrays import Floats, Ints


class Widths(NamedTuple):
    """A height is the width of all layers, or of one."""

    values: Ints  # (rungs,)
    resolutions: Ints  # (rungs,): Lee and Lee's N, or empty
    prior: Floats  # (rungs,)
    shares: Floats  # (chains, heights, rungs), of all transitions after the tuning
    trace: Ints  # (chains, draws, heights)
