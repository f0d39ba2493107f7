import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymatgen.core import Composition, Element

from thermaflow.errors import InputError
from thermaflow.learning.formulas import atomic_fractions

SPELLINGS = {
    "Al2O3": ["α-Al2O3", "alpha-Al2O3", "Al₂O₃ (corundum)", "αAl2O3", "Al2O3-α", "Al 2 O 3"],
    "TiO2": ["TiO2 (rutile)", "Rutile TiO2", "TiO2(s)", "Ti(IV)O2", "TiO2, brookite", "Ti⁴⁺O₂"],
    "ZnS": ["ZnS (B3)", "ZnS(wurtzite)", "w-ZnS", "ZnS (zinc blende)", "ZnS (cF8)", "ZnS (ZB)"],
    "SiC": ["SiC 4H", "4H-SiC", "SiC-6H", "6H SiC", "SiC (3C)", "β-SiC (cubic)"],
    "BN": ["h-BN", "cBN", "BN (hexagonal)"],
    "Fe": ["Fe (BCC)", "Fe(bcc)", "Fe A2", "α-Fe (HT)"],
    "Fe3O4": ["Fe(II)Fe(III)2O4", "Fe(II,III)3O4", "FeO·Fe2O3", "FeO.Fe2O3", "Fe(2+)Fe(3+)2O4"],
    "CuCl": ["Cu(I)Cl", "CuCl (I)", "Cu⁺Cl⁻"],
    "CuSO9H10": ["CuSO4·5H2O", "CuSO4.5H2O", "CuSO4 * 5 H2O", "CuSO4 5H2O", "CuSO4(H2O)5"],
    "Ca2S2O9H2": ["CaSO4·0.5H2O", "CaSO4.0.5H2O", "CaSO4·½H2O", "2CaSO4·H2O"],
    "Al6Si2O13": ["3Al2O3·2SiO2", "3Al2O3.2SiO2"],
    "Ca5P3O13H": ["Ca5(PO4)3(OH)", "Ca5 (P O4)3 (OH)"],
    "CaCO3": ["Ca(CO3)", "Ca CO3", "CaCO3 (calcite)"],
    "MgB2": ["Mg B2"],
    "VI3": ["VI3"],
    "C": ["C60", "C (diamond)"],
    "Y2Ba4Cu6O13": ["YBa2Cu3O6.5"],
    "Li13Al3Ti17P30O120": ["Li1.3Al0.3Ti1.7(PO4)3"],
}


@pytest.mark.parametrize(("plain", "typed"), [(k, v) for k in SPELLINGS for v in SPELLINGS[k]])
def test_a_formula_as_tables_print_it_gives_its_atoms(plain, typed):
    expected = Composition(plain).fractional_composition.get_el_amt_dict()
    assert dict(atomic_fractions(typed)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        *((each, "label") for each in ("ZnS(B3)", "NiAl B2", "Fe 3C", "NaI(Tl)", "MgO (NaCl)")),
        *((each, "label") for each in ("CuSO4 (pentahydrate)", "Na nitrite", "BN H", "C (CVD)")),
        *((each, "label") for each in ("ZnO NP", "CVD SiC", "Bi2Te3(SPS)", "Si NW")),
        ("Fe3+2O3", "charge"),
        ("FeIIO", "oxidation state"),
        ("Fe0·95O", "decimal point"),
        ("AlF3.3NaF", "decimal point"),
        ("Fe0,95O", "comma"),
        ("Fe.95O", "unclear dot"),
        ("Fe1-xO", "variable amount"),
        ("Si:P", "character ':'"),
        ("Si02", "zero"),
        ("Al203", "zero"),
        ("¹³C", "raised number"),
        ("nacl", "usual capitals"),
    ],
)
def test_an_unclear_formula_is_refused_for_its_true_cause(typed, cause):
    with pytest.raises(InputError, match=cause):
        atomic_fractions(typed)


ELEMENTS = st.sampled_from([Element.from_Z(z).symbol for z in range(1, 95)])
AMOUNTS = st.sampled_from([1, 2, 3, 12, 0.5, 1.75])


@given(st.dictionaries(ELEMENTS, AMOUNTS, min_size=1, max_size=4), st.sampled_from(["", " "]))
def test_a_plain_formula_is_never_taken_for_a_label(amounts, space):
    typed = space.join(f"{symbol}{amount}" for symbol, amount in amounts.items())
    total = sum(amounts.values())
    assert dict(atomic_fractions(typed)) == pytest.approx(
        {k: v / total for k, v in amounts.items()}
    )
