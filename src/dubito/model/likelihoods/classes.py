"""Likelihoods for class labels. The one target holds class numbers."""

from dataclasses import dataclass

import numpy as np

from dubito.model.distributions.base import Distribution
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.shapes import Cells, PerRow
from dubito.model.special import namespace, special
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
        return _TwoClasses(outputs.values)


@dataclass(frozen=True)
class Categorical(ForClasses):
    """Any number of classes, with one logit each and a softmax."""

    def distribution(self, outputs: Outputs, units: Units) -> Distribution:
        return _Classes(outputs.values)


@dataclass(frozen=True)
class _Classes(Distribution):
    logits: Cells

    def log_density(self, y: PerRow) -> Cells:
        xp, logs = namespace(self.logits), special(self.logits).log_softmax(self.logits, axis=-2)
        observed = xp.arange(logs.shape[-2])[:, None] == y
        return xp.sum(xp.where(observed, logs, 0), axis=-2, keepdims=True)

    def mean(self) -> Cells:
        return special(self.logits).softmax(self.logits, axis=-2)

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
        return -namespace(self.logits).logaddexp(0, (1 - 2 * y) * self.logits)

    def mean(self) -> Cells:
        return special(self.logits).expit(np.concatenate([-self.logits, self.logits], axis=-2))
