"""Chemical formulas as people type them, and the keys that tables are joined on."""

from functools import lru_cache

from pymatgen.core import Composition, Element

from thermaflow.errors import InputError
from thermaflow.learning.formula_text import plain_formula

MAX_FORMULA_LENGTH = 200


@lru_cache(maxsize=65536)
def atomic_fractions(formula: str) -> tuple[tuple[str, float], ...]:
    """(symbol, atomic fraction) in alphabetical order, for any text that `plain_formula` takes."""
    try:
        text = plain_formula(formula) if len(formula) <= MAX_FORMULA_LENGTH else ""
    except InputError as error:
        raise InputError(f"{formula[:60]!r} {error}") from None
    try:
        composition = Composition(text, strict=True)
    except (ValueError, KeyError):
        composition = Composition()
    if not composition or not all(isinstance(element, Element) for element in composition):
        raise InputError(
            f"{formula[:60]!r} is not a chemical formula; write element symbols with their "
            "usual capitals, as in Al2O3"
        )
    amounts = composition.get_el_amt_dict()
    return tuple((symbol, amounts[symbol] / composition.num_atoms) for symbol in sorted(amounts))


def composition_key(formula: str) -> str:
    """The same text for every spelling of a composition: S4N4, SN and NS; PbTe and TePb."""
    return " ".join(f"{symbol}{share:.6f}" for symbol, share in atomic_fractions(formula))


def chemical_system(formula: str) -> str:
    """The elements alone, such as Na-O for both Na2O and NaO2."""
    return "-".join(symbol for symbol, _ in atomic_fractions(formula))
