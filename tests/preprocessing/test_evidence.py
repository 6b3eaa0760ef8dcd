"""What weights and repeated rows are taken to tell, and which values are strays."""

import numpy as np
import pandas as pd
import pytest

from dubito.data.columns.base import Ignored
from dubito.data.hashing import BloomFilter
from dubito.data.targets import ClassTarget, Targets
from dubito.preprocessing.screening import strays
from dubito.preprocessing.table import Encoding, TrainingTable

pytestmark = pytest.mark.filterwarnings("ignore::dubito.common.notes.Note")
KINDS = {
    "number": lambda rng, f: (Targets, f + rng.normal(size=len(f))),
    "count": lambda rng, f: (Targets, rng.poisson(np.exp(f / 2))),
    "class": lambda rng, f: (ClassTarget, f + rng.logistic(size=len(f)) > 0),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def encoded(x, y, weight=None, kind=Targets):
    return TrainingTable.of(x, *kind.of(y), weight, Encoding(enrich=True))


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
def test_weights_add_up_to_kishs_number_whatever_their_scale(rng, scale):
    x, weight = rng.normal(size=(200, 2)), rng.integers(1, 4, 200)
    found = encoded(x, rng.normal(size=200), scale * weight).weight[0]
    np.testing.assert_allclose(found, weight * weight.sum() / np.sum(weight**2))


def test_one_huge_weight_does_not_silence_the_others(rng):
    found = encoded(rng.normal(size=(200, 2)), rng.normal(size=200), [1e9] + [1] * 199).weight[0]
    assert found[0] == pytest.approx(0.1 * found.sum())


def test_a_join_and_negligible_weights_give_the_table_without_them(rng):
    x, y = rng.normal(size=(200, 3)), rng.normal(size=200)
    times, plain = [300, *rng.integers(1, 4, 199)], encoded(x, y)
    junk = np.vstack([x, 1e9 * x]), np.append(y, 1e9 * y), np.repeat([1, 1e-50], 200)
    for table in encoded(x.repeat(times, 0), y.repeat(times)), encoded(*junk):
        for name in ("x", "y", "weight"):
            np.testing.assert_allclose(getattr(table, name), getattr(plain, name))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", ["one column", "joined columns", "jitter"])
def test_near_copies_share_a_block_and_one_rows_weight(rng, kind, change):
    x = rng.normal(size=(300, 5))
    kind, y = KINDS[kind](rng, x[:, 0])
    other = {
        "one column": np.c_[x[:, :4], rng.normal(size=300)],
        "joined columns": np.c_[x[:, :2], rng.normal(size=(300, 2)), rng.integers(2, size=300)],
        "jitter": x + 0.02 * rng.normal(size=x.shape),
    }[change]
    if change == "joined columns":
        x[:, 4] = rng.integers(2, size=300)
    table = encoded(np.vstack([x, other]), np.tile(y, 2), kind=kind)
    assert np.mean(table.blocks[:300] == table.blocks[300:]) > 0.97
    assert table.weight.sum() == pytest.approx(300, rel=0.05)
    assert np.mean(table.folds(5)[:300] == table.folds(5)[300:]) > 0.97


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "levels", [(2,), (4, 3), (6, 6, 6), (30, 30), (None,), (None, None, 3)], ids=str
)
def test_independent_rows_that_agree_by_chance_count_in_full(rng, kind, levels):
    x = np.column_stack([rng.integers(n, size=600) / n if n else rng.random(600) for n in levels])
    kind, y = KINDS[kind](rng, 4 * x[:, 0] - 2)
    np.testing.assert_array_equal(encoded(x, y, kind=kind).weight, np.ones((1, 600)))


def test_copies_among_a_designs_replicates_are_told_by_their_targets(rng):
    x = rng.integers(10, size=(300, 2))
    y, times = x[:, 0] + rng.normal(size=300), rng.integers(1, 4, 300)
    np.testing.assert_array_equal(encoded(x.repeat(times, 0), y.repeat(times)).y[0], y)


