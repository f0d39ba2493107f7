"""From a formula as tables print it to one that holds nothing but atoms.

Labels of phases and oxidation states are taken off, and adducts are written out. Whatever could
be either a label or atoms is refused, since a parser would take `ZnS (B3)` for ZnSB₃.
"""

import re
import unicodedata
from functools import lru_cache

from ase.data import atomic_numbers

from thermaflow.errors import InputError
from thermaflow.extensions import PHASE_LABELS

_NAMES = (
    "alpha|beta|gamma|delta|epsilon|cubic|hexagonal|tetragonal|orthorhombic|monoclinic|triclinic|"
    "trigonal|rhombohedral|cub|hex|tet|ortho|fcc|bcc|d?hcp|bct|rutile|anatase|quartz|corundum|"
    "spinel|diamond|rock[ -]?salt|(?:zinc)?[ -]?blende|galena|cinnabar|periclase|lime|zircon|"
    "litharge|massicot|sapphire|olivine|garnet|pyrochlore|amorphous|"
    "glass|solid|crystal|crystalline|polycrystalline|single[ -]crystal|bulk|powder|anhydrous|"
    "white|black|red|gr[ae]y|yellow|high|low|phase|form|type|structure|"
    # Minerals, but not the anions that also end so.
    "(?!nitrite|sul(?:f|ph)ite|(?:hypo)?(?:chlor|phosph|brom)ite|selenite|tellurite|arsenite|"
    "composite)[a-zü]{3,}ite"
)
_GREEK = r"[α-ω]['′\d]?"
_POLYTYPE = r"\d{1,2}[HRCT]'?"
_WORD = rf"(?:(?i:{'|'.join([*PHASE_LABELS, _NAMES])})|{_GREEK}|(?-i:[HLR]T|ZB|WZ|RS|zb|wz|rs))"
_WORDS = rf"{_WORD}(?:[ ,-]+{_WORD})*"
_STATE = r"(?:II|III|IV|VI|VII|VIII|0|\d?[+-]|[+-]\d)"
# Strukturbericht and Pearson symbols, and states of matter.
_CODE = r"(?:[A-EL]\d{1,2}(?:_?[\da-z])?|[acmoth][PSFIRC]\d+|s|cr|c|l|am|h|w|HP)(?:[ -]type)?"
_PREFIX = re.compile(
    rf"^(?:{_WORDS}[ _-]+|{_GREEK}|\({_WORDS}\)[ -]*|{_POLYTYPE}[ -]|[achmortw]-|[chw](?=BN$))"
)
_SUFFIX = re.compile(
    rf"(?:[ ,_-]+(?:{_WORDS})|[ -]+[A-EL]\d{{1,2}}(?<![BC]\d)(?<![BC]\d\d)|-{_POLYTYPE}"
    rf"| ?[(\[](?:{_WORDS}|{_POLYTYPE}|(?![BC]\d){_CODE})[)\]]| [(\[](?:{_CODE}|I|V)[)\]])$"
)
_OXIDATION = re.compile(
    rf" ?[(\[{{](?:{_STATE}(?:, ?{_STATE})*)[)\]}}]|\^\{{?\d?[+-]\}}?|\([IV]\)(?=\d* ?[A-Z(])"
)
_ADVICE = "Write atoms with no space or brackets, and put a label in its own column"
_RAISED = "⁰¹²³⁴-⁹"
_ELEMENT = r"[A-Z][a-z]?"
_COUNT = r"(?:\d+(?:\.\d+)?)?"
_SOLVENT = rf"{_COUNT} ?(?:H2O|D2O|NH3)$"
# Any other run of capitals that stands apart may be an abbreviation, such as CVD or NP.
_GROUPS = ("OH", "OOH", "COOH", "CO", "NO", "CN", "SCN", "OCN", "SH", "NH")
_OXIDE = rf"\d*{_ELEMENT}\d*O\d*"


# Nothing in it can be a label or a mistyped O, so a large table need not be searched for those.
SIMPLE = re.compile(r"(?!.*[IV][IV])(?:[A-Z][a-z]?[1-9]{0,2})+")


