import base64
import os
import re
import shutil
from xml.etree import ElementTree

import pytest
from helpers import make_houses
from sklearn.base import clone

from dubito.report.page import write_report

NAMES = {"area": "<script>alert(1)</script>", "age": r"$\oops$ 年齢 & {{7*7}}", "zone": '"><b>zone'}


@pytest.fixture(scope="module")
def page(regressor, houses, tmp_path_factory):
    inputs = houses[0].replace("south", "<img src=x>\x07").rename(columns=NAMES)
    price = houses[1].rename("</title><i>price")
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, clone(regressor).fit(inputs, price), inputs, price, 0.9)
    return path


def test_names_stay_text_in_the_figures(page):
    images = re.findall(r'base64,([^"]+)', page.read_text("utf-8"))
    texts = {
        text
        for image in images
        for text in ElementTree.fromstring(base64.b64decode(image)).itertext()
    }
    assert len(images) == 10
    assert set(NAMES.values()) <= texts


def test_it_works_offline_on_a_phone_and_in_print(page):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 375, "height": 700}
        )
        requests = []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(page.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
        assert tab.evaluate("document.documentElement.scrollWidth") <= 375
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert tab.locator("script, b, i, td img").count() == 0
        assert tab.inner_text("h1") == "Predicting </title><i>price"
        assert "rows were used in training" in tab.inner_text("body")
        assert tab.pdf().startswith(b"%PDF")


@pytest.mark.parametrize(("shift", "verdict"), [(0, "The intervals hold"), (30, "too narrow")])
def test_the_verdict_on_new_rows(regressor, tmp_path, shift, verdict):
    inputs, price = make_houses(300, seed=1)
    write_report(tmp_path / "page", regressor, inputs, price + shift, 0.9)
    text = (tmp_path / "page").read_text("utf-8")
    assert verdict in text
    assert "scored as new" in text


def test_a_classifier_gets_reliability_and_confusion(classifier, houses, tmp_path):
    write_report(tmp_path / "page", classifier, houses[0], classifier.predict(houses[0]), 0.9)
    text = (tmp_path / "page").read_text("utf-8")
    assert "Confusion" in text
    assert "right in 100%" in text
