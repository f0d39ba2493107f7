import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thermaflow.cli.main import main
from thermaflow.errors import InputError
from thermaflow.formats.tables import read_table
from thermaflow.formats.training_tables import read_dataset, read_labels
from thermaflow.learning.formulas import composition_key

SAVED = {
    "plain": b"formula,Tm\nAl2O3,2327.15\nNaCl,1073.85\n",
    "semicolons": b"Formula;TM\r\nAl2O3;2327,15\r\nNaCl;1.073,85\r\n",
    "tabs in UTF-16": "formula\tTm (K)\nAl₂O₃\t2327.15\nNa Cl\t1073.85\n".encode("utf-16"),
    "byte-order mark": "formula,Tm\nAl2O3,2327.15\nClNa,1073.85".encode("utf-8-sig"),
    "title and gaps": b"Melting points, 2024\n,\nformula,Tm\n\nAl2O3,2327.15\n,\nNaCl,1073.85\n",
    "Celsius from Windows": "formula;Tm [°C]\nAl2O3;2054\nNaCl;800,7\n".encode("cp1252"),
    "Celsius by suffix": b"compound,tm_c\nAl2O3,2054\nNaCl,800.7\nKBr,n/a\n",
    "Fahrenheit": "formula,Tm / °F\nAl2O3,3729.2\nNaCl,1473.26\n".encode(),
    "Celsius from Chinese Excel": "formula,Tm (℃)\nAl2O3,2054\nNaCl,800.7\n".encode("gbk"),
    "Celsius from a Mac": "formula,Tm (°C)\nAl2O3,2054\nNaCl,800.7\n".encode("mac_roman"),
    "Celsius in LaTeX": b"formula,Tm ($^\\circ$C)\nAl2O3,2054\nNaCl,800.7\n",
    "Celsius in HTML": b"formula,Tm (&deg;C)\nAl2O3,2054\nNaCl,800.7\n",
    "Celsius with a zero": b"formula,Tm (0C)\nAl2O3,2054\nNaCl,800.7\n",
    "a row of units": "formula,Tm\n,°C\nAl2O3,2054\nNaCl,800.7\n".encode(),
    "a named row of units": b"formula,x,Tm\nunits,1/K,[degC]\nAl2O3,1,2054\nNaCl,2,800.7\n",
    "phase labels": "formula,Tm\nα-Al2O3,2327.15\nNaCl (B1),1073.85\n".encode(),
    "thousands and a note": b'formula,Tm\nAl2O3,"2,327.15"\nNaCl,1073.85\nSource: a handbook\n',
}


def assert_clean_labels(path):
    formulas, values = zip(*read_labels(path, "Tm"), strict=True)
    assert list(map(composition_key, formulas)) == [composition_key(f) for f in ("Al2O3", "NaCl")]
    assert values == pytest.approx([2327.15, 1073.85])


