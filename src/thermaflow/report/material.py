"""A material's sections, in the order of a paper's. Each is one function that yields blocks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from thermaflow.report import heat, phonons
from thermaflow.report.advice import advice
from thermaflow.report.blocks import Block, Row, caution, items, listed, number, table
from thermaflow.report.crystal import crystal_section
from thermaflow.report.methods import Methods
from thermaflow.report.quantities import quantities, spoken, target_label
from thermaflow.report.references import as_text
from thermaflow.report.samples import sizes_section
from thermaflow.report.series import series_figure, series_table
from thermaflow.report.trust import cautions, engine_sentence, trust_section
from thermaflow.storage.queries import NO_VALUE, problems
from thermaflow.storage.results import ResultStore
from thermaflow.storage.rows import computed

Section = dict[str, Any]
Prediction = tuple[Mapping[str, Any], Mapping[str, Any]]  # a learning step, and its entry for a row

# Any other property is shown from the fields of its document.
OWN_SECTIONS = ("conductivity", "phonons", "thermal_expansion")


def material_sections(
    row: Row,
    store: ResultStore,
    predictions: Sequence[Prediction] = (),
    most_modes: int | None = None,
) -> list[Section]:
    has_cell, has_kappa = bool(row.get("structure")), bool(row.get("kappa"))
    curves = has_kappa and store.get_blob(row["properties"]["conductivity"]["key"])
    has_phonons = bool(row.get("heat_capacity"))
    # A large report reads one blob for each material, and leaves short series to their tables.
    is_whole = most_modes is None
    is_apart = has_phonons and (is_whole or not curves)
    spectra = store.get_blob(row["properties"]["phonons"]["key"]) if is_apart else curves
    kinds = [kind for kind in computed(row) if kind not in OWN_SECTIONS]
    sections: dict[str, Any] = {
        "": _opening(row),
        "Crystal": has_cell and crystal_section(row),
        "Thermal conductivity": has_kappa and heat.conductivity_section(row),
        "Where the heat is carried": curves and heat.carriers_section(row, curves),
        "What scatters it": curves and heat.scattering_section(row, curves, most_modes),
        "Grains, wires and films": has_kappa and sizes_section(row, heat.quoted(row)),
        "Phonons": spectra and phonons.phonon_section(row, spectra),
        "Thermodynamics": has_phonons and phonons.thermodynamics_section(row, is_whole),
        "Thermal expansion": row.get("thermal_expansion")
        and phonons.expansion_section(row, is_whole),
        "Properties": _properties(row, kinds),
        "Predictions": _predictions(predictions),
        "How far to trust it": has_cell and trust_section(row),
        "Methods": has_cell and _methods(row),
    }
    made = ({"title": title, "blocks": list(blocks or ())} for title, blocks in sections.items())
    return [each for each in made if each["blocks"]]


def figures_in(sections: Iterable[Section]) -> Iterator[dict[str, Any]]:
    blocks = (block for section in sections for block in section["blocks"])
    return (block for block in blocks if isinstance(block, dict) and "spec" in block)


def _opening(row: Row) -> Iterator[Block]:
    origin = {"From": row.get("source"), "Campaign": row.get("campaign")}
    if at := row.get("completed_at"):
        origin["Finished"] = f"{at[:10]} {at[11:16]} UTC"
    yield {"aside": " · ".join(f"{name}: {text}" for name, text in origin.items() if text)}
    if row.get("kappa"):
        yield {"lead": heat.headline(row)}
    if row.get("structure"):
        yield engine_sentence(row)
    if waiting := [k for k, each in computed(row).items() if each["status"] == "pending"]:
        names = listed([name.replace("_", " ") for name in waiting])
        yield caution(f"Not computed yet: {names}. Running the campaign again resumes it.")
    for each in problems(row):
        what = f"{spoken(each['property'])}, {each['status']}"
        what = f"No value {each['property']}" if each["status"] == NO_VALUE else what
        text = f"{what}: {each['reason']}."
        yield {"caution": text, "advice": advice(each["status"], each["reason"])}
    yield from map(caution, cautions(row).values())


def _properties(row: Row, kinds: Sequence[str]) -> Iterator[Block]:
    found = [each for kind in kinds for each in quantities(row, kind)]
    if numbers := [each for each in found if each.shape == "number"]:
        lines = ([each.title, row[each.field], each.unit, each.description] for each in numbers)
        yield table(["Quantity", "Value", "Unit", "Note"], lines)
    for each in found:
        value = row[each.field]
        if each.shape == "series":
            yield series_figure(row, each)
        elif each.shape == "other" and isinstance(value[0], list) and len(value) == len(value[0]):
            yield f"{each.label}. {each.description}."
            yield table([], ([f"{element:z.1f}" for element in line] for line in value))
    if series := [each for each in found if each.shape == "series"]:
        yield series_table(row, series)


def _predictions(predictions: Sequence[Prediction]) -> Iterator[Block]:
    for study, each in predictions:
        text = f"{target_label(study)}, from the learning step {study['name']}: "
        if each["label"] is None:
            span = f"{study['level']:.0%} interval" if "level" in study else "spread of the models"
            ends = f"{number(each['low'], 3)} to {number(each['high'], 3)}"
            text += f"predicted as {number(each['prediction'], 3)} ({span}: {ends}), not computed."
            yield text + (f" Doubtful: {each['extrapolation']}." if each["extrapolation"] else "")
            continue
        text += f"the model was trained on this material's {number(each['label'])}"
        text += f", so its {number(each['prediction'], 3)} is a fit and no prediction."
        if each.get("held_out") is not None:
            text += f" Without this material it predicts {number(each['held_out'], 3)}."
        yield text


def _methods(row: Row) -> Iterator[Block]:
    methods = Methods(row)
    yield methods.text
    yield items(map(as_text, methods.cited), numbered=True)
