"""In plain words: what a result leaves out, and how far to believe it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from thermaflow.extensions import CAUTION_TOPICS
from thermaflow.report.blocks import Block, Row, items, listed, number, percent
from thermaflow.report.heat import quoted
from thermaflow.report.quantities import quantities
from thermaflow.report.samples import is_alloy
from thermaflow.report.temperatures import constants_of, expands, sampling_of, usable
from thermaflow.storage.queries import STEMS, gaps
from thermaflow.storage.rows import computed

_NONMETALS = frozenset("H He B C N O F Ne Si P S Cl Ar Ge As Se Br Kr Sb Te I Xe At Rn".split())  # noqa: SIM905
LARGE_ERROR = 0.15
POOR_FIT = 0.3
# What the overview calls a caution, by a pattern in it. One of each kind is shown.
TOPICS = {
    r"a metal|are metals": "metal",
    **CAUTION_TOPICS,
    r"changes phase": "phase change",
    r"anharmonic": "anharmonic",
    r"poorly converged|max_configurations": "poorly converged",
    r"tuned": "fine-tuning",
    r"likely to separate": "separates",
    r"may order": "orders",
}


def engine_sentence(row: Row) -> str:
    if not (label := row["engine_label"]):  # a row of format 1 that was never started
        return ""
    if row["engine"] == "ase":  # which may be anything
        return f"Computed with the calculator {label}."
    if row["fidelity"] == "dft":
        return f"Computed with density functional theory ({label})."
    if row["engine"] == "emt":
        return "Computed with emt, a toy potential for trying things out. Do not quote its numbers."
    kind = "an interatomic" if row["fidelity"] == "potential" else "a fine-tuned interatomic"
    return f"Computed with {kind} potential ({label}), not with DFT."


def cautions(row: Row) -> dict[str, str]:
    """What a reader must know before quoting a number, by topic. Gaps are told as problems."""
    reasons = gaps(row)
    stored = (text for stem in (*STEMS, "alloy") for text in row.get(f"{stem}_warnings") or ())
    found: dict[str, str] = {}
    for text in (*stored, *_implied_cautions(row)):
        if not any(reason in text for reason in reasons):
            found.setdefault(_topic(text), text)
    return found


@lru_cache(1024)
def _topic(text: str) -> str:
    return next((name for key, name in TOPICS.items() if re.search(key, text)), text)


def _implied_cautions(row: Row) -> Iterator[str]:
    if row.get("fidelity") == "unanchored":
        yield f"The potential was not tuned for this crystal. {row['fidelity_note']}"
    if row.get("anchor_target_met") is False:
        yield "The fine-tuned potential missed its target for the error of forces."
    if not row.get("kappa"):
        return
    if row.get("kappa_warnings") is None and _NONMETALS.isdisjoint(row["elements"]):  # older rows
        yield (
            "κ is the lattice part only. All the elements are metals: unless the crystal has a "
            "band gap, electrons carry most of its heat, and they scatter its phonons too."
        )
    error = max(row["kappa_error"][place] / row["kappa"][place] for place in usable(row))
    if error > LARGE_ERROR:
        yield f"κ is poorly converged: its numerical error alone is up to {error:.0%}."
    elif not row["error_target_met"]:
        yield "The sampling stopped at max_configurations, before it reached its error target."
    if row["fit_residual"] > POOR_FIT:
        yield (
            f"The force constants leave {row['fit_residual']:.0%} of the forces unexplained. The "
            "crystal is strongly anharmonic, and phonons may describe it poorly."
        )


def not_included(row: Row) -> list[str]:
    """Of the two effects that lower κ most when hot."""
    effects = {
        "four-phonon scattering": row.get("four_phonon"),
        "thermal expansion": expands(sampling_of(row, "conductivity")),
    }
    return [name for name, is_included in effects.items() if not is_included]


def left_out(row: Row) -> Iterator[str]:
    """Of the conductivity."""
    yield "Heat carried by electrons, and their scattering of phonons."
    if effects := not_included(row):
        verb = "lower" if effects[1:] else "lowers"
        yield f"{listed(effects).capitalize()}, which {verb} κ, most of all when hot."
    kelvin = row["sampling_temperature"]
    if kelvin is not None and {row["temperatures"][place] for place in usable(row)} != {kelvin}:
        what = (
            "force constants" if "thermal expansion" in effects else "lattice and force constants"
        )
        origin = constants_of(kelvin)
        yield f"Any change of the {what} with temperature: those {origin} serve for all."
    if row.get("four_phonon"):
        yield "Processes of five or more phonons."
    if not row["polar"] and len(row["elements"]) > 1:
        yield "The long-range dipole forces of a polar crystal, since no Born charges were used."
    if not row.get("kappa_particle"):
        yield "The coherent part, which is listed apart."
    bounded = row["properties"]["conductivity"]["settings"].get("boundary_length")
    if is_alloy(row):
        yield "Short-range order, clusters and precipitates: the alloy is taken to be random."
    defects = "Other defects" if is_alloy(row) else "Defects"
    yield f"{defects}{'' if bounded else ' and grain boundaries'}, which lower κ in a real sample."


def trust_section(row: Row) -> Iterator[Block]:
    text = engine_sentence(row)
    errors = [
        f"{percent(error)} for the {each.title[0].lower()}{each.title[1:]}"
        for kind in computed(row)
        for each in quantities(row, kind)
        if (error := row.get(f"{each.field}_typical_error")) is not None
    ]
    if errors:
        text += f" Over varied crystals its median error against DFT is {listed(errors)}."
        text += " Those are for ordered crystals." * is_alloy(row)
    elif row["fidelity"] != "dft":
        text += " Its error against DFT has not been measured."
    if row.get("anchor_cells"):
        text += (
            f" After tuning on {row['anchor_cells']} cells, its forces on held-back ones are "
            f"{percent(row['anchor_force_error'])} off."
        )
    yield f"{text} {row.get('fidelity_note') or ''} DFT has its own error against measurement."
    if not row.get("kappa"):
        return
    if not row.get("kappa_interval"):
        text = "This result was stored without an interval that includes the engine's error."
    elif row["kappa_interval_calibrated"]:
        text = (
            "The interval of κ is meant to hold, nine times in ten, what DFT would give with the "
            "same physics. It includes the potential's error, but nothing that is left out below."
        )
    else:
        what = "alloys" if is_alloy(row) else "this engine"
        text = f"The interval of κ was not calibrated for {what}, so its width is a guess."
    place = quoted(row)
    kappa, parts = row["kappa"][place], row["kappa_error_parts"]
    causes = {"configurations": "the finite set of forces", "sampling": "sampled phonon processes"}
    shares = [
        f"{causes.get(k, f'the {k}')} {percent(v[place] / kappa)}" for k, v in parts.items() if v
    ]
    yield (
        f"{text} The numerical error at {number(row['temperatures'][place])} K is "
        f"{percent(row['kappa_error'][place] / kappa)} ({', '.join(shares)})."
    )
    yield "Left out of κ:"
    yield items(left_out(row))
