"""Maps, and folds by blocks of places."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from dubito import BNNClassifier, BNNRegressor, plots
from dubito.report.cross_validation import place_folds

QUICK = {"effort": "quick", "random_state": 0}


@pytest.fixture(scope="module")
def pacific():
    """The depth rises eastwards, across the date line."""
    rng = np.random.default_rng(0)
    lat, lon, size = rng.uniform(55, 65, 150), rng.uniform(170, 190, 150), rng.normal(size=150)
    X = pd.DataFrame({"lat": lat, "lon": (lon + 180) % 360 - 180, "size": size})
    y = pd.Series(lon - 170 + 2 * size + rng.normal(size=150), name="depth")
    return BNNRegressor(**QUICK).fit(X, y), X, y


def drawn(*arguments, **options):
    panels = Figure().subplots(1, 2)
    assert plots.map(*arguments, ax=panels, **options) == tuple(panels)
    panels[0].figure.savefig(io.BytesIO())
    return panels


def surface(ax):
    """Return the image, and the horizontal coordinates of its columns."""
    values = np.asarray(ax.images[0].get_array())
    return values, np.linspace(*ax.get_xlim(), 2 * values.shape[1] + 1)[1::2]


def test_a_map_runs_on_across_the_date_line(pacific):
    mean, sd = drawn(*pacific)
    values, lon = surface(mean)
    inside = np.abs(lon % 360 - 180) < 9
    np.testing.assert_allclose(values[len(values) // 2, inside], lon[inside] % 360 - 170, atol=1.2)
    assert 20 < np.ptp(mean.get_xlim()) < 25
    assert mean.get_aspect() == pytest.approx(2, rel=0.02)
    assert {"175°E", "180°", "175°W"} & {tick.get_text() for tick in mean.get_xticklabels()}
    assert sorted(mean.collections[0].get_array()) == sorted(pacific[2])
    spread = surface(sd)[0]
    assert spread[0, 0] > spread[len(spread) // 2, len(lon) // 2]


def test_one_row_is_mapped_as_predict_gives_it(pacific):
    model, X, _ = pacific
    row = X[:1].assign(lat=60.0, lon=180.0)
    expected = model.predict(row, return_std=True)
    for ax, value in zip(drawn(model, row, of="observation"), expected, strict=True):
        values = surface(ax)[0]
        assert values[len(values) // 2, values.shape[1] // 2] == pytest.approx(value[0], rel=0.1)


def test_a_class_is_mapped_on_a_plane_with_north_up():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"northing": rng.uniform(4e6, 4.001e6, 120), "easting": rng.uniform(0, 2e3, 120)}
    )
    y = pd.Series(
        np.where(X["easting"] + rng.normal(0, 150, 120) > 1400, "ore", "rock"), name="core"
    )
    model = BNNClassifier(roles={"location": list(X)}, **QUICK).fit(X, y)
    X.iloc[0, 0] = np.nan
    ax = drawn(model, X, y)[0]
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_aspect()) == ("easting", "northing", 1)
    assert "P(core = ore)" in ax.get_title()
    assert len(ax.collections[0].get_offsets()) == 119
    chances, easting = surface(ax)
    assert chances[:, easting < 800].mean() < 0.15
    assert chances[:, easting > 1700].mean() > 0.7
    np.testing.assert_allclose(
        surface(drawn(model, X, outcome="rock")[0])[0], 1 - chances, atol=1e-5
    )


def test_what_cannot_be_mapped_is_explained(pacific, regressor, houses):
    model, X, y = pacific
    with pytest.raises(ValueError, match="no location"):
        plots.map(regressor, houses[0])
    with pytest.raises(ValueError, match="pair of axes"):
        plots.map(model, X, ax=Figure().subplots())
    with pytest.raises(ValueError, match="no region"):
        plots.map(model, X.assign(lat=np.nan))
    with pytest.raises(ValueError, match="150"):
        plots.map(model, X, y[:10])


def test_blocks_do_not_depend_on_how_longitudes_are_written(pacific):
    places = pacific[1][["lat", "lon"]]
    folds = place_folds(places, 3, seed=0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(150))
    turned = place_folds(places.assign(lon=places["lon"] % 360), 3, seed=0)
    assert [list(test) for _, test in folds] == [list(test) for _, test in turned]
    points = places["lon"].to_numpy() % 360 / 2 + 1j * places["lat"].to_numpy()
    neighbour = np.argsort(np.abs(points[:, None] - points))[:, 1]
    assert all(np.isin(neighbour[test], test).mean() > 0.75 for _, test in folds)


def test_blocks_keep_groups_whole_and_never_score_a_row_with_no_place(pacific):
    places, groups = pacific[1][["lat", "lon"]].copy(), pd.Series(np.arange(150) // 3, name="site")
    places.iloc[:4, 0] = np.nan
    with pytest.warns(UserWarning, match="3 rows with no place"):
        folds = place_folds(places, 3, 0, groups)
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test])
        assert {0, 1, 2} <= set(train)
    with pytest.raises(ValueError, match="only 2 blocks of places"):
        place_folds(pd.DataFrame({"x": [0.0, 1.0] * 20, "y": 0.0}), 3, 0)
