"""What "auto" chooses, which needs no sampling."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.simulated import SHAPES, simulate
from dubito import BNNRegressor
from dubito.data.targets import Targets
from dubito.fitting import fit as fitting
from dubito.fitting.fit import encode


def chosen(x, y, **arguments):
    config = BNNRegressor(**arguments)._config()
    return config.choice_for(fitting.encode(config, Targets, x, y, None)).likelihood


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ("normal", "a number with flexible noise"),
        ("far from 0", "a number with flexible noise"),
        ("heavy tails", "a number with flexible noise"),
        ("log-normal", "a skewed positive value"),
        ("negative binomial", "a count"),
        ("counts with zeros", "a count, with a point mass at 0"),
        ("amounts with zeros", "a skewed positive value, with a point mass at 0"),
        ("signed with zeros", "a number with flexible noise, with a point mass at 0"),
        ("piled at 100", "point mass at 100"),
        ("shares", "a proportion"),
        ("percentages", ""),
        ("shares with 0 and 1", "point mass at 0 and 1"),
        ("ratings", "a whole number"),
        ("two modes", "several modes"),
        ("mirrored modes", "several modes"),
    ],
)
def test_each_shape_is_recognised_with_its_ends(shape, words):
    likelihood = chosen(*simulate(shape, 1000, 1)[:2])
    assert likelihood.words.endswith(words)
    assert likelihood.usual_range == SHAPES[shape][1:]


@pytest.mark.parametrize("rows", [50, 500, 2000])
def test_noise_alone_or_a_fine_wave_is_no_mixture(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (rows, 1))
    for y in (rng.normal(size=rows), np.sin(20 * x[:, 0]) + rng.normal(0, 0.1, rows)):
        assert chosen(x, y).text() == "flexible"


def test_each_target_is_chosen_for_alone_and_gaps_are_no_values():
    (x, amounts, _), counts = simulate("log-normal", 500, 0), simulate("poisson", 500, 0)[1]
    counts[::3] = np.nan
    first, second = chosen(x, pd.DataFrame({"a": amounts, "b": counts})).by_target(2)
    assert (first.text(), second.support[:3]) == ("flexible_gamma", (0, np.inf, True))


def test_a_stated_range_replaces_the_guess():
    x, y, _ = simulate("shares", 300, 0)
    for stated, ends in [(None, (-np.inf, np.inf)), ((-1, 2), (-1, 2)), ((None, 1), (-np.inf, 1))]:
        assert chosen(x, y, target_range=stated).support[:2] == ends
    assert chosen(x, y, likelihood="gaussian").support[:2] == (-np.inf, np.inf)
    assert chosen(x, y, likelihood="gaussian", target_range=(0, 1)).support[:2] == (0, 1)


@pytest.mark.parametrize("seed", [3, 4])
def test_a_pilot_reaches_the_top_when_most_rows_are_censored(seed):
    rng = np.random.default_rng(seed)
    level = 1.5 * rng.normal(size=800)
    y = np.exp(level + 0.5 * rng.normal(size=800))
    limit = np.quantile(y, 0.6)
    config = BNNRegressor()._config()
    cells = [f"<{limit}" if own < limit else str(own) for own in y]
    table = encode(config, BNNRegressor._targets, level[:, None], cells, None)
    assert config.choice_for(table).likelihood.text() == "flexible_gamma"