@pytest.mark.parametrize("kind", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_values(kind, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(SAVED[kind])
    assert_clean_labels(path)


def test_a_workbook_is_read_from_the_sheet_that_has_the_column(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet()
    for row in (
        ["Title"],
        [],
        [None, "Formula", "Tm (°C)"],
        [1, "Al2O3", 2054],
        [2, "NaCl", "800,7"],
    ):
        sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    assert_clean_labels(tmp_path / "table.xlsx")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", 'formula,Tm\nMgO,"3,098"\n', "line 2: '3,098' in Tm could have a decimal mark"),
        ("t.csv", "formula;Tm\nAl;933,5\nSi;1687.15\n", "mixes decimal points and commas"),
        ("t.csv", "formula,Tm\nAl,933,5\nSi,1687\n", "line 2 has 3 cells"),
        ("t.csv", "formula,Tm\nAl,about 900\n", "line 2: 'about 900' in Tm is not a number"),
        ("t.csv", "formula,Tm\nnacl,1074\n", "line 2: 'nacl' is not a chemical formula"),
        ("t.csv", "formula,Tm (K),Tm (°C)\nAl,933,660\n", "could be either"),
        ("t.csv", "formula,Tm (K)\n,°C\nAl,660\n", "row of units says '°C' under"),
        ("t.csv", "formula,Tm (¢ª)\nAl,660\n", "encoding may have garbled"),
        ("t.csv", "formula,Tm (?C)\nAl,660\n", "encoding may have garbled"),
        ("t.csv", "formula,Tm\nAl,melts\nSi,1687\n", "line 2: 'melts' in Tm is not a number"),
        ("t.csv", "formula,T\nAl,933\n", "no column 'Tm'. Its columns: formula, T"),
        ("t.csv", "Tm," + "x," * 3000, "too large"),
        ("t.xlsx", "formula,Tm\n", "not a readable table"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(name, text, message, tmp_path):
    (path := tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        read_labels(path, "Tm")


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=8), st.sampled_from(".,"))
def test_numbers_survive_either_decimal_mark(tmp_path_factory, values, mark):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    cells = [f"{value:.16e}".replace(".", mark) for value in values]
    path.write_text("a;b\n" + "".join(f"x;{cell}\n" for cell in cells))
    assert read_table(path, "b").numbers(1) == values


def test_default_predictors_leave_out_row_numbers_text_and_the_target_in_another_unit(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(
        "ID,x,expansion ppm/°C,lab,Tm (K),Tm (°C)\n1,2,9,a,500,227\n2,3,8,b,600,327\n", "utf-8"
    )
    data = read_dataset(path, "Tm (K)").data
    assert data.predictors == ("x", "expansion ppm/°C")
    assert data.X.tolist() == [[2, 9], [3, 8]]


def test_a_labelled_formula_with_no_value_is_predicted_and_its_reading_is_told(tmp_path):
    (path := tmp_path / "t.csv").write_text("formula,Tm\nK,\nNaCl,1074\nrutile TiO2,\nSiC 4H,\n")
    table = read_dataset(path, "Tm")
    assert [each.formula for each in table.data.samples] == ["K", "NaCl", "TiO2", "SiC"]
    assert table.notes == ["read rutile TiO2 as TiO2, SiC 4H as SiC"]


@pytest.mark.parametrize(
    ("title", "transform"),
    [
        ("a", lambda y: np.log10(y).round(2)),
        ("b", lambda y: (1000 / y).round(3)),
        ("c", lambda y: np.sqrt(y).round(1)),
        ("d", lambda y: (y - 273.15).round()),
        ("e", lambda y: y * 8.617e-5),
        ("f", lambda y: np.exp(y / 1000)),
        ("rank of Tm", lambda y: y.argsort().argsort()),
    ],
)
def test_a_transform_of_the_target_is_no_predictor_but_a_close_law_is(tmp_path, title, transform):
    rng = np.random.default_rng(0)
    target = rng.uniform(500, 3000, 12).round()
    law = (target / 370 * rng.normal(1, 0.005, 12)).round(3)
    rows = np.column_stack([law, transform(target), target])
    np.savetxt(path := tmp_path / "t.csv", rows, "%.8g", ",", header=f"E,{title},Tm", comments="")
    table = read_dataset(path, "Tm")
    assert table.data.predictors == ("E",)
    assert table.notes == [f"the column {title} is not used: it is a transform of the target"]
    chosen = read_dataset(path, "Tm", [title])
    assert chosen.data.predictors == (title,)
    assert "transform of the target" in chosen.notes[0]


def run_json(capsys, *words):
    assert main([*map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def lab_table(tmp_path):
    noise = np.random.default_rng(0).normal(size=12) / 100
    lines = [f"run {x},{x},1,{2 * x + 5 + noise[x]}" for x in range(12)]
    extra = [lines[0], "gap,,1,9", "near,5.5,1,", "far,30,1,", "below,-3,1,"]
    (path := tmp_path / "lab.csv").write_text("\n".join(["name,x,same,y", *lines, *extra]))
    return path


def test_learn_predicts_unlabelled_rows_and_accounts_for_the_rest(lab_table, capsys):
    study = run_json(capsys, "learn", lab_table, "--target", "y", "--model", "ols")
    near, far, _ = study["predictions"][-3:]
    assert (near["prediction"], far["prediction"]) == pytest.approx((16, 65), abs=0.1)
    assert (near["extrapolation"], far["extrapolation"][:7]) == (None, "x is 30")
    assert study["training_rows"] == 12
    assert study["constant_predictors"] == ["same"]
    reasons = [each["reason"] for each in study["left_out"]]
    assert reasons == ["it repeats an earlier row", "it has no x"]


@pytest.mark.parametrize(("goal", "expected"), [("max", "far"), ("min", "below")])
def test_suggest_follows_the_trend(lab_table, capsys, goal, expected):
    found = run_json(capsys, "suggest", lab_table, "--target", "y", "--goal", goal)
    assert found["suggestions"][0]["name"] == expected


def test_ternaries_get_general_predictors_but_not_the_papers(tmp_path, capsys):
    formulas = ["SrTiO3", "BaTiO3", "CaTiO3", "MgAl2O4", "ZrSiO4", "LiNbO3", "KNbO3", "CaCO3"]
    path = tmp_path / "t.csv"
    path.write_text("formula,y\n" + "".join(f"{f},{i + 1}\n" for i, f in enumerate(formulas)))
    study = run_json(capsys, "learn", path, "--target", "y", "--model", "pls")
    assert "ionicity" in study["predictors"]
    assert main(["learn", str(path), "--target", "y", "--predictors", "elemental"]) == 2
    assert "binary compounds only" in capsys.readouterr().err
