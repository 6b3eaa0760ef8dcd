"""How an observation scatters around the network's output.

A line here gives a likelihood its name in Python, in text and in model files.
"""

from dubito.core.likelihoods.beta import Beta as Beta
from dubito.core.likelihoods.binomial import BetaBinomial as BetaBinomial
from dubito.core.likelihoods.binomial import Binomial as Binomial
from dubito.core.likelihoods.classes import Bernoulli as Bernoulli
from dubito.core.likelihoods.classes import Categorical as Categorical
from dubito.core.likelihoods.classes import Ordinal as Ordinal
from dubito.core.likelihoods.counts import NegativeBinomial as NegativeBinomial
from dubito.core.likelihoods.counts import Poisson as Poisson
from dubito.core.likelihoods.flexible import Flexible as Flexible
from dubito.core.likelihoods.flexible import FlexibleGamma as FlexibleGamma
from dubito.core.likelihoods.gamma import Gamma as Gamma
from dubito.core.likelihoods.gaussian import Gaussian as Gaussian
from dubito.core.likelihoods.generalized_gamma import GeneralizedGamma as GeneralizedGamma
from dubito.core.likelihoods.heteroscedastic import Heteroscedastic as Heteroscedastic
from dubito.core.likelihoods.log_normal import LogNormal as LogNormal
from dubito.core.likelihoods.normal_mixture import NormalMixture as NormalMixture
from dubito.core.likelihoods.student_t import StudentT as StudentT
from dubito.core.likelihoods.wrappers import Clipped as Clipped
from dubito.core.likelihoods.wrappers import Inflated as Inflated
from dubito.core.likelihoods.wrappers import Rounded as Rounded

__all__ = [name for name in dir() if name[0].isupper()]
