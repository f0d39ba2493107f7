"""What the report and the exported files say. test_browser.py opens the page."""

import copy
import itertools
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import spglib
from ase.spacegroup import crystal
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pymatgen.core import Structure

import thermaflow as tf
from thermaflow.cli.main import main
from thermaflow.cli.tables import print_rows
from thermaflow.documents import Document, Values, quantity
from thermaflow.material import to_plain
from thermaflow.physics.symmetry import find_symmetry, standard_primitive
from thermaflow.properties.base import PropertyMaker
from thermaflow.properties.registry import PROPERTIES
from thermaflow.report import quantities
from thermaflow.report.advice import advice
from thermaflow.report.blocks import number
from thermaflow.report.crystal import crystal_section
from thermaflow.report.learning_figures import expected_best, learning_section
from thermaflow.report.material import figures_in, material_sections
from thermaflow.report.methods import Methods
from thermaflow.report.overview import overview, predictions_by_row
from thermaflow.report.quantities import target_label
from thermaflow.report.references import WORKS, as_bibtex


def words(row, store, predictions=()):
    sections = material_sections(row, tf.open_store(store), predictions)
    blocks = [block for each in sections for block in each["blocks"]]
    return " ".join(str(each) for each in blocks if isinstance(each, str) or "spec" not in each)


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=6))
def test_expected_best_equals_the_mean_over_every_order(values):
    orders = np.array(list(itertools.permutations(values)))
    expected = np.maximum.accumulate(orders, axis=1).mean(axis=0)
    np.testing.assert_allclose(expected_best(np.array(values)), expected, atol=1e-9)


@given(st.floats(-1e9, 1e9), st.integers(2, 4))
def test_a_printed_number_keeps_its_digits(value, digits):
    assert float(number(value, digits)) == pytest.approx(value, rel=0.51 * 10 ** (1 - digits))


@pytest.mark.parametrize(
    ("group", "cell"),
    [
        (2, [4, 5, 6, 95, 100, 105]),
        (12, [7, 4, 5, 90, 100, 90]),
        (38, [4, 5, 7, 90, 90, 90]),
        (63, [4, 7, 5, 90, 90, 90]),
        (139, [4, 4, 9, 90, 90, 90]),
        (166, [4, 4, 19, 90, 90, 120]),
        (194, [4, 4, 7, 90, 90, 120]),
        (225, [9, 9, 9, 90, 90, 90]),
    ],
)
def test_the_conventional_cell_is_spglibs(group, cell):
    sites = [(0, 0, 0), (0.13, 0.27, 0.39), (0.31, 0.08, 0.17)]
    atoms = crystal(["Cu", "O", "S"], sites, spacegroup=group, cellpar=cell)
    atoms = standard_primitive(atoms, 1e-3)
    row = {"structure": to_plain(atoms), "formula": "", "space_group_number": group}
    text, picture, *_ = crystal_section(row | {"space_group": find_symmetry(atoms).symbol})
    plain = atoms.cell.array, atoms.get_scaled_positions(), atoms.numbers
    lattice, places, _ = spglib.standardize_cell(plain)
    atoms.cell = lattice
    shown = [float(each) for each in re.findall(r"[\d.]*\d", text.partition("a, b, c")[2])]
    assert shown == pytest.approx(atoms.cell.cellpar(), rel=1e-3)
    on_faces = np.isclose(places, np.rint(places), atol=1e-6).sum(axis=1)
    assert len(picture["table"]["element"]) == (2**on_faces).sum()


@pytest.mark.parametrize("version", [1, 2])
def test_curves_are_tidy_and_add_up_to_the_printed_conductivity(released, version):
    [row], tables = (
        tf.results(released[version], {"name": "Al"}),
        tf.curves(released[version], "Al"),
    )
    assert tables["kappa"]["kappa_W_mK"].tolist() == row["kappa"]
    ends = tables["cumulative_kappa"].groupby("temperature_K")["kappa_W_mK"].last()
    assert ends.tolist() == pytest.approx(row["kappa"])
    states, spectral = tables["density_of_states"], tables["spectral_kappa"]
    step = states["frequency_THz"].diff().mean()
    assert states["states_per_THz"].sum() * step == pytest.approx(3, rel=0.02)
    areas = spectral.groupby("temperature_K")["kappa_W_mK_THz"].sum() * step
    assert areas.tolist() == pytest.approx(row.get("kappa_particle", row["kappa"]), rel=0.02)
    assert set(tables["dispersion"]["band"]) == {1, 2, 3}


def test_the_cumulative_curve_ends_at_an_extrapolated_conductivity(released, aluminium):
    more = {name: [each + 1 for each in aluminium[name]] for name in ("kappa", "kappa_particle")}
    drawn = figures_in(material_sections(aluminium | more, tf.open_store(released[2])))
    [curve] = [each for each in drawn if each["name"] == "cumulative_kappa"]
    assert curve["table"]["kappa_W_mK"][:, -1] == pytest.approx(more["kappa"])
    factor = more["kappa_particle"][0] / aluminium["kappa_particle"][0]
    assert f"multiplied by {factor:.3f}" in curve["caption"]


