import csv
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import thermaflow as tf
from thermaflow.report.page import write_page

pytestmark = pytest.mark.browser
FIGURES = [
    "The conventional cell",
    "Lattice thermal conductivity",
    "Cumulative conductivity",
    "Spectral conductivity",
    "Lifetimes at 300 K",
    "Phonon dispersion",
    "Density of states",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def report(varied):
    return tf.write_report(varied, varied / "report.html")


@pytest.fixture
def page(browser, report):
    problems, page = [], browser.new_page()
    page.set_default_timeout(20_000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda sent: sent.url.startswith("http") and problems.append(sent.url))
    page.goto(report.as_uri())
    yield ready(page)
    page.close()
    assert problems == []


def ready(page, heading=""):
    page.locator("main:visible h1").filter(has_text=heading).wait_for()
    page.wait_for_selector("body[aria-busy=false]")
    return page


def visit(page, name):
    page.get_by_role("link", name="Overview").click()
    page.get_by_label("Name or formula").fill(name[:20])
    page.locator("#table a").filter(has_text=re.compile(f"^{re.escape(name[:2])}")).last.click()
    page.wait_for_selector("#article h1")
    return ready(page).locator("#article")


def names(page):
    return page.locator("#table tbody td:first-child").all_text_contents()


def saved(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label, exact=True).click()
    return download.value


def test_the_keyboard_alone_opens_a_material_and_comes_back(page):
    page.get_by_role("button", name="Warnings").focus()
    for _ in range(4):
        page.keyboard.press("Tab")
    name = page.locator(":focus").text_content()
    assert name == names(page)[3]
    page.keyboard.press("Enter")
    assert ready(page, name).locator("h1:focus").text_content() == name
    page.keyboard.press("End")
    page.wait_for_function("() => scrollY > 0")
    page.go_back()
    page.wait_for_selector("#table a:focus")
    assert page.locator(":focus").text_content() == name


def test_addresses_survive_back_forward_and_reload(page, aluminium):
    page.get_by_label("Elements").fill("al")
    page.get_by_label("Horizontal axis").select_option("density")
    page.get_by_role("button", name="B (GPa)", exact=True).click()
    shown = names(page)
    page.get_by_role("link", name="Al", exact=True).click()
    ready(page, "Al").reload()
    assert page.url.endswith(f"#material={aluminium['material_id']}")
    assert ready(page, "Al").title().startswith("Al ")
    page.go_back()
    page.reload()
    assert names(ready(page)) == shown
    assert "Density (g/cm³)" in page.locator("#map svg").text_content()
    page.go_forward()
    ready(page, "Al").goto(page.url + "0")
    ready(page, "No such material")


def test_filters_sorting_and_pages(page, varied):
    page.get_by_role("button", name="Next").click()
    assert page.locator("#shown").text_content() == "51–64 of 64"
    for _ in range(2):
        page.get_by_role("button", name="B (GPa)", exact=True).click()
    assert names(page)[:2] == ["Zz49", "Zz48"]
    page.get_by_text("Filter by value").click()
    modulus = page.get_by_role("textbox", name="Bulk modulus (GPa)", exact=True)
    modulus.fill("170..999")
    stiff = tf.results(varied, {"bulk_modulus": {"$gte": 170, "$lte": 999}})
    assert names(page) == [row["name"] for row in sorted(stiff, key=lambda r: -r["bulk_modulus"])]
    for typed in (">1,5", "about 3", "9..2"):
        modulus.fill(typed)
        assert "is not a range" in page.get_by_role("alert").text_content()
        assert len(names(page)) == 50
    modulus.fill("")
    page.get_by_label("Elements").fill("-Zn, -al -Cu")
    assert sorted(names(page)) == ["Ag", "Au", "Ni", "Pd", "Pt"]
    page.get_by_label("Elements").fill("NiSn")
    assert 'no material has "NiSn"' in page.get_by_role("alert").text_content()
    page.get_by_label("Elements").fill("")
    page.locator("[name=status]").select_option("unstable")
    assert names(page) == ["Cu"]
    page.get_by_label("Name or formula").fill("nothing")
    assert page.locator("#shown").text_content() == "No material matches the filters."


def test_the_map_follows_the_temperature_and_opens_a_material(page, aluminium):
    page.get_by_label("Name or formula").fill("layered")
    page.locator("[name=T]").select_option("500")
    table = pd.read_csv(saved(page, "Map as CSV").path())
    heading = "Lattice conductivity (W/(m K)) at 500 K"
    assert table[heading].tolist() == pytest.approx([aluminium["kappa"][1]], rel=1e-5)
    page.locator("#map .mark-symbol path").click()
    assert "dashed lines" in ready(page, "layered").locator("#article").text_content()


def test_every_figure_is_drawn_and_saved_with_its_numbers(page, varied):
    visit(page, "Al")
    for title in FIGURES:
        assert page.get_by_role("img", name=title, exact=True).locator(".role-mark path").count()
    file = saved(page, "Phonon dispersion as SVG")
    assert file.suggested_filename == "Al_dispersion.svg"
    drawing = ElementTree.parse(file.path())
    assert {"Al", "Γ", "X", "L"} <= {each.text for each in drawing.findall(".//{*}text")}
    assert sum("mark-line" in each.get("class", "") for each in drawing.iter()) == 3 * 10
    picture = Image.open(saved(page, "Phonon dispersion as PNG").path()).convert("RGB")
    assert (0, 114, 178) in {color for _, color in picture.getcolors(10**6)}
    for title, table in zip(FIGURES[1:], tf.curves(varied, "Al").values(), strict=True):
        numbers = pd.read_csv(saved(page, f"{title} as CSV").path())
        assert list(numbers) == list(table)
        np.testing.assert_allclose(numbers, table, rtol=6e-4, atol=1e-30)


def test_a_large_report_keeps_three_digits(page, varied, tmp_path, monkeypatch):
    monkeypatch.setattr("thermaflow.report.page.MANY", 10)
    page.goto(tf.write_report(varied, tmp_path / "large.html").as_uri())
    visit(ready(page), "Zz49")
    numbers = pd.read_csv(saved(page, "Phonon dispersion as CSV").path())
    np.testing.assert_allclose(numbers, tf.curves(varied, "Zz49")["dispersion"], rtol=1.5e-3)


def test_every_status_explains_itself(page):
    expected = {
        "pending": "Not computed yet",
        "failed": "What to try. Fix the cause",
        "unconverged": "What to try. The relaxation did not end",
    }
    for name, text in expected.items():
        assert text in visit(page, name).text_content()
    page.get_by_role("link", name="Failures").click()
    ready(page, "Failures").get_by_role("link", name="Cu").click()
    assert "Try another polymorph" in ready(page, "Cu").locator("#article").text_content()


def test_a_failed_temperature_is_a_gap_with_its_reason(page, heated):
    page.goto(tf.write_report(heated, heated / "report.html").as_uri())
    assert ready(page).locator("[name=T]").input_value() == "300"
    page.locator("[name=T]").select_option("4000")
    table = pd.read_csv(saved(page, "CSV").path())
    assert table.filter(like="at 4000 K").isna().all(axis=None)
    assert table["Pressure (GPa)"].tolist() == [1]
    gap = page.get_by_role("link", name="no value").first
    assert "not a stable solid" in gap.get_attribute("title")
    gap.click()
    pictures = ready(page, "Al").locator("figure [role=img]").all()
    assert len(pictures) == len(FIGURES) + 6
    assert all(each.locator(".role-mark path").count() for each in pictures)
    drawn = page.get_by_role("img", name="Thermal expansion", exact=True)
    assert (
        drawn.locator(".mark-symbol path").count(),
        drawn.locator(".role-mark line").count(),
    ) == (3, 1)
    page.get_by_role("link", name="Failures").click()
    assert "at 4000 K: not a stable" in ready(page, "Failures").locator("li").text_content()


def test_an_alloy_has_every_figure_with_its_sizes_and_what_scatters_it(page, tmp_path):
    settings = {"preset": "quick", "sampling": {"supercell": 32}, "temperatures": [300, 500]}
    settings |= {"grain_sizes": [0.01, 0.1], "film_thicknesses": [0.01, 0.1]}
    campaign = {"materials": ["fcc:Cu0.5Ni0.5"], "engine": "emt", "properties": "conductivity"}
    tf.run(campaign | {"settings": {"conductivity": settings}}, tmp_path, workers=1)
    page.goto(tf.write_report(tmp_path, tmp_path / "report.html").as_uri())
    article = visit(ready(page), "Cu0.5Ni0.5")
    pictures = article.locator("figure [role=img]").all()
    assert len(pictures) == len(FIGURES) + 1
    assert all(each.locator(".role-mark path").count() for each in pictures)
    assert "All of its disorder" in article.text_content()
    assert len(pd.read_csv(saved(page, "Conductivity by size at 300 K as CSV").path())) == 3 * 2 * 2


def test_warnings_filter_the_overview(page):
    page.locator("[name=warnings]").select_option("metal")
    assert page.locator("#shown").text_content() == "1–50 of 54 that match, of 64"
    page.locator("[name=warnings]").select_option("none")
    assert len(names(page)) == 10
    assert "Al" not in names(page)


def test_names_stay_text(page, odd_name):
    assert odd_name in names(page)
    with saved(page, "CSV").path().open(encoding="utf-8-sig") as file:
        assert {odd_name, "'=1+1"} <= {line[0] for line in csv.reader(file)}
    page.get_by_label("Name or formula").fill("script")
    page.locator("#map .mark-symbol path").hover()
    assert "<img src=x" in page.locator("#vg-tooltip-element").text_content()
    assert visit(page, odd_name).locator("h1").text_content() == odd_name
    file = saved(page, "Density of states as SVG")
    assert re.fullmatch(r"\w[\w.+-]+", file.suggested_filename, re.ASCII)
    assert ElementTree.parse(file.path()).find(".//{*}img") is None
    assert page.locator("img").count() == 0


def test_nothing_is_off_screen_in_a_narrow_window(page, odd_name):
    page.set_viewport_size({"width": 390, "height": 800})
    overflow = "() => document.documentElement.scrollWidth - innerWidth"
    page.reload()
    ready(page).get_by_label("Sort by").select_option("-bulk_modulus")
    assert (names(page)[0], page.evaluate(overflow)) == ("Zz49", 0)
    for heading in ("Failures", "Learning"):
        page.get_by_role("link", name=heading).click()
        assert ready(page, heading).evaluate(overflow) == 0
    visit(page, odd_name)
    assert page.evaluate(overflow) == 0


def test_printing_keeps_every_row_and_column(page):
    count = "window.printed = document.querySelectorAll('#table tbody tr').length"
    page.evaluate(f"() => addEventListener('beforeprint', () => ({count}))")
    assert page.pdf(prefer_css_page_size=True).startswith(b"%PDF")
    assert (page.evaluate("() => printed"), len(names(page))) == (64, 50)
    page.set_viewport_size({"width": 1009, "height": 680})  # within the margins of A4
    page.emulate_media(media="print")
    assert page.locator("#table th").last.is_visible()
    assert page.evaluate("() => document.documentElement.scrollWidth") == 1009


def test_every_learning_figure_is_drawn(page, odd_name, tmp_path):
    known = [{"name": odd_name, "label": n, "held_out": n + 0.5} for n in (1.0, 2.0, 4.0)]
    terms = [{"predictor": odd_name, "standardized_coefficient": -0.5, "frequency": 0.3}]
    path = [{"action": action, "predictor": odd_name, "rmse": 2.0} for action in ("add", "drop")]
    pca = {"names": ["a", "b", odd_name], "known": ["a"], "explained_variance": [0.7, 0.2]}
    study = {
        "name": odd_name,
        "target": odd_name + '\\"',
        "summary": [odd_name, {"headers": [odd_name], "rows": [[odd_name]]}],
        "predictions": known,
        "fit": {"path": path, "terms": terms, "selected": [odd_name]},
        "pca": pca | {"coordinates": [[0, 1], [1, 0], [2, 2]]},
        "picks": [{"name": odd_name}],
        "selection_frequencies": terms,
        "goal": "min",
        "observations": [{"name": odd_name, "value": 1.0, "prediction": p} for p in (None, 2.0)],
    }
    page.goto(write_page(tmp_path / "study.html", [study]).as_uri())
    pictures = ready(page, "Learning").locator("figure [role=img]").all()
    assert len(pictures) == 6
    assert all(each.locator(".role-mark path").count() for each in pictures)
    assert page.locator("img").count() == 0