@pytest.mark.parametrize("kind", ["count", "class"])
def test_frequencies_are_told_from_a_surveys_whole_weights(rng, kind):
    rows = pd.DataFrame(rng.integers(3, size=(3000, 2)), columns=["a", "b"])
    kind, rows["y"] = KINDS[kind](rng, rows["a"].to_numpy())
    tally = rows.value_counts().reset_index()
    table = encoded(tally[["a", "b"]], tally["y"], tally["count"], kind)
    assert table.weight.sum() == table.dealt_to(5).weight.sum() == 3000
    survey = encoded(rows[["a", "b"]], rows["y"], rng.integers(500, 1500, 3000), kind)
    assert survey.weight.sum() < 3000


@pytest.mark.parametrize(
    ("draw", "is_set_aside"),
    [
        (lambda shares: shares.sum(axis=1), True),
        (lambda shares: shares.sum(axis=1) - 1, True),
        (lambda shares: (100 * shares).astype("float32").sum(axis=1), True),
        (lambda shares: shares.round(6).sum(axis=1), True),
        (lambda shares: 1000 + 1e-3 * (5 * shares[:, 0]).round(), False),
        (lambda shares: 1e-19 * (5 * shares[:, 0]).round(), False),
    ],
)
def test_rounding_error_is_no_input_but_a_fine_setting_is(rng, draw, is_set_aside):
    shares = rng.dirichlet([2, 2, 2], 200)
    column = encoded(np.c_[draw(shares), shares[:, 1]], rng.normal(size=200)).schema.columns[0]
    assert isinstance(column, Ignored) == is_set_aside


def found(x, y):
    return np.flatnonzero(strays(lambda: x, y, np.ones(len(y), bool))).tolist()


@pytest.mark.parametrize("tail", ["normal", "lognormal", "standard_cauchy"])
def test_a_long_tail_seldom_has_strays(rng, tail):
    samples = (getattr(rng, tail)(size=300) for _ in range(200))
    assert sum(bool(found(rng.normal(size=(300, 2)), y)) for y in samples) <= 2


def test_chance_seldom_explains_typing_errors(rng):
    y = np.append([1e4, -2e4, 3e4, 1e4], rng.normal(size=300))
    assert sum(found(rng.normal(size=(304, 6)), y) != [0, 1, 2, 3] for _ in range(100)) <= 3


def test_inputs_explain_some_far_values_and_not_others(rng):
    x, y = np.c_[rng.random((1000, 2)) < 0.1, rng.normal(size=1000)], rng.normal(size=1000)
    y[(x[:, 0] > 0) & (x[:, 1] > 0)] += 1000
    x[:2], y[:2] = [[0, 0, 0], [0, 0, 900]], 900
    assert found(x, y) == [0]


def test_a_sketch_knows_many_rows_but_no_single_one(rng):
    old, new = rng.integers(2**63, size=(2, 500), dtype=np.uint64)
    sketch = BloomFilter.of(old)
    assert sketch.known(np.append(old[:150], new[:350]))[:150].all()
    assert not sketch.known(new).any()
    assert not sketch.known(old[:1]).any()
    assert sketch.plus(new, 1000).known(np.append(old, new)).all()


def test_one_mistyped_weight_hardly_shifts_the_odds(rng):
    y, weight = np.arange(300) % 2, [1000] + [1] * 299
    emphasis = encoded(rng.normal(size=(300, 2)), y, weight, ClassTarget).emphasis
    assert emphasis[0] / emphasis[1] < 1.15


def test_rows_that_must_recur_are_not_sketched(rng):
    x = rng.integers(5, size=(400, 3))
    assert encoded(x, x.sum(axis=1) % 2, kind=ClassTarget).keys is None
    assert encoded(x, rng.normal(size=400)).keys is not None
