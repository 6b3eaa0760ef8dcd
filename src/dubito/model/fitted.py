"""All that a fit leaves behind. It holds no training rows, since people share models."""

from dataclasses import dataclass

import numpy as np

from dubito.common.arrays import Floats
from dubito.diagnostics.verdict import Diagnostics
from dubito.model import conformal
from dubito.model.posterior import Posterior
from dubito.model.predictive import Predictive
from dubito.model.widths import Widths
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
    widths: Widths | None = None  # if the width was sampled

    @property
    def tables(self) -> list[str]:
        """The hashes of the tables that the model has learned from, in order."""
        return self.fingerprint.split()

    def interval(self, distribution: Predictive, level: float) -> Floats:
        """Central intervals for new observations; split-conformal ones, once calibrated."""
        if self.conformal_scores is None:
            return distribution.quantile([(1 - level) / 2, (1 + level) / 2])
        discrete = self.posterior.likelihood.discrete
        return conformal.interval(distribution, self.conformal_scores, level, discrete)
