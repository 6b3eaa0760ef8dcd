"""Read a concentration, with its interval, off an assay's standard curve.

The standards are simulated: a saturating response whose noise grows with the signal.
"""

import numpy as np
import pandas as pd

import dubito

rng = np.random.default_rng(0)
concentration = rng.uniform(0, 10, 120)
response = 2 * concentration**2 / (9 + concentration**2)
standards = pd.DataFrame({"concentration (mg/L)": concentration})
absorbance = pd.Series(response + rng.normal(0, 0.02 + 0.06 * response), name="absorbance")

model = dubito.BNNRegressor(random_state=0).fit(standards, absorbance)
dubito.plots.fit(model, standards, absorbance).figure.savefig("standard-curve.png", dpi=150)

# Bayes' rule, with a flat prior over the range of the standards.
grid = np.linspace(0, 10, 400)
predictive = model.predict_distribution(pd.DataFrame(grid, columns=standards.columns))
for reading in (0.5, 1.0, 1.7):
    likelihood = np.exp(predictive.log_density(reading))
    low, high = np.interp([0.05, 0.95], np.cumsum(likelihood) / likelihood.sum(), grid)
    print(f"An absorbance of {reading} means {low:.1f} to {high:.1f} mg/L, with probability 0.9.")
