"""Free text, rare categories and sparse matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from typer.testing import CliRunner

import dubito
from dubito import BNNRegressor
from dubito.cli.app import app
from dubito.data.schema import Schema
from dubito.io.frames import as_frame

FILLER = "house garden near school quiet street with large small kitchen view station".split()  # noqa: SIM905


def listings(rows=300, seed=0, words=FILLER, good="renovated", bad="mouldy", gap=" "):
    rng = np.random.default_rng(seed)
    kind, area = rng.integers(3, size=rows), rng.normal(size=rows)
    texts = [gap.join(rng.permutation([*rng.choice(words, 5), [bad, "", good][k]])) for k in kind]
    mean = area + 2 * (kind - 1)
    return pd.DataFrame({"area": area, "remarks": texts}), mean + 0.3 * rng.normal(size=rows), mean


def kinds(frame, **given):
    return [own.kind for own in Schema.fit(frame, True, given)[0].columns]


@pytest.fixture(scope="module")
def fitted():
    return BNNRegressor(effort="quick", random_state=0).fit(*listings()[:2])


def test_it_is_found_and_learned_in_few_rows_or_many(fitted):
    X, _, mean = listings(3000, seed=1)
    many = fitted.predict(X)
    assert np.std(many - mean) < 0.25
    np.testing.assert_allclose(fitted.predict(X.iloc[0].to_dict()), many[:1], atol=1e-4)


def test_it_is_one_column_to_explain(fitted):
    rows = pd.DataFrame({"area": 0.0, "remarks": ["large RENOVATED house near school view"]})
    told = fitted.explain(rows, background=listings(50)[0])
    assert list(told.mean) == list(fitted.relevance().index) == ["area", "remarks"]
    assert told.mean["remarks"].item() > 1
    with pytest.raises(ValueError, match="no values to vary"):
        fitted.partial_dependence(rows, "remarks")


def test_curly_quotes_and_dashes_read_as_they_were_typed(fitted):
    typed = ['the owner\'s "garden" - large', "the owner\u2019s \u201cgarden\u201d \u2013 large"]
    plain, curly = fitted.predict(pd.DataFrame({"area": 0.0, "remarks": typed}))
    assert plain == pytest.approx(curly, abs=1e-9)


def test_a_gap_widens_the_interval(fitted):
    rows = pd.DataFrame({"area": 0.0, "remarks": [listings()[0]["remarks"][0], None]})
    with_text, without = fitted.predict(rows, return_std=True)[1]
    assert without > 2 * with_text


def test_a_file_holds_no_word_and_the_same_answers(fitted, tmp_path):
    fitted.save(tmp_path / "m")
    content = (tmp_path / "m").read_bytes()
    assert not [own for own in (b"garden", b"kitchen", b"mouldy", b"renovated") if own in content]
    X = listings(20, seed=1)[0]
    np.testing.assert_array_equal(dubito.load(tmp_path / "m").predict(X), fitted.predict(X))


def test_a_script_without_spaces_is_text_and_its_words_are_in_the_features():
    words = ["学校", "駅前", "静か", "台所", "広い", "庭付", "南向", "角地"]
    X, _, mean = listings(words=words, good="改装済", bad="雨漏り", gap="")
    schema, _, x = Schema.fit(X, True, {})
    assert schema.columns[1].kind == "text"
    x = np.column_stack([x[:, :25], np.ones(len(x))])
    assert np.std(x @ np.linalg.lstsq(x, mean)[0] - mean) < 0.4


def test_labels_seen_twice_are_a_category_and_those_seen_once_an_identifier():
    frame = pd.DataFrame({"once": [f"k{k}" for k in range(100)]})
    frame["twice"] = [f"k{k}" for k in [*range(70), *range(30)]]
    assert kinds(frame) == ["ignored", "category"]
    assert kinds(frame, twice="text") == ["ignored", "text"]


def test_a_sparse_matrix_is_its_dense_form():
    matrix = sparse.random_array((20, 4), density=0.3, rng=0, format="csr")
    np.testing.assert_array_equal(as_frame(matrix)[0], matrix.toarray())


def test_a_lone_column_is_text_too():
    assert kinds(listings()[0][["remarks"]]) == ["text"]


def test_the_made_up_background_has_texts_and_inspect_names_them(tmp_path):
    X, y, _ = listings(120)
    X.loc[:19, "remarks"], y[:20] = None, y[:20] + 6
    model = BNNRegressor(effort="quick", random_state=0).fit(X, y)
    assert model.explain(X[:1]).base == pytest.approx(y.mean(), abs=0.5)
    model.save(tmp_path / "m")
    assert "remarks  text" in CliRunner().invoke(app, ["inspect", str(tmp_path / "m")]).stdout


def test_a_stock_answer_does_not_hide_the_remarks():
    X = listings(600)[0]
    X.loc[X.index % 6 > 0, "remarks"] = "No remarks were given"
    X["land"] = ["New Zealand"] * 500 + [f"Far Island {own % 25}" for own in range(100)]
    assert kinds(X) == ["number", "text", "category"]


def test_foreign_text_is_as_unsure_as_a_gap_and_has_drifted():
    X, y, _ = listings()
    model = BNNRegressor(effort="quick", random_state=0).fit(X, y)
    foreign = X.assign(remarks=[f"完全不同的文本{own}" for own in range(len(X))])
    sds = [model.predict(own, return_std=True)[1] for own in (foreign, X.assign(remarks=None))]
    np.testing.assert_allclose(*sds, rtol=1e-3)
    assert model.drift(foreign)["shifted"].tolist() == [False, True]
    assert not model.drift(listings(seed=1)[0])["shifted"].any()
