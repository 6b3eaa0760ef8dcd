"""The posterior predictive distribution of a class on given rows."""

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from dubito.common.arrays import Floats
from dubito.common.caching import cached
from dubito.core.fitted.posterior import OnRows


class ClassPredictive(OnRows):
    """Class probabilities, in the order of the classifier's `classes_`, and the doubt in them."""

    @property
    def probabilities(self) -> Floats:
        """(rows, classes): the mean over the draws."""
        return self._summary[:, :-1].copy()

    @property
    def entropy(self) -> Floats:
        """All of the uncertainty about each row's class, in nats."""
        return entr(self.probabilities).sum(axis=-1)

    @property
    def model_entropy(self) -> Floats:
        """The part of `entropy` that more data would remove: the draws' mutual information."""
        return np.maximum(self.entropy - self._summary[:, -1], 0)

    def probability_draws(self) -> Floats:
        """(draws, rows, classes). Entry k is one network on all rows."""
        return self._map(lambda draws: draws, joint=True)

    @cached
    def _summary(self) -> Floats:
        """The mean probabilities, and in the last column the draws' mean entropy."""
        return self._map(lambda p: np.vstack([p.mean(axis=0), entr(p).sum(axis=1).mean(axis=0)]))

    def _map(self, function: Callable[[Floats], Floats], joint: bool = False) -> Floats:
        joined = self._map_rows(lambda each, _: function(each.mean()), joint)
        return joined.swapaxes(-1, -2)