def test_each_interval_is_called_what_it_is(released, aluminium):
    aluminium = aluminium | {"kappa_warnings": None}  # so that the report infers them
    text = words(aluminium, released[2])
    assert "(guessed 90% interval: 3.0 to 21)" in text
    for said in ("lattice part only", "poorly converged", "toy potential", "Four-phonon"):
        assert said in text
    assert not re.search(r"typical_error|polar|None|kappa_", text)
    calibrated = aluminium | {"kappa_interval_calibrated": True, "elements": ["Si"]}
    assert "(90% interval: 3.0 to 21)" in (text := words(calibrated, released[2]))
    assert "are metals" not in text
    [old] = tf.results(released[1], {"name": "Al"})
    assert "(numerical error alone: " in (text := words(old, released[1]))
    assert "90%" not in text


def test_a_row_of_format_1_that_never_started_is_shown(released, capsys):
    row = {"name": "KCl", "material_id": "k", "engine_label": "", "status": "pending"}
    row["properties"] = {"elasticity": {"status": "pending", "reason": None, "key": None}}
    assert "Not computed yet: elasticity" in words(row, released[1])
    assert overview([row], {})["rows"]["status"] == ["pending"]
    print_rows([row])
    assert "pending" in capsys.readouterr().out


def test_a_new_property_is_shown_from_its_document_alone(released, aluminium, monkeypatch):
    class Expansion(Values):
        expansion: list[float] = quantity("ppm/K", "Linear", series=True, title="Thermal expansion")

    class Maker(PropertyMaker):
        document = Document[Expansion]

    monkeypatch.setitem(PROPERTIES, "expansion", "")
    known = quantities.maker_class
    monkeypatch.setattr(quantities, "maker_class", lambda k: known(k) if PROPERTIES[k] else Maker)
    row = copy.deepcopy(aluminium) | {"expansion": [1e-5, 2e-5, 3e-5]}
    row["properties"]["expansion"] = {"status": "ok"}
    *_, drawn = figures_in(material_sections(row, tf.open_store(released[2])))
    assert drawn["spec"]["layer"][0]["encoding"]["y"]["title"] == "Thermal expansion (ppm/K)"
    assert "['500', '2.000e-05']" in words(row, released[2])
    assert overview([row], {})["columns"][-1]["values"] == [row["expansion"]]


@pytest.mark.parametrize("version", [1, 2])
def test_a_fit_is_never_shown_as_a_prediction(released, version):
    store = released[version]
    rows, [study] = tf.results(store), tf.learning_results(store)
    predictions = predictions_by_row(rows, [study])
    known = next(each for each in study["predictions"] if each["name"] == "Al")
    place = [row["name"] for row in rows].index("Al")
    column = overview(rows, predictions)["columns"][-1]
    assert column["label"] == "Predicted: Bulk modulus (GPa)"
    assert column["values"][place] == pytest.approx(known["held_out"], rel=1e-5)
    assert "is a fit" in words(rows[place], store, predictions[known["material_id"]])


def test_a_search_is_not_credited_with_its_random_start():
    found = [("A", 5.0, None), ("B", 9.0, None), ("C", 7.0, 8.0)]
    seen = [dict(zip(("name", "value", "prediction"), each, strict=True)) for each in found]
    study = {"name": "s", "target": "kappa_500K", "engine_id": "e", "goal": "max", "summary": ["x"]}
    _, history, *notes = learning_section(study | {"observations": seen, "best": seen[1]})["blocks"]
    assert history["caption"] == "The best is B, with 9. It was drawn at random."
    assert history["headings"]["y"] == "Lattice conductivity at 500 K (W/(m K))"
    assert "the search found none better" in notes[0]
    assert target_label(study | {"labels": "mine.csv"}) == "kappa_500K"  # in an unknown unit


