"""All that a fit leaves behind. It holds no training rows, since people share models."""

from dataclasses import dataclass

import numpy as np

from dubito.common.arrays import Floats
from dubito.diagnostics.verdict import Diagnostics
from dubito.model.posterior import Posterior
from dubito.tables.footprint import Footprint
from dubito.tables.schema import Schema


@dataclass(frozen=True)
class Targets:
    names: tuple[str, ...]
    flat: bool  # whether y was one-dimensional
    classes: np.ndarray | None = None


@dataclass(frozen=True)
class Fitted:
    schema: Schema
    targets: Targets
    posterior: Posterior
    diagnostics: Diagnostics
    rows: int
    weight: float  # the rows' total
    fingerprint: str  # a hash of the training table, and of each update's after a space
    footprint: Footprint
    relevance: Floats  # (draws, columns in use)
    trace: Floats  # (chains, draws): the log likelihood per row
    conformal_scores: Floats | None = None  # (rows, targets), once calibrated
