"""The crystals and labels that the shipped models learn from, and the rules that clean them."""

import gzip
import io
import os
from functools import cache
from pathlib import Path

import ase.io
import numpy as np
import pandas as pd
from ase import Atoms
from pymatgen.core import Element

from thermaflow.learning.formulas import atomic_fractions, chemical_system, composition_key
from thermaflow.material import to_atoms
from thermaflow.structures.library import elemental_crystals, ground_states
from thermaflow.studies.melting import PUBLISHED_TABLE

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("THERMAFLOW_REFERENCE_DATA", ROOT.parent / "shared" / "data"))
HOTTEST = 4500.0  # K; nothing is known to melt higher
HALOGENS = {"F", "Cl", "Br", "I"}


@cache
def crystals() -> dict[str, Atoms]:
    """The Materials Project's by their id; the paper's and the elements' under other names."""
    # ASE seeks to each frame, which in a zipped file starts again from the top.
    text = gzip.decompress((SHARED / "crystals" / "materials_project.extxyz.gz").read_bytes())
    read = ase.io.read(io.StringIO(text.decode()), ":", format="extxyz")
    shipped = {f"seko:{each.name}": each for each in ground_states()}
    shipped |= {f"element:{each.name}": each for each in elemental_crystals()}
    return {each.info["mp_id"]: each for each in read} | {
        name: to_atoms(each.structure) for name, each in shipped.items()
    }


def conductivities() -> pd.DataFrame:
    """Phonix, whole: crystal, formula, system, label and role."""
    table = pd.read_csv(SHARED / "dft_references" / "phonix_kappa_300K.csv")
    table = table.rename(columns={"mp_id": "crystal", "kappa_300K": "label"})
    return table.assign(system=table.formula.map(chemical_system), disputed=False)


def melting_points() -> pd.DataFrame:
    """A row for each composition: crystal (null if none is given), formula, system and label.

    The label is the median of the open table's values and the paper's; `open` and `paper` are each
    one's own. pymatgen's values add the elements that those have only in compounds. Two rules
    drop a value: it is above HOTTEST; or it is above 1,000 K for a binary with five or more
    halogens to an atom, which is molecular. A label is `disputed` if the open table marks its
    sources as in conflict and the paper does not have it.
    """
    table = pd.read_csv(SHARED / "melting" / "open_melting_points.csv", keep_default_na=False)
    table = table.assign(open=table.Tm_K, crystal=table.mp_id.replace("", None))
    paper = pd.read_csv(PUBLISHED_TABLE, keep_default_na=False)
    known = {composition_key(_formula(each.counts)): each.name for each in ground_states()}
    paper["crystal"] = "seko:" + paper.formula.map(composition_key).map(known)
    paper["Tm_K"] = paper["paper"] = paper.melting_temperature_K
    table = pd.concat([paper, table], ignore_index=True)
    table["key"] = table.formula.map(composition_key)
    elements = pd.DataFrame(
        {"formula": each.name, "crystal": f"element:{each.name}", "Tm_K": float(kelvin)}
        | {"key": composition_key(each.name)}
        for each in elemental_crystals()
        if (kelvin := Element(each.name).melting_point)
    )
    table = table[
        (table.Tm_K < HOTTEST) & ~(table.formula.map(_is_rich_halide) & (table.Tm_K > 1e3))
    ]
    table = pd.concat(
        [table, elements.assign(Tm_K=elements.Tm_K.mask(elements.key.isin(table.key)))]
    )
    merged = table.groupby("key").agg(
        formula=("formula", "first"),
        crystal=("crystal", "first"),
        label=("Tm_K", "median"),
        open=("open", "median"),
        paper=("paper", "first"),
        conflict=("sources_conflict", lambda flags: flags.eq(True).any()),
    )
    met = {symbol for each in table.dropna(subset="open").formula for symbol in _symbols(each)}
    met |= {symbol for each in paper.formula for symbol in _symbols(each)}
    merged = merged[[_symbols(each) <= met for each in merged.formula]]
    merged["disputed"] = merged.pop("conflict") & merged.paper.isna()
    return merged.assign(system=merged.formula.map(chemical_system)).reset_index(drop=True)


def _symbols(formula: str) -> set[str]:
    return {symbol for symbol, _ in atomic_fractions(formula)}


def _formula(counts: dict[str, int]) -> str:
    return "".join(f"{symbol}{count}" for symbol, count in counts.items())


def _is_rich_halide(formula: str) -> bool:
    shares = dict(atomic_fractions(formula))
    halogens = sum(share for symbol, share in shares.items() if symbol in HALOGENS)
    return len(shares) == 2 and bool(np.round(halogens, 3) >= 0.833)
