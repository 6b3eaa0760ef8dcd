"""Likelihoods for class labels."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import log_softmax

from dubito.common.arrays import Floats
from dubito.likelihoods.base import ForClasses, Outputs, Units


@dataclass(frozen=True)
class Bernoulli(ForClasses):
    """Two classes; the output is the log odds of the second (Kong and Kim, Theorem 3)."""

    def outputs(self, classes: int) -> int:
        if classes != 2:
            raise ValueError(
                f"The 'bernoulli' likelihood needs two classes, and the target has {classes}. "
                "Use 'categorical'."
            )
        return 1

    def log_prob(self, outputs: Outputs, y: Array, units: Units) -> Array:
        return jnp.asarray(jax.nn.log_sigmoid((2 * y - 1) * outputs.values))

    def log_probabilities(self, logits: Floats) -> Floats:
        return np.asarray(-np.logaddexp(0, np.concatenate([logits, -logits], axis=-2)))


@dataclass(frozen=True)
class Categorical(ForClasses):
    """Any number of classes, with one logit each and a softmax."""

    def outputs(self, classes: int) -> int:
        return classes

    def log_prob(self, outputs: Outputs, y: Array, units: Units) -> Array:
        observed = jnp.arange(outputs.values.shape[0])[:, None] == y
        log_probabilities = jax.nn.log_softmax(outputs.values, axis=0)
        return jnp.sum(jnp.where(observed, log_probabilities, 0), axis=0, keepdims=True)

    def log_probabilities(self, logits: Floats) -> Floats:
        return np.asarray(log_softmax(logits, axis=-2))
