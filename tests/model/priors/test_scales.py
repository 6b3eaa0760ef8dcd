import numpy as np
import pytest
from scipy import integrate, stats

from dubito import priors


@pytest.mark.parametrize(
    ("prior", "cdf_of_sd"),
    [
        (priors.LogNormal(0.5, 0.7), stats.lognorm(0.7, scale=0.5).cdf),
        (priors.HalfNormal(2.0), stats.halfnorm(scale=2).cdf),
        (priors.InverseGamma(3.0, 2.0), lambda sd: stats.invgamma(3, scale=2).cdf(sd**2)),
        (priors.UniformVariance(5.0), lambda sd: stats.uniform(0, 5).cdf(sd**2)),
    ],
)
def test_the_coordinate_gives_the_stated_distribution(prior, cdf_of_sd):
    u = np.linspace(-15, 15, 6001)
    mass = integrate.cumulative_trapezoid(np.exp(prior.log_prob(u)), u, initial=0)
    np.testing.assert_allclose(mass / mass[-1], cdf_of_sd(prior.value(u)), atol=1e-4)
