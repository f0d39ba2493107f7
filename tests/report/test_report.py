import itertools
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import METALS, alloy, thermaflow_json
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import thermaflow as tf
from thermaflow.material import Material, to_plain
from thermaflow.report.learning_figures import expected_best

HOSTILE = '</script><img src=x onerror="document.title=1"> =$a.b /*data*/'


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=6))
def test_expected_best_equals_the_mean_over_every_order(values):
    orders = np.array(list(itertools.permutations(values)))
    expected = np.maximum.accumulate(orders, axis=1).mean(axis=0)
    np.testing.assert_allclose(expected_best(np.array(values)), expected, atol=1e-9)


def test_a_report_is_one_file_in_which_names_cannot_end_a_script(tmp_path):
    material = Material(HOSTILE, to_plain(alloy("Cu", "Au")))
    tf.run({"materials": [material], "engine": "emt", "properties": ["relaxation"]}, tmp_path)
    assert thermaflow_json("report", tmp_path) == {"report": str(tmp_path / "report.html")}
    page = (tmp_path / "report.html").read_text()
    assert page.count("</script>") == 3
    assert "<img" not in page
    assert "<link" not in page
    assert "<script src" not in page


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    materials = [Material(HOSTILE, to_plain(alloy("Cu", "Au"))), "bcc:Cu"]
    materials += [f"fcc:{metal}" for metal in METALS]
    learning = [
        {"method": "kriging", "target": "bulk_modulus", "start": 4, "budget": 9, "name": "search"},
        {"target": "bulk_modulus", "model": "stepwise", "predictors": ["cohesive_energy"]},
    ]
    campaign = {"materials": materials, "engine": "emt"}
    properties = ["bulk_modulus", "cohesive_energy", "elasticity"]
    tf.run(campaign | {"properties": properties, "learning": learning}, folder)
    settings = {"conductivity": {"mesh": 8, "sampling": {"supercell": 64, "error_target": None}}}
    heat = {"materials": ["fcc:Al"], "properties": ["conductivity"], "settings": settings}
    tf.run(campaign | heat, folder)
    return tf.write_report(folder, folder / "report.html")


@pytest.fixture
def page(report):
    from playwright.sync_api import sync_playwright

    problems = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda sent: sent.url.startswith("http") and problems.append(sent.url))
        page.goto(report.as_uri())
        yield page
    assert problems == []


def names(page):
    return page.locator("#table tbody td:first-child").all_text_contents()


@pytest.mark.browser
def test_the_table_sorts_filters_and_keeps_names_as_text(page, report):
    assert HOSTILE in names(page)
    assert (page.title(), page.locator("img").count()) == ("thermaflow report", 0)
    assert "eigenvalue" in page.locator("#problems").text_content()
    page.get_by_role("button", name="B (GPa)", exact=True).click()
    assert (names(page)[0], names(page)[-1]) == ("Al", "Pt")
    page.get_by_label("Filter B (GPa)").fill(">170")
    stiff = tf.results(report.parent, {"bulk_modulus": {"$gt": 170}})
    assert names(page) == [row["name"] for row in sorted(stiff, key=lambda r: r["bulk_modulus"])]
    page.get_by_label("Filter name").fill("p")
    assert names(page) == ["Pd", "Pt"]


@pytest.mark.browser
def test_figures_are_drawn_and_saved(page):
    for title in ["Parity", "Stepwise path", "Kriging against random"]:
        assert page.get_by_role("img", name=title).count() == 1
    page.get_by_role("cell", name="Al", exact=True).first.click()
    dispersion = page.locator("figure", has=page.get_by_role("img", name="Dispersion"))
    saved = {}
    for kind in ("SVG", "PNG"):
        with page.expect_download() as download:
            dispersion.get_by_role("button", name=kind).click()
        saved[kind] = download.value.path()
    assert len(ElementTree.parse(saved["SVG"]).findall("{*}polyline")) == 3  # one atom's bands
    picture = Image.open(saved["PNG"]).convert("RGB")
    assert (0, 114, 178) in {color for _, color in picture.getcolors(10**6)}
    for title in ["Conductivity", "Cumulative conductivity"]:
        assert page.get_by_role("img", name=title, exact=True).count() == 1
