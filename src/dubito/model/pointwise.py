"""Each draw's view of each observed row."""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats
from dubito.likelihoods.base import ForClasses, ForNumbers, Outputs
from dubito.likelihoods.families import Family
from dubito.model.posterior import Posterior


class Pointwise(NamedTuple):
    """Arrays are (draws, targets, rows); for classes, `function` is (draws, classes, rows)."""

    function: Floats  # the mean, or the class probabilities
    log_likelihood: Floats  # 0 where the target is missing
    family: Family | None


def function_of(posterior: Posterior, outputs: Outputs) -> Floats:
    """The mean of each target, or the probability of each class: (draws, outcomes, rows)."""
    likelihood = posterior.likelihood
    if isinstance(likelihood, ForClasses):
        return np.exp(likelihood.log_probabilities(outputs.values))
    assert isinstance(likelihood, ForNumbers)
    return likelihood.observations(outputs, posterior.units).mean()


def pointwise(posterior: Posterior, outputs: Outputs, y: Floats) -> Pointwise:
    """`y` is (targets, rows), in the targets' units or as class numbers."""
    likelihood, known = posterior.likelihood, ~np.isnan(y)
    if isinstance(likelihood, ForClasses):
        logs = likelihood.log_probabilities(outputs.values)
        of_class = np.take_along_axis(logs, np.where(known, y, 0).astype(int)[None], axis=1)
        return Pointwise(np.exp(logs), np.where(known, of_class, 0), None)
    assert isinstance(likelihood, ForNumbers)
    family = likelihood.observations(outputs, posterior.units)
    return Pointwise(
        family.mean(), np.where(known, family.log_density(np.where(known, y, 1)), 0), family
    )
