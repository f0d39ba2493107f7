"""Whether a crystal is probably a metal, by counting electrons. A potential has no band gap."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from thermaflow.material import PlainStructure, commonest, occupants

if TYPE_CHECKING:
    from pymatgen.core import Element

# Narrow 3d bands hold their electrons (Mott) below these oxidation states.
_ITINERANT_FROM = {"Cr": 4, "Mn": 8, "Fe": 4, "Co": 4, "Ni": 3, "Cu": 3}


def is_metallic(crystal: PlainStructure) -> bool:
    """Doping makes no metal of an insulator, but vacancies or other atoms can close a shell."""
    amounts = dict[str, float]()
    for site in crystal["species"]:
        for symbol, share in occupants(site).items():
            amounts[symbol] = amounts.get(symbol, 0) + share
    return is_probably_metal(map(commonest, crystal["species"])) and is_probably_metal(amounts)


def is_probably_metal(species: Iterable[str] | Mapping[str, float]) -> bool:
    """Whether the anions leave electrons over, beyond what closed or localised d shells hold."""
    from pymatgen.core import Element

    atoms: dict[Element, float] = {
        Element(symbol): count for symbol, count in Counter(species).items()
    }
    if len(atoms) == 1:
        return all(each.is_metal or each.symbol in ("As", "Sb") for each in atoms)
    anions = {e: n for e, n in atoms.items() if e.symbol in ("H", "B") or 14 <= e.group <= 17}
    cations = {e: n for e, n in atoms.items() if e not in anions and not e.is_noble_gas}
    if not (anions and cations):
        return bool(cations)
    given = sum(n * _valence(e) for e, n in cations.items())
    if [e.symbol for e in anions] == ["B"]:  # a cage of six takes two; sheets and chains conduct
        return 3 * given > sum(anions.values())
    excess = given - sum(n * (1 if e.symbol == "H" else 18 - e.group) for e, n in anions.items())
    excess = round(excess, 6)
    transition = {e: n for e, n in cations.items() if 3 < e.group <= 11}
    # Heavy ones may keep their s pair.
    kept = 2 * sum(n for e, n in cations.items() if e.group == 13 and e.row > 4)
    if not transition:
        return excess > kept
    if any(e.group >= 16 and e.symbol != "Te" for e in anions):
        return _has_open_d_band(transition, anions, excess - kept)
    late = sum(n for e, n in transition.items() if e.group >= 8)
    return excess not in [round(each * late, 6) for each in (0, 6, 10)]


def _valence(element: "Element") -> int:
    if element.symbol in ("Eu", "Yb"):
        return 2
    return element.group if element.group <= 11 else element.group - 10


def _has_open_d_band(
    metals: dict["Element", float], anions: Iterable["Element"], left: float
) -> bool:
    """In an ionic crystal. The latest transition metal gets the electrons that are left."""
    metal = max(metals, key=lambda each: (each.group, -each.row))
    others = [each for each in metals if each is not metal and each.group > 6]
    symbols, count = {each.symbol for each in anions}, left / metals[metal]
    # Halides have narrow bands, and what other anions or a second late metal take is not known.
    if count <= 0 or others or not symbols <= {"O", "S", "Se"}:
        return False
    if "O" not in symbols:  # late metals pair their anions, as in FeS₂; prisms hold two, as in MoS₂
        return metal.group < 7 and count != 2 and metal.symbol != "Cr"
    if metal.group == 11 and count >= 9:
        return False
    is_itinerant = metal.group - count >= _ITINERANT_FROM.get(metal.symbol, 0)
    return is_itinerant and count not in (6, 8, 10)
