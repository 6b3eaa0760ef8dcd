"""Likelihoods for class labels. The one target holds class numbers."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from dubito.common.array_api import special, xp
from dubito.common.arrays import Cells, PerRow
from dubito.common.special import log_softmax
from dubito.common.specs import saved
from dubito.model.distributions.base import Distribution
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.priors.scales import LogNormal
from dubito.model.units import Units


@dataclass(frozen=True)
class ForClasses(Likelihood):
    """A likelihood for classification."""

    def check(self, names: tuple[str, ...], values: PerRow) -> None:
        if np.any(values < 0):
            raise ValueError(
                "The table has classes that the model has never seen, and an update cannot add a "
                "class. Remove those rows, or fit anew on all rows."
            )


@dataclass(frozen=True)
class Bernoulli(ForClasses):
    """Two classes; the output is the log odds of the second (Kong and Kim, Theorem 3)."""

    def outputs(self, outcomes: int) -> int:
        if outcomes != 2:
            raise ValueError(
                f"The 'bernoulli' likelihood needs two classes, and the target has {outcomes}. "
                "Use 'categorical'."
            )
        return 1

    def distribution(self, outputs: Outputs, units: Units) -> Distribution:
        shift = units.tilt[1:] - units.tilt[:1] if np.ndim(units.tilt) else 0.0
        return _TwoClasses(outputs.values / units.spread + shift)


@dataclass(frozen=True)
class Categorical(ForClasses):
    """Any number of classes, with one logit each and a softmax."""

    def distribution(self, outputs: Outputs, units: Units) -> Distribution:
        return _Classes(outputs.values / units.spread + units.tilt)


@dataclass(frozen=True)
class Ordinal(ForClasses):
    """Ordered classes: P(Y ≤ k) = logistic(c_k - f(x)), with learned cuts c (McCullagh, 1980).

    Each class's log probability also gets a side output times a learned gain, so the model can
    relax towards `Categorical`. The fit sets `order`, the classes' positions from the lowest up.
    """

    side_outputs = 1

    order: tuple[int, ...] = ()
    span: LogNormal = saved(LogNormal(7.0, 0.8))
    gap: LogNormal = saved(LogNormal(1.0, 0.6))
    relaxing: LogNormal = saved(LogNormal(0.08, 1.3))

    @property
    def parameter_count(self) -> int:
        """The gain, a factor of all gaps between cuts, and one for each gap."""
        return len(self.order)

    def text(self) -> str:
        return self.label()

    def outputs(self, outcomes: int) -> int:
        return 1

    def distribution(self, outputs: Outputs, units: Units) -> Distribution:
        shared = self.span.value(outputs.parameter(1)) / len(self.order)
        logs = self._logs(outputs, [shared * gap for gap in self._gaps(outputs)])
        relaxed = logs + self.relaxing.value(outputs.parameter(0)) * outputs.side
        return _Classes(relaxed / units.spread + units.tilt)

    def warm_distribution(self, outputs: Outputs, units: Units) -> Distribution:
        # The span is held, or the cuts and a function that overfits would drive each other apart.
        gaps = self._gaps(outputs)
        span = self.span.median * len(gaps) / len(self.order)
        return _Classes(self._logs(outputs, [span * gap / sum(gaps) for gap in gaps]))

    def _gaps(self, outputs: Outputs) -> list[Cells]:
        return [self.gap.value(outputs.parameter(k)) for k in range(2, len(self.order))]

    def _logs(self, outputs: Outputs, gaps: list[Cells]) -> Cells:
        count = len(self.order)
        cuts = list(accumulate(gaps, initial=-sum(gaps) / 2 - outputs.values))
        logs = [0.0, *(xp.log(-xp.expm1(-gap)) for gap in gaps), 0.0]
        for level, cut in enumerate(cuts):
            below = -xp.logaddexp(0, -cut)
            logs[level], logs[level + 1] = logs[level] + below, logs[level + 1] + below - cut
        return xp.concatenate([logs[self.order.index(k)] for k in range(count)], axis=-2)


@dataclass(frozen=True)
class _Classes(Distribution):
    logits: Cells

    def log_density(self, y: PerRow) -> Cells:
        logs = log_softmax(self.logits, -2)
        observed = xp.arange(logs.shape[-2])[:, None] == y
        return xp.sum(xp.where(observed, logs, 0), axis=-2, keepdims=True)

    def mean(self) -> Cells:
        return np.exp(log_softmax(self.logits, -2))

    def variance(self) -> Cells:
        chances = self.mean()
        return chances * (1 - chances)

    def sample(self, rng: np.random.Generator) -> Cells:
        steps = np.cumsum(self.mean(), axis=-2)[..., :-1, :]
        return 1.0 * np.sum(rng.random(steps[..., :1, :].shape) > steps, axis=-2, keepdims=True)

    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        return self.logits[..., :0, :], self.logits[..., :0, :]


@dataclass(frozen=True)
class _TwoClasses(_Classes):
    def log_density(self, y: PerRow) -> Cells:
        return -xp.logaddexp(0, (1 - 2 * y) * self.logits)

    def mean(self) -> Cells:
        return special.expit(np.concatenate([-self.logits, self.logits], axis=-2))