@lru_cache(maxsize=65536)
def plain_formula(formula: str) -> str:
    """Symbols, counts and brackets only. Raises InputError, naming what is unclear."""
    if SIMPLE.fullmatch(formula):
        return formula
    text = re.sub(rf"[{_RAISED}]*[⁺⁻][{_RAISED}]*", "", formula)
    if re.search(f"[{_RAISED}]", text):
        raise InputError("has a raised number, which may be a count, a charge or an isotope")
    text = unicodedata.normalize("NFKC", text.replace("½", "0.5"))
    text = re.sub("[‐‑–—−]", "-", " ".join(text.split()))
    text = _OXIDATION.sub("", _without_labels(text))
    _refuse_unclear_tail(text)
    if " " in text and (word := next(filter(_is_acronym, text.split()), None)):
        raise InputError(f"has {word!r}, which may be atoms or a label. {_ADVICE}")
    parts = _adducts(re.sub(r"(?<=\d) (?=\d+H2O$)", "·", text))
    for part in parts:
        _refuse_unclear_atoms(part)
    parts = [part.replace(" ", "") for part in parts]
    if len(parts) == 1:
        return parts[0]
    written = [re.fullmatch(rf"({_COUNT})(.*)", part) for part in parts]
    # Old journals raise the decimal point, as in Fe0·95O.
    if any(re.search(r"[A-Za-z)][01]$", part) or len(_symbols(part)) < 2 for part in parts):
        raise InputError("has a dot that may join two compounds or be a decimal point")
    return "".join(f"({each[2]}){each[1]}" for each in written if each)


def _without_labels(text: str) -> str:
    while (shorter := _SUFFIX.sub("", _PREFIX.sub("", text))) not in (text, ""):
        text = shorter
    # After one element it may be the rest of the formula, as in Fe 3C.
    found = re.fullmatch(rf"(\S+) {_POLYTYPE}", text)
    return found[1] if found and len(_symbols(found[1])) > 1 else text


def _adducts(text: str) -> list[str]:
    """The compounds that dots join. A full stop joins them only where it is no decimal point."""
    text = re.sub(r" ?[·•∙⋅・*] ?| \. ?|\. |\.(?=[A-Z(])", "·", text)
    if not re.search(rf"·{_SOLVENT}", text):
        text = re.sub(rf"\.(?={_SOLVENT})", "·", text, count=1)
    if re.fullmatch(rf"{_OXIDE}([.·]{_OXIDE})+", text) and not re.search(r"[01]\.", text):
        text = text.replace(".", "·")
    return text.split("·")


def _refuse_unclear_tail(text: str) -> None:
    if found := re.search(r"( ?)[(\[]([^()\[\]]+)[)\]]$", text):
        atoms = set(_symbols(found[2]))
        is_ligand = (
            len(atoms) > 1 and atoms & {"O", "H", "N", "F", "S"} and atoms <= {*atomic_numbers}
        )
        is_ligand = is_ligand and not (re.search("[a-z]{2}", found[2]) or _is_acronym(found[2]))
        if found[2] == "OH" or (is_ligand and not found[1]):
            return
    else:
        *start, last = text.split(" ")
        compound = any(len(_symbols(word)) > 1 for word in start)
        unclear = re.fullmatch(r"[BC]\d+|[A-Z]", last) if compound else None
        if not (unclear or (len(start) == 1 and re.fullmatch(_POLYTYPE, last))):
            return
    raise InputError(
        f"ends in {(found[0] if found else last).strip()!r}, which may be atoms or a phase label. "
        + _ADVICE
    )


def _refuse_unclear_atoms(text: str) -> None:
    for pattern, problem in (
        (r"\+|\d-$|\d-(?=[A-Z])(?<=[a-z]\d-)", "a charge, {}; remove it, or put it in brackets"),
        (
            r"(II|(?<=\w)IV|(?<=\w)VI(?=[A-Z]))(?![a-z])",
            "an oxidation state, {}; put it in brackets",
        ),
        (r"\d ?[-±] ?[xyδ]|(?<![A-Z])\b[xynδ]\b|[xδ]", "a variable amount, {}; give the number"),
        (
            r"(?<=[ -])[A-Z]?[a-z]{3,}|\b[A-Z]?[a-z]{3,}(?=[ -])",
            "the word {}, which is no known phase label",
        ),
        (r"\d,\d+", "a comma in {}; write a decimal point"),
        (r"(?<!\d)\.\d+", "an unclear dot in {}; write 0.5 for a fraction, or · in an adduct"),
        (r"\d \d", "two numbers with only a space between them, {}"),
        (
            r"[A-Za-z]0\d+|^(?![BC]\d)[A-Z][a-z]?\d0\d?$",
            "a zero in {}, which may be meant as oxygen",
        ),
        (r"[^A-Za-z\d.()\[\]{} ]", "the character {}; write the amount of each element"),
    ):
        if found := re.search(pattern, text):
            raise InputError(f"is not a chemical formula: it has {problem.format(repr(found[0]))}")
    for dot in re.finditer(r"(?<=[A-Za-z])[1-9]\d*\.(?=\d+[A-Z])", text):
        if set(_symbols(text[: dot.start()])) & set(_symbols(text[dot.end() :])):
            raise InputError("has a dot that may be a decimal point; join two compounds with ·")


def _is_acronym(word: str) -> bool:
    return bool(re.fullmatch("[A-Z]{2,}", word)) and word not in _GROUPS


def _symbols(text: str) -> list[str]:
    return re.findall(_ELEMENT, text)
