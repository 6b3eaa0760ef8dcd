"""Likelihood families, which give the distribution of an observation from the network's outputs.

Pass one as an estimator's `likelihood`, as an object or by its name in snake case. In the formulas,
f(x) is the model's main output. An import in this module registers a family under its name in
Python, on the command line and in model files.
"""

from dubito.model.likelihoods.beta import Beta as Beta
from dubito.model.likelihoods.classes import Bernoulli as Bernoulli
from dubito.model.likelihoods.classes import Categorical as Categorical
from dubito.model.likelihoods.classes import Ordinal as Ordinal
from dubito.model.likelihoods.clipped import Clipped as Clipped
from dubito.model.likelihoods.counts import BetaBinomial as BetaBinomial
from dubito.model.likelihoods.counts import Binomial as Binomial
from dubito.model.likelihoods.counts import NegativeBinomial as NegativeBinomial
from dubito.model.likelihoods.counts import Poisson as Poisson
from dubito.model.likelihoods.flexible import Flexible as Flexible
from dubito.model.likelihoods.flexible import FlexibleGamma as FlexibleGamma
from dubito.model.likelihoods.flexible import NormalMixture as NormalMixture
from dubito.model.likelihoods.gaussian import Gaussian as Gaussian
from dubito.model.likelihoods.gaussian import Heteroscedastic as Heteroscedastic
from dubito.model.likelihoods.gaussian import StudentT as StudentT
from dubito.model.likelihoods.inflated import Inflated as Inflated
from dubito.model.likelihoods.positive import Gamma as Gamma
from dubito.model.likelihoods.positive import GeneralizedGamma as GeneralizedGamma
from dubito.model.likelihoods.positive import LogNormal as LogNormal
from dubito.model.likelihoods.rounded import Rounded as Rounded

__all__ = [name for name in dir() if name[0].isupper()]
