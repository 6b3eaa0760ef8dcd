import datetime
import json
import pickle
import warnings

import joblib
import numpy as np
import pytest
import safetensors.numpy
from sklearn.base import clone

import dubito
from dubito.common import container
from dubito.estimators.base import fitted_of
from dubito.persistence import model_file


@pytest.fixture
def saved(regressor, tmp_path):
    regressor.save(tmp_path / "model.dubito")
    return tmp_path / "model.dubito"


def test_a_regressor_comes_back_whole(regressor, houses, saved):
    loaded = dubito.load(saved)
    assert loaded.get_params() == regressor.get_params()
    assert loaded.diagnostics_ == regressor.diagnostics_
    assert list(loaded.feature_names_in_) == ["area", "age", "zone"]
    inputs = houses[0]
    np.testing.assert_array_equal(
        loaded.predict_interval(inputs), regressor.predict_interval(inputs)
    )


def test_a_classifier_survives_files_pickle_and_joblib(classifier, houses, tmp_path):
    classifier.save(tmp_path / "a")
    joblib.dump(classifier, tmp_path / "b")
    copies = dubito.load(tmp_path / "a"), joblib.load(tmp_path / "b")
    for copy in (*copies, pickle.loads(pickle.dumps(classifier))):
        np.testing.assert_array_equal(copy.classes_, classifier.classes_)
        np.testing.assert_array_equal(*(m.predict_proba(houses[0]) for m in (copy, classifier)))


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([1.0, 2.5]),
        np.array(["a", "é"]),
        np.array([b"a", b"\xff"]),
        np.array([1, "1", datetime.date(2020, 1, 2)], dtype=object),
        np.array(["2020-01-01", "2021-01-01"], dtype="datetime64[ns]"),
    ],
)
def test_labels_keep_their_type(classes):
    copy = model_file.labels_from_json(json.loads(json.dumps(model_file.labels_to_json(classes))))
    assert (copy.dtype, copy.tolist()) == (classes.dtype, classes.tolist())


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-100],
        lambda data: data[:40],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data.replace(b"north", b"nurth"),
    ],
)
def test_damage_is_caught(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        dubito.load(saved)


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", pickle.dumps([1]), safetensors.numpy.save({"w": np.ones(2)})]
)
def test_a_foreign_file_is_refused(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match="not a dubito model"):
        dubito.load(tmp_path / "file")


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    container.write(tmp_path / "file", "model", 99, {}, {})
    with pytest.raises(ValueError, match="Upgrade"):
        dubito.load(tmp_path / "file")


def test_column_kinds_by_position_survive(regressor, houses, tmp_path):
    model = clone(regressor).set_params(column_kinds={np.int64(2): "category"}).fit(*houses)
    model.save(tmp_path / "model")
    assert dubito.load(tmp_path / "model").column_kinds == {2: "category"}


def test_a_file_keeps_its_likelihoods_constants(houses, tmp_path):
    """So a model from before a change of a default, as this one might be, answers as it did."""
    earlier = dubito.likelihoods.StudentT(df_range=(3.0, 4.0), least_noise=0.5)
    model = dubito.BNNRegressor((), likelihood=earlier, effort="quick", random_state=0)
    with warnings.catch_warnings(action="ignore"):
        model.fit(*houses).set_params(likelihood="student_t").save(tmp_path / "model")
    header, _ = container.read(tmp_path / "model", "model", 99)
    assert header["likelihood"]["arguments"]["noise"]["arguments"] == {"median": 0.37, "sd": 2.0}
    found = dubito.load(tmp_path / "model").predict_distribution(houses[0])
    np.testing.assert_array_equal(found.std, model.predict(houses[0], return_std=True)[1])
    assert found.noise_std.min() > 0.5 * houses[1].std()


def test_a_row_may_be_a_dict_and_a_table_a_list_or_a_dict_of_columns(regressor, houses):
    rows = houses[0][:9]
    expected = regressor.predict_interval(rows)
    for given in (rows.to_dict("records"), rows.to_dict("list")):
        np.testing.assert_array_equal(regressor.predict_interval(given), expected)
    for row, ends in zip(rows.to_dict("records"), expected, strict=True):
        row = {name: None if own != own else own for name, own in reversed(row.items())}
        np.testing.assert_allclose(regressor.predict_interval(row), [ends], rtol=1e-9)
    with pytest.raises(ValueError, match="no column 'zone'"):
        regressor.predict({"area": 80, "age": 3})


def test_a_loaded_model_takes_the_fused_code_for_many_rows_alone(saved):
    posterior = fitted_of(dubito.load(saved)).posterior
    assert posterior.for_rows(100_000).fused
    assert not posterior.for_rows(1).fused
