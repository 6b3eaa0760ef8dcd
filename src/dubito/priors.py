"""Priors on the weights, and on scales and noise.

A prior means what it says, on every weight and bias of the network, with no hidden rescaling.
The network sees standardised data unless the estimator has `standardize=False`.
"""

from dubito.core.priors.independent import Cauchy as Cauchy
from dubito.core.priors.independent import Gaussian as Gaussian
from dubito.core.priors.independent import Independent as Independent
from dubito.core.priors.independent import Laplace as Laplace
from dubito.core.priors.independent import StudentT as StudentT
from dubito.core.priors.independent import Uniform as Uniform
from dubito.core.priors.multivariate import MultivariateGaussian as MultivariateGaussian
from dubito.core.priors.scaled import Hierarchical as Hierarchical
from dubito.core.priors.scaled import Horseshoe as Horseshoe
from dubito.core.priors.scaled import Radial as Radial
from dubito.core.priors.scales import HalfNormal as HalfNormal
from dubito.core.priors.scales import InverseGamma as InverseGamma
from dubito.core.priors.scales import LogNormal as LogNormal
from dubito.core.priors.scales import UniformVariance as UniformVariance
from dubito.core.priors.sparse import GaussianMixture as GaussianMixture
from dubito.core.priors.sparse import SpikeAndSlab as SpikeAndSlab

__all__ = [name for name in dir() if name[0].isupper()]
