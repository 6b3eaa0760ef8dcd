"""How an observation scatters around the network's output.

A line here gives a likelihood its name in Python, in text and in model files.
"""

from dubito.core.likelihoods.beta import Beta as Beta
from dubito.core.likelihoods.classes import Bernoulli as Bernoulli
from dubito.core.likelihoods.classes import Categorical as Categorical
from dubito.core.likelihoods.classes import Ordinal as Ordinal
from dubito.core.likelihoods.counts import BetaBinomial as BetaBinomial
from dubito.core.likelihoods.counts import Binomial as Binomial
from dubito.core.likelihoods.counts import NegativeBinomial as NegativeBinomial
from dubito.core.likelihoods.counts import Poisson as Poisson
from dubito.core.likelihoods.flexible import Flexible as Flexible
from dubito.core.likelihoods.flexible import FlexibleGamma as FlexibleGamma
from dubito.core.likelihoods.flexible import NormalMixture as NormalMixture
from dubito.core.likelihoods.gaussian import Gaussian as Gaussian
from dubito.core.likelihoods.gaussian import Heteroscedastic as Heteroscedastic
from dubito.core.likelihoods.gaussian import StudentT as StudentT
from dubito.core.likelihoods.positive import Gamma as Gamma
from dubito.core.likelihoods.positive import GeneralizedGamma as GeneralizedGamma
from dubito.core.likelihoods.positive import LogNormal as LogNormal
from dubito.core.likelihoods.wrappers import Clipped as Clipped
from dubito.core.likelihoods.wrappers import Inflated as Inflated
from dubito.core.likelihoods.wrappers import Rounded as Rounded

__all__ = [name for name in dir() if name[0].isupper()]
