"""Results at temperature: gaps, warnings, pressure, and what each preset includes."""

import copy
import json
import re

import numpy as np
import pandas as pd
import pytest
from pymatgen.core import Structure

import thermaflow as tf
from thermaflow.cli.main import main
from thermaflow.cli.tables import print_rows
from thermaflow.properties import cautions as stored
from thermaflow.properties.conductivity import ConductivityMaker
from thermaflow.report.material import figures_in, material_sections
from thermaflow.report.methods import Methods
from thermaflow.report.overview import overview
from thermaflow.report.trust import cautions, left_out
from thermaflow.studies.melting.caution import near_melting


@pytest.fixture
def row(heated):
    return tf.results(heated)[0]


def prose(row, store):
    blocks = [b for each in material_sections(row, tf.open_store(store)) for b in each["blocks"]]
    return " ".join(str(each) for each in blocks if isinstance(each, str) or "spec" not in each)


def test_curves_keep_each_value_with_its_temperature(heated, row):
    tables = tf.curves(heated, "Al")
    assert row["kappa"][0] is None
    kappa = tables["kappa"].set_index("temperature_K")
    assert kappa["kappa_W_mK"].dropna().to_dict() == dict(
        zip((100, 300, 600), row["kappa"][1:], strict=True)
    )
    assert kappa["reason"].dropna().to_dict() == {4000: row["kappa_reasons"][0]}
    ends = tables["cumulative_kappa"].groupby("temperature_K")["kappa_W_mK"].last()
    assert ends.to_dict() == pytest.approx(kappa["kappa_W_mK"].dropna().to_dict())
    alpha = tables["thermal_expansion"]["thermal_expansion_1e-6_K"][1:]
    np.testing.assert_allclose(alpha, 1e6 * np.array(row["thermal_expansion"][1:]))
    states = tables["density_of_states"]
    area = states["states_per_THz"].sum() * states["frequency_THz"].diff().mean()
    assert area == pytest.approx(3, rel=0.01)


def test_a_large_report_shows_the_lifetimes_that_it_names(heated, row):
    drawn = figures_in(material_sections(row, tf.open_store(heated), most_modes=2000))
    [modes] = [each for each in drawn if each["name"] == "modes"]
    whole = tf.curves(heated, "Al")["modes"].query("temperature_K == 300")
    assert modes["title"] == "Lifetimes at 300 K"
    np.testing.assert_allclose(modes["table"]["lifetime_ps"][0], whole["lifetime_ps"])


def test_the_page_and_the_terminal_say_each_thing_once(heated, row, capsys):
    print_rows([row])
    terminal, page = " ".join(capsys.readouterr().out.split()), prose(row, heated)
    for text in (terminal, page):
        assert text.count(row["kappa_reasons"][0]) == 1
        assert len(re.findall("a metal|are metals", text)) == 1
        assert "Ask for lower temperatures" in text
        assert not re.search(r"None|nan\b", text)
    assert "at 300 K under 1 GPa is" in page
    assert "P (GPa)" in terminal
    assert "α (10⁻⁶/K)" in terminal
    assert f" {1e6 * row['thermal_expansion'][2]:.4g} " in terminal
    assert not re.search("under 0|Enthalpy|Pressure", prose(row | {"pressure": 0.0}, heated))


def test_every_stored_warning_has_a_topic_and_the_conductivitys_prevails(row):
    state = {"anharmonicity": 0.1, "lindemann_ratio": 0.2, "temperature": 600, "is_metal": False}
    hot = state | {"anharmonicity": 0.9, "temperature": 900}
    row["phonons_warnings"] = [*stored.at_temperatures([state, hot], False), "Something new."]
    row["kappa_warnings"] += stored.at_temperatures([state | {"overdamped": 0.5}, hot], False)
    row["thermal_expansion_warnings"] = list(near_melting([state]))
    assert cautions(row)["anharmonic"].startswith("At 600 and 900 K")
    [topics] = overview([row], {})["rows"]["warnings"]
    expected = {
        "failed temperature",
        "metal",
        "phase change",
        "anharmonic",
        "near melting",
        "other",
    }
    assert set(topics) - {"poorly converged"} == expected


