"""How an observation scatters around the network's output."""

from dubito.likelihoods.classes import Bernoulli, Categorical
from dubito.likelihoods.counts import NegativeBinomial, Poisson
from dubito.likelihoods.gaussian import Gaussian
from dubito.likelihoods.heteroscedastic import Heteroscedastic
from dubito.likelihoods.log_normal import LogNormal
from dubito.likelihoods.normal_mixture import NormalMixture
from dubito.likelihoods.student_t import StudentT

__all__ = [
    "Bernoulli",
    "Categorical",
    "Gaussian",
    "Heteroscedastic",
    "LogNormal",
    "NegativeBinomial",
    "NormalMixture",
    "Poisson",
    "StudentT",
]
