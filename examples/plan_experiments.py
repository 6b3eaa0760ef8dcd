"""Find a reaction's best conditions in a few rounds of trials. The reaction is simulated."""

import itertools

import numpy as np
import pandas as pd

import dubito

rng = np.random.default_rng(0)
conditions = itertools.product(range(40, 121, 5), range(10, 61, 5), ["Pd", "Ni", "Cu"])
candidates = pd.DataFrame(conditions, columns=["temperature", "minutes", "catalyst"])


def true_yield(rows: pd.DataFrame) -> pd.Series:
    heat = np.exp(-(((rows["temperature"] - 90) / 30) ** 2))
    activity = rows["catalyst"].map({"Pd": 0.8, "Ni": 1.0, "Cu": 0.6})
    return 95 * heat * activity * (1 - np.exp(-rows["minutes"] / 15))


def run_trials(rows: pd.DataFrame) -> pd.Series:
    return true_yield(rows) + rng.normal(0, 2, len(rows))


results = run_trials(candidates.sample(12, random_state=0))
model = dubito.BNNRegressor(effort="quick", random_state=0)
for number in range(1, 5):
    untried = candidates.drop(results.index)
    model.fit(candidates.loc[results.index], results)
    batch = untried.iloc[model.suggest(untried, n=4, goal="maximize")]
    results = pd.concat([results, run_trials(batch)])
    print(f"Round {number}: best yield {results.max():.0f}% after {len(results)} trials.")

print(candidates.loc[results.idxmax()].to_string())
print(f"The best of all {len(candidates)} conditions yields {true_yield(candidates).max():.0f}%.")