def test_the_default_cites_its_physics_and_describes_shared_forces_once(row):
    methods = Methods(row)
    assert {"feng2016", "guo2024", "shulumba2017"} <= set(methods.cited)
    assert methods.text.count("were fitted") == 1
    for said in ("fourth-order", "under 1 GPa", "constants of 300 K", "Electrons were not"):
        assert said in methods.text
    assert not re.search("Four-phonon|expansion|with temperature", " ".join(left_out(row)))


@pytest.mark.parametrize(
    ("preset", "kelvin", "said", "missing"),
    [
        ("quick", 300, "self-consistently from a harmonic", "lattice and force constants"),
        ("three_phonon", 0, "displacements of 0.02 Å", "Four-phonon scattering and thermal"),
        ("paper", 300, "drawn from a harmonic", "Four-phonon scattering and thermal"),
    ],
)
def test_other_presets_claim_only_what_they_include(heated, row, preset, kelvin, said, missing):
    row, is_full = copy.deepcopy(row), preset == "quick"
    row["properties"]["conductivity"]["settings"] = ConductivityMaker(preset=preset).settings()
    row |= {"sampling_temperature": kelvin, "four_phonon": is_full}
    row["cutoffs"] = row["cutoffs"][: 2 + is_full]
    own = row | {"properties": {k: row["properties"][k] for k in ("relaxation", "conductivity")}}
    methods = Methods(own)
    assert said in methods.text
    assert [key in methods.cited for key in ("feng2016", "shulumba2017")] == [is_full] * 2
    assert ("thermal stress" in methods.text) == ("fourth-" in methods.text) == is_full
    assert missing in " ".join(left_out(own))
    assert "scaled" not in methods.text
    assert Methods(row).text.count("were fitted") == 2  # the phonons have forces of their own


def test_the_files_for_a_paper_hold_the_gap_and_the_warnings(heated, row, tmp_path):
    tf.export_results(heated, "Al", tmp_path)
    methods = (tmp_path / "Al_methods.txt").read_text()
    assert methods.count("No value at 4000 K") == methods.count("probably a metal") == 1
    numbers = pd.read_csv(tmp_path / "Al_properties.csv").set_index(["quantity", "temperature_K"])
    assert numbers.loc[("entropy", 4000), "description"].endswith(row["phonons_reasons"][0])
    assert numbers.loc[("thermal_expansion", 300), "value"] == pytest.approx(
        row["thermal_expansion"][2]
    )
    assert (tmp_path / "Al_heat_capacity.pdf").exists()


def test_export_takes_the_nearest_sampled_temperature(heated, row, tmp_path, capsys):
    command = ["export", str(heated), "--material", "Al", "--json", "--to"]
    for asked, place in (([], 1), (["--temperature", "590"], 3)):
        folder = tmp_path / str(place)
        assert main([*command, str(folder), *asked]) == 0
        assert json.loads(capsys.readouterr().out)["temperature"] == row["temperatures"][place]
        cell = Structure.from_str((folder / "infile.ucposcar").read_text(), "poscar")
        assert cell.volume == pytest.approx(row["thermal_volume"][place], rel=0.01)
    for bad in (["nan"], ["-1"], ["300", "--format", "results"]):
        assert main([*command, str(tmp_path / "bad"), "--temperature", *bad]) == 2
        assert "--temperature" in capsys.readouterr().err


def test_phonons_and_expansion_need_no_conductivity(tmp_path):
    words = "compute fcc:Cu --engine emt --properties thermal_expansion,phonons --temperature 250"
    words += " --set phonons.sampling.supercell=32 --set thermal_expansion.sampling.supercell=32"
    assert main([*words.split(), "--workers", "1", "--out", str(tmp_path)]) == 0
    [row] = tf.results(tmp_path)
    assert row["temperatures"] == [250]
    text = prose(row, tmp_path)
    assert "With the force constants of 250 K" in text
    assert "At 250 K the linear expansion coefficient" in text
    assert text.count("were fitted") == 1
    assert "κ" not in text
