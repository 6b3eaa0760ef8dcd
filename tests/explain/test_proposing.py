"""Proposals: that they obey the space, and serve the goal."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from dubito import BNNRegressor
from dubito.common.notes import Note

pytestmark = pytest.mark.filterwarnings("ignore::dubito.common.notes.Extrapolation")
SPACE = {"a": (0.0, 1.0), "b": (0.0, 1.0), "c": (0.0, 1.0), "days": (1, 9), "mill": ["wet", "dry"]}
MIXTURE, BEST = ({"a": 1, "b": 1, "c": 1}, 1, 1), {"y": "maximize"}


def truth(x):
    y = 0.3 * (x["mill"] == "dry") + x["days"] / 30 - 3 * (x["a"] - 0.6) ** 2 - 2 * x["b"] ** 2
    return pd.DataFrame({"y": y, "cost": x["a"] + x["days"] / 9})


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.random((150, 3)), columns=list("abc"))
    return x.assign(days=rng.integers(1, 10, 150), mill=rng.choice(["wet", "dry"], 150))


@pytest.fixture(scope="module")
def model(rows):
    y = truth(rows) + np.random.default_rng(1).normal(0, 0.02, (150, 2))
    return BNNRegressor(random_state=0).fit(rows, y)


def test_picks_are_distinct_and_near_the_best(model, rows):
    found = model.propose(SPACE, 6, BEST, measured=rows)
    assert list(found)[:6] == [*SPACE, "y_mean"]
    assert len(found.drop_duplicates(list(SPACE))) == 6
    assert found["days"].dtype.kind == "i"
    assert truth(found)["y"].max() > max(0.57, truth(rows)["y"].max())
    pd.testing.assert_frame_equal(found, model.propose(SPACE, 6, BEST, measured=rows))
    assert found.merge(model.propose(SPACE, 6, BEST, pending=found), on=list(SPACE)).empty


@pytest.mark.parametrize("goal", [BEST, "learn"])
@pytest.mark.parametrize(
    ("changes", "constraints"),
    [
        ({}, [MIXTURE, ({"a": 3, "days": 0.1}, None, 1.2)]),
        ({}, [({"a": 0.25, "b": 0.5, "days": 0.125}, 0.8, 0.8), ({"b": 1, "c": -1}, 0, 0)]),
        ({"a": [0.1, 0.25, 0.7], "b": (0.0, 0.35)}, [MIXTURE, ({"c": 1}, 0.5, 0.6)]),
        ({}, [({"a": 1, "b": 1}, 0.9999, None), ({"a": 1, "b": 1}, None, 1)]),
    ],
)
def test_constraints_hold_for_the_values_as_written(model, goal, changes, constraints):
    found = model.propose(SPACE | changes, 8, goal, constraints)
    assert len(found.drop_duplicates(list(SPACE))) == 8
    for terms, low, high in constraints:
        for row in found.to_dict("records"):
            total = sum(Decimal(str(c)) * Decimal(str(row[name])) for name, c in terms.items())
            assert (
                Decimal(str(-9 if low is None else low))
                <= total
                <= Decimal(str(9 if high is None else high))
            )
    assert found["a"].isin(changes.get("a", found["a"])).all()
    assert found[["a", "b", "c"]].stack().between(0, 1).all()


def test_a_value_to_hit(model):
    np.testing.assert_allclose(truth(model.propose(SPACE, 3, {"y": -0.5}))["y"], -0.5, atol=0.1)


def test_two_goals_spread_along_the_front(model):
    found = truth(model.propose(SPACE, 6, {"y": "maximize", "cost": "minimize"}))
    a, days = (own.ravel() for own in np.meshgrid(np.linspace(0, 1, 200), range(1, 10)))
    front = truth(pd.DataFrame({"a": a, "b": 0, "days": days, "mill": "dry"}))
    for y, cost in found.to_numpy():
        assert y > front["y"][front["cost"] <= cost + 1e-9].max() - 0.15
    assert np.ptp(found["cost"]) > 0.7


def test_no_pick_all_but_repeats_another_until_the_space_is_full(model, rows):
    line = {"a": (0.0, 1.0), "b": 0.2, "c": 0.2, "days": 5, "mill": ["dry"]}
    assert np.diff(np.sort(model.propose(line, 12, BEST, measured=rows)["a"])).min() > 0.0199
    assert model.propose(line, 70, BEST)["a"].nunique() == 70


def test_a_small_space_runs_out(model):
    space = {"a": [0.5], "b": 0.5, "c": (0.2, 0.2), "days": (1, 2), "mill": ["wet", "dry"]}
    done = pd.DataFrame([{"a": 0.5, "b": 0.5, "c": 0.2, "days": 2, "mill": "dry"}])
    with pytest.warns(Note, match="only 3 distinct settings left that exist"):
        found = model.propose(space, 5, BEST, measured=done)
    assert sorted(zip(found["days"], found["mill"], strict=True)) == [
        (1, "dry"),
        (1, "wet"),
        (2, "wet"),
    ]
    with pytest.warns(Note, match="only 0 distinct"):
        assert model.propose(space, 1, BEST, measured=done, pending=found).empty


def test_suggest_passes_over_known_rows(model, rows):
    for goal in (BEST, "learn"):
        first = model.suggest(rows, 4, goal)
        assert not set(first) & set(model.suggest(rows, 4, goal, pending=rows.iloc[first]))
    assert model.suggest(rows[:3], 3, BEST, measured=rows[:2])[0] == 2


@pytest.mark.parametrize(
    ("space", "goal", "constraints", "message"),
    [
        (
            SPACE,
            BEST,
            [({"days": 1}, 2, None), MIXTURE, ({"a": 1, "b": 2}, 2.5, None)],
            r"obeys a \+ b \+ c = 1 and 2.5 <= a \+ 2 b\.",
        ),
        (SPACE, BEST, [({"days": 1}, 2.2, 2.8)], "The space is empty"),
        (SPACE, BEST, [({"mill": 1}, 0, 1)], "choices must be numbers"),
        (SPACE, "maximize", None, "give goals by name"),
        (SPACE, {"y": "most"}, None, "Unknown goal 'most'"),
        ({"a": (0, 1)}, BEST, None, "says nothing of 'b', 'c', 'days', 'mill'"),
        (SPACE | {"a": (1, 0)}, BEST, None, "the lower first"),
        (SPACE | {"e": (0, 1)}, BEST, None, "no column 'e'"),
    ],
)
def test_refusals(model, space, goal, constraints, message):
    with pytest.raises(ValueError, match=message):
        model.propose(space, 3, goal, constraints)
