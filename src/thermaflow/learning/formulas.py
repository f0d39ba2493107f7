"""Chemical formulas as people type them, and the keys that tables are joined on."""

import re
from collections import Counter
from functools import lru_cache

from pymatgen.core import Composition, Element

from thermaflow.errors import InputError
from thermaflow.learning.formula_text import SIMPLE, plain_formula

MAX_FORMULA_LENGTH = 200
_SYMBOLS = {element.symbol for element in Element}


@lru_cache(maxsize=2**18)
def atomic_fractions(formula: str) -> tuple[tuple[str, float], ...]:
    """(symbol, atomic fraction) in alphabetical order, for any text that `plain_formula` takes."""
    try:
        text = plain_formula(formula) if len(formula) <= MAX_FORMULA_LENGTH else ""
    except InputError as error:
        raise InputError(f"{formula[:60]!r} {error}") from None
    if SIMPLE.fullmatch(text):  # in a tenth of pymatgen's time
        counts = Counter[str]()
        for symbol, count in re.findall(r"(\D[a-z]?)(\d*)", text):
            counts[symbol] += int(count or 1)
        if counts.keys() <= _SYMBOLS:
            return tuple((symbol, counts[symbol] / counts.total()) for symbol in sorted(counts))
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