@pytest.mark.parametrize(
    ("label", "fidelity", "cited"),
    [
        ("emt", "potential", {"jacobsen1996"}),
        ("sevennet 7net-l3i5", "potential", {"park2024"}),
        (
            "nequix-oam-1-pft + PBEsol correction",
            "potential",
            {"koker2025", "koker2026", "perdew2008"},
        ),
        ("my.Calculator", "potential", set()),
        ("vasp PBE", "dft", {"kresse1996", "perdew1996"}),
        ("espresso PBEsol", "dft", {"giannozzi2009", "perdew2008"}),
        (
            "sevennet 7net-0 anchored to gpaw PBE",
            "anchored",
            {"park2024", "mortensen2024", "perdew1996"},
        ),
    ],
)
def test_methods_cite_what_was_used(aluminium, label, fidelity, cited):
    row = copy.deepcopy(aluminium) | {
        "engine_label": label,
        "fidelity": fidelity,
        "anchor_cells": 9,
    }
    row["properties"]["elasticity"]["status"] = "unstable"
    row["properties"]["conductivity"]["settings"] |= {"isotopes": False, "solver": "rta"}
    methods = Methods(row)
    assert set(methods.cited) == cited | {
        "togo2024",
        "hellman2013a",
        "hellman2013b",
        "shulumba2017",
        "isaeva2019",
        "feng2016",
        "guo2024",
    }
    assert ("density functional" in methods.text) == (fidelity != "potential")
    assert "relaxation-time approximation" in methods.text
    assert "extrapolated" not in methods.text  # its mesh was given


def test_methods_say_that_an_estimate_is_a_prediction(aluminium):
    row = copy.deepcopy(aluminium)
    row["properties"]["estimates"] = row["properties"]["relaxation"]
    assert "not calculated" in Methods(row).text
    assert set(Methods(row).cited) - set(Methods(aluminium).cited) == {"ohnishi2025"}


def test_every_reference_is_valid_bibtex():
    import bibtexparser  # which pymatgen brings

    entries = bibtexparser.loads("".join(map(as_bibtex, WORKS))).entries
    assert [each["ID"] for each in entries] == list(WORKS)
    assert all(each["doi"].startswith("10.") and each["year"].isdigit() for each in entries)


@pytest.mark.parametrize(
    ("status", "reason", "expected"),
    [
        ("unstable", "the elastic tensor has an eigenvalue of -1.51 GPa", "another polymorph"),
        ("unstable", "dynamically unstable: imaginary frequency 1.20i THz", "lower symmetry"),
        ("unconverged", "not converged after 500 steps: force", "relaxation.max_steps"),
        (
            "failed",
            "its process was killed, which often means that memory ran out",
            "fewer workers",
        ),
        ("no value", "not a stable solid at 900 K: it expands without limit", "lower temperatures"),
        ("no value", "something new", "other temperatures"),
        ("failed", "KeyError: 1", "--retry-failed"),
    ],
)
def test_a_failure_says_what_to_try(status, reason, expected):
    assert expected in advice(status, reason)


def test_export_writes_the_files_for_a_paper_and_a_name_stays_text(varied, odd_name, tmp_path):
    folder = tmp_path / "paper"
    command = ["export", str(varied), "--material", odd_name, "--format", "results"]
    assert main([*command, "--to", str(folder)]) == 0
    assert list(tmp_path.iterdir()) == [folder]
    assert all(re.fullmatch(r"\w[\w.+-]+", path.name, re.ASCII) for path in folder.iterdir())

    def file(ending):
        return min(folder.glob(f"*_{ending}"), key=lambda path: len(path.name))

    [row], read = tf.results(varied, {"name": odd_name}), Structure.from_file(file("relaxed.cif"))
    assert (read.formula, read.volume / 4) == ("Al4", pytest.approx(row["volume_per_atom"]))
    for name, table in tf.curves(varied, odd_name).items():
        np.testing.assert_allclose(pd.read_csv(file(f"{name}.csv")), table, rtol=1e-5)
        assert file(f"{name}.pdf").read_bytes().startswith(b"%PDF")
        picture = Image.open(file(f"{name}.png"))
        assert picture.width / picture.info["dpi"][0] * 25.4 == pytest.approx(85, abs=1)
        texts = [each.text for each in ElementTree.parse(file(f"{name}.svg")).findall(".//{*}text")]
        assert any(each.startswith(odd_name[:20]) for each in texts if each)
    numbers = pd.read_csv(file("properties.csv")).set_index("quantity")
    assert numbers.loc["bulk_modulus", "value"] == pytest.approx(row["bulk_modulus"])
    bibliography = file("references.bib").read_text()
    assert bibliography.count("@") == len(re.findall(r"^\[", file("methods.txt").read_text(), re.M))
    assert "script" not in bibliography
    assert main([*command, "--to", str(folder)]) == 2  # nothing is overwritten


@pytest.mark.parametrize(
    ("name", "message"),
    [("Cu", "several materials.*fcc:Cu"), ("Xx", "no material"), ("pending", "no results")],
)
def test_export_names_what_is_wrong(varied, tmp_path, name, message):
    with pytest.raises(tf.InputError, match=message):
        tf.export_results(varied, name, tmp_path / "paper")
    assert not (tmp_path / "paper").exists()


def test_a_report_is_one_file_in_which_names_cannot_end_a_script(varied, tmp_path):
    page = tf.write_report(varied, tmp_path / "report.html").read_text("utf-8")
    assert page.count("</script>") == 4
    assert not re.search("<img src=x|<link|<script src", page)
