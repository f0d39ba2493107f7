import pytest
from ase.formula import Formula

from thermaflow.properties.cautions import at_temperatures
from thermaflow.properties.metals import is_metallic, is_probably_metal
from thermaflow.structures.inputs import as_material


@pytest.mark.parametrize(
    "formula",
    [
        "Cu",
        "Sb",
        "NiAl",
        "TiN",
        "Cu2MnAl",
        "LaS",
        "MgB2",
        "ZrB2",
        "LaB6",
        "ReO3",
        "RuO2",
        "SrVO3",
        "LaNiO3",
        "TiO",
        "NbSe2",
    ],
)
def test_metals(formula):
    assert is_probably_metal(list(Formula(formula)))


@pytest.mark.parametrize(
    "formula",
    [
        *[
            "Si",
            "Ar",
            "NaCl",
            "GaAs",
            "PbTe",
            "Mg2Si",
            "ZrNiSn",
            "SrTiO3",
            "NiO",
            "TlCl",
            "CaB6",
            "EuO",
        ],
        *["Fe2O3", "Cr2O3", "Cu2O", "PdO", "WO3", "MoS2", "FeS2", "Tl3VSe4", "LiCoO2"],
    ],
)
def test_insulators(formula):
    assert not is_probably_metal(list(Formula(formula)))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("half-heusler:NbCoSb", True),
        ("half-heusler:Nb0.8CoSb", False),
        ("half-heusler:Nb0.9CoSb", True),
        ("half-heusler:(Nb0.9Ti0.1)FeSb", False),
        ("half-heusler:Ti(Fe0.5Ni0.5)Sb", False),
        ("fcc:Cu0.5Ni0.5", True),
    ],
)
def test_an_alloy_counts_the_electrons_of_what_its_sites_hold(name, expected):
    assert is_metallic(as_material(name).found) == expected


def state(temperature, **changes):
    """Of a crystal whose atoms move by Lindemann's share of a bond at 1000 K."""
    ratio = 0.15 * (temperature / 1000) ** 0.5
    plain = {"anharmonicity": 0.2, "lindemann_ratio": ratio, "is_metal": False}
    return {"temperature": temperature} | plain | changes


def test_each_warning_names_only_its_own_temperatures():
    assert at_temperatures([state(300), state(700)], True) == []
    [melting] = at_temperatures([state(300), state(900), state(1100)], True)
    assert melting.startswith("At 900 and 1100 K") and "1000 K" in melting
    [anharmonic] = at_temperatures([state(300), state(500, overdamped=0.3)], True)
    assert anharmonic.startswith("At 500 K it is too anharmonic")
    [lifted] = at_temperatures([state(300, stiffening=0.001), state(500, stiffening=0)], True)
    assert lifted.startswith("At 300 K some waves")
    [phase] = at_temperatures([state(300)], False)
    assert "changes phase" in phase
