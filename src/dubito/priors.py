"""Priors on the weights, and on scales and noise.

A prior means what it says, on every weight and bias of the network, with no hidden rescaling.
The network sees standardised data unless the estimator has `standardize=False`.
"""

from dubito.model.priors.independent import Cauchy as Cauchy
from dubito.model.priors.independent import Gaussian as Gaussian
from dubito.model.priors.independent import Independent as Independent
from dubito.model.priors.independent import Laplace as Laplace
from dubito.model.priors.independent import StudentT as StudentT
from dubito.model.priors.independent import Uniform as Uniform
from dubito.model.priors.multivariate import MultivariateGaussian as MultivariateGaussian
from dubito.model.priors.scaled import Hierarchical as Hierarchical
from dubito.model.priors.scaled import Horseshoe as Horseshoe
from dubito.model.priors.scaled import Radial as Radial
from dubito.model.priors.scales import HalfNormal as HalfNormal
from dubito.model.priors.scales import InverseGamma as InverseGamma
from dubito.model.priors.scales import LogNormal as LogNormal
from dubito.model.priors.scales import UniformVariance as UniformVariance
from dubito.model.priors.sparse import GaussianMixture as GaussianMixture
from dubito.model.priors.sparse import SpikeAndSlab as SpikeAndSlab

__all__ = [name for name in dir() if name[0].isupper()]
