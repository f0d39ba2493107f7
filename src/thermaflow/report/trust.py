"""In plain words: what a result leaves out, and how far to believe it."""

from collections.abc import Iterator

from thermaflow.report.blocks import Block, Row, items, listed, number, percent
from thermaflow.report.quantities import quantities
from thermaflow.storage.rows import computed

_NONMETALS = frozenset("H He B C N O F Ne Si P S Cl Ar Ge As Se Br Kr Sb Te I Xe At Rn".split())  # noqa: SIM905
LARGE_ERROR = 0.15
POOR_FIT = 0.3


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


def cautions(row: Row) -> Iterator[str]:
    """What a reader must know before quoting a number."""
    if row.get("fidelity") == "unanchored":
        yield f"The potential was not tuned for this crystal. {row['fidelity_note']}"
    if row.get("anchor_target_met") is False:
        yield "The fine-tuned potential missed its target for the error of forces."
    if not row.get("kappa"):
        return
    if _NONMETALS.isdisjoint(row["elements"]):
        yield (
            "κ is the lattice part only. All the elements are metals: unless the crystal has a "
            "band gap, electrons carry most of its heat, and they scatter its phonons too."
        )
    error = max(e / k for e, k in zip(row["kappa_error"], row["kappa"], strict=True))
    if error > LARGE_ERROR:
        yield f"κ is poorly converged: its numerical error alone is up to {error:.0%}."
    elif not row["error_target_met"]:
        yield "The sampling stopped at max_configurations, before it reached its error target."
    if row["fit_residual"] > POOR_FIT:
        yield (
            f"The force constants leave {row['fit_residual']:.0%} of the forces unexplained. The "
            "crystal is strongly anharmonic, and phonons may describe it poorly."
        )


def left_out(row: Row) -> Iterator[str]:
    """Of the conductivity."""
    yield "Heat carried by electrons, and their scattering of phonons."
    yield "Four-phonon scattering and thermal expansion, which lower κ, most of all when hot."
    if row["temperatures"] != [kelvin := row["sampling_temperature"]]:
        origin = f"of {kelvin:g} K" if kelvin else "of the lattice at rest"
        yield f"Any change of the force constants with temperature: those {origin} serve for all."
    if not row["polar"] and len(row["elements"]) > 1:
        yield "The long-range dipole forces of a polar crystal, since no Born charges were used."
    if not row.get("kappa_particle"):
        yield "The coherent part, which is listed apart."
    bounded = row["properties"]["conductivity"]["settings"].get("boundary_length")
    yield f"Defects{'' if bounded else ' and grain boundaries'}, which lower κ in a real sample."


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
        text = "The interval of κ was not calibrated for this engine, so its width is a guess."
    kappa, parts = row["kappa"][0], row["kappa_error_parts"]
    causes = {"configurations": "the finite set of forces", "sampling": "sampled phonon processes"}
    shares = [f"{causes.get(k, f'the {k}')} {percent(v[0] / kappa)}" for k, v in parts.items() if v]
    yield (
        f"{text} The numerical error at {number(row['temperatures'][0])} K is "
        f"{percent(row['kappa_error'][0] / kappa)} ({', '.join(shares)})."
    )
    yield "Left out of κ:"
    yield items(left_out(row))
