"""How an observation scatters around the network's output."""

from dubito.likelihoods.classes import Bernoulli, Categorical
from dubito.likelihoods.gaussian import Gaussian
from dubito.likelihoods.heteroscedastic import Heteroscedastic

__all__ = ["Bernoulli", "Categorical", "Gaussian", "Heteroscedastic"]
