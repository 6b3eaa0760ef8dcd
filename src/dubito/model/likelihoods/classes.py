"""Likelihoods for classification. The single target holds each row's class index."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from dubito.common.array_api import special, xp
from dubito.common.arrays import Cells, PerRow
from dubito.common.special import log_softmax
from dubito.common.specs import saved
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.likelihoods.distribution import Distribution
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
    """Two classes, with f(x) as the log odds of the second (Kong and Kim, Theorem 3).

    Examples
    --------
    >>> from dubito import BNNClassifier, likelihoods
    >>> model = BNNClassifier(likelihood=likelihoods.Bernoulli())
    """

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
    """Any number of unordered classes, with one logit for each and a softmax link.

    Examples
    --------
    >>> from dubito import BNNClassifier, likelihoods
    >>> model = BNNClassifier(likelihood=likelihoods.Categorical())
    """

    def distribution(self, outputs: Outputs, units: Units) -> Distribution:
        return _Classes(outputs.values / units.spread + units.tilt)


@dataclass(frozen=True)
class Ordinal(ForClasses):
    """Ordered classes, by the proportional odds model (McCullagh, 1980).

    P(Y ≤ k) = logistic(c_k - f(x)), with learned cut points c. A side output times a learned gain
    is added to each class's log probability, so that the model can relax towards `Categorical`.

    Parameters
    ----------
    order : tuple of int, default=()
        The indices of the classes, from the lowest up. The fit sets it.

    Examples
    --------
    >>> from dubito import BNNClassifier, likelihoods
    >>> model = BNNClassifier(likelihood=likelihoods.Ordinal())
    """

    side_outputs = 1

    order: tuple[int, ...] = ()
    # The priors of the cut points' range, of their relative spacings, and of the gain.
    span: LogNormal = saved(LogNormal(7.0, 0.8))
    gap: LogNormal = saved(LogNormal(1.0, 0.6))
    relaxing: LogNormal = saved(LogNormal(0.08, 1.3))

    @property
    def parameter_count(self) -> int:
        """There are the gain, a common factor of the cut points' spacings, and each spacing."""
        return len(self.order)

    def text(self) -> str:
        return self.label()

    def outputs(self, outcomes: int) -> int:
        return 1

    def distribution(self, outputs: Outputs, units: Units) -> Distribution:
        shared = self.span.value(outputs.parameter(1)) / len(self.order)
        logs = self._log_probabilities(
            outputs, [shared * spacing for spacing in self._spacings(outputs)]
        )
        relaxed = logs + self.relaxing.value(outputs.parameter(0)) * outputs.side
        return _Classes(relaxed / units.spread + units.tilt)

    def warm_distribution(self, outputs: Outputs, units: Units) -> Distribution:
        # The range is fixed, or the cut points and an overfitted f would diverge together.
        spacings = self._spacings(outputs)
        span = self.span.median * len(spacings) / len(self.order)
        return _Classes(
            self._log_probabilities(
                outputs, [span * spacing / sum(spacings) for spacing in spacings]
            )
        )

    def _spacings(self, outputs: Outputs) -> list[Cells]:
        return [self.gap.value(outputs.parameter(k)) for k in range(2, len(self.order))]

    def _log_probabilities(self, outputs: Outputs, spacings: list[Cells]) -> Cells:
        count = len(self.order)
        cuts = list(accumulate(spacings, initial=-sum(spacings) / 2 - outputs.values))
        logs = [0.0, *(xp.log(-xp.expm1(-spacing)) for spacing in spacings), 0.0]
        for level, cut in enumerate(cuts):
            below = -xp.logaddexp(0, -cut)
            logs[level], logs[level + 1] = logs[level] + below, logs[level + 1] + below - cut
        return xp.concatenate([logs[self.order.index(k)] for k in range(count)], axis=-2)


@dataclass(frozen=True)
class _Classes(Distribution):
    """The categorical distribution with these logits."""

    logits: Cells

    def log_density(self, y: PerRow) -> Cells:
        logs = log_softmax(self.logits, -2)
        observed = xp.arange(logs.shape[-2])[:, None] == y
        return xp.sum(xp.where(observed, logs, 0), axis=-2, keepdims=True)

    def mean(self) -> Cells:
        return np.exp(log_softmax(self.logits, -2))

    def variance(self) -> Cells:
        probabilities = self.mean()
        return probabilities * (1 - probabilities)

    def sample(self, rng: np.random.Generator) -> Cells:
        steps = np.cumsum(self.mean(), axis=-2)[..., :-1, :]
        return 1.0 * np.sum(rng.random(steps[..., :1, :].shape) > steps, axis=-2, keepdims=True)

    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        return self.logits[..., :0, :], self.logits[..., :0, :]


@dataclass(frozen=True)
class _TwoClasses(_Classes):
    """The Bernoulli distribution, whose one logit is that of the second class."""

    def log_density(self, y: PerRow) -> Cells:
        return -xp.logaddexp(0, (1 - 2 * y) * self.logits)

    def mean(self) -> Cells:
        return special.expit(np.concatenate([-self.logits, self.logits], axis=-2))
