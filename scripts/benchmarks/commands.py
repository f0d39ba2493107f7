"""Every command and every Maker, on a small input and on one ten times the usual size.

`submit` is timed by fireworks_scale.py. Kernels are compiled before the timing starts.

python scripts/benchmarks/commands.py
"""

import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from ase.build import bulk
from workflow import seconds, write_campaign

import thermaflow

USUAL_CAMPAIGN = 500  # materials
USUAL_TABLE = 250  # rows


def line(label: str, sizes: tuple[str, str], times: list[float]) -> None:
    cells = [f"{size} | {each:.1f} s" for size, each in zip(sizes, times, strict=True)]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def disordered(cells: tuple[int, int, int]):
    """Silicon with germanium on random sites, so that it has no symmetry to exploit."""
    atoms = bulk("Si", a=5.5).repeat(cells)
    atoms.symbols[np.random.default_rng(0).permutation(len(atoms))[: len(atoms) // 3]] = "Ge"
    return atoms


def time_makers(folder: Path) -> None:
    """Each alone in a flow on a new store, with its relaxation and its worker's start."""

    def timed(maker, structure) -> float:
        store = thermaflow.open_store(tempfile.mkdtemp(dir=folder)).job_store
        flow = maker.make(structure)
        started = time.perf_counter()
        thermaflow.run_flow(flow, store)
        assert flow.output.resolve(store)["status"] == "ok", flow.output.resolve(store)["reason"]
        return time.perf_counter() - started

    for name in ("Relaxation", "BulkModulus", "CohesiveEnergy", "Elasticity"):
        maker = getattr(thermaflow, f"{name}Maker")()
        times = [timed(maker, each) for each in ("diamond:Si", disordered((3, 3, 3)))]
        line(f"`{name}Maker`", ("2 atoms", "54 atoms, no symmetry"), times)
    maker = thermaflow.ConductivityMaker()
    layers = superlattice()
    times = [timed(maker, each) for each in ("diamond:Si", layers)]
    line("`ConductivityMaker`", ("2 atoms", f"{len(layers)} atoms"), times)


def superlattice():
    """A GaAs/AlAs superlattice of 20 atoms."""
    atoms = bulk("GaAs", "zincblende", a=5.74, orthorhombic=True).repeat((1, 1, 5))
    atoms.symbols[(atoms.symbols == "Ga") & (atoms.get_scaled_positions()[:, 2] < 0.49)] = "Al"
    return atoms


def many_rows(source: Path, target: Path, count: int) -> Path:
    """A store of `count` copies of a computed material, each with its own phonon curves."""
    origin, store = thermaflow.open_store(source), thermaflow.open_store(target)
    entries = list(origin.find("entries"))
    [row] = thermaflow.results(origin)
    curves = origin.get_blob(row["properties"]["conductivity"]["key"])
    with store.deferred():
        for name in (f"material{number}" for number in range(count)):
            store.put_blob(name, curves)
            for entry in entries:
                entry.update(entry_id=f"{name}:{entry['property']}", material_id=name)
                entry["header"].update(name=name, material_id=name)
                entry["provenance"]["key"] = name
            store.put("entries", entries)
            store.rebuild_row(name)
    return target


def time_in_browser(report: Path) -> list[float]:
    """Seconds to open the page, and then to sort, filter and show a material."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        page.goto(report.as_uri())
        page.get_by_role("img", name="Dispersion").wait_for()
        opened = time.perf_counter()
        page.get_by_role("button", name="name", exact=True).click()
        page.get_by_label("Filter name").fill("material9")
        page.get_by_role("cell", name="material9", exact=True).click()
        page.get_by_role("heading", name="material9", exact=True).wait_for()
        return [opened - started, time.perf_counter() - opened]


def write_table(path: Path, rows: int) -> Path:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 8))
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + rng.normal(0, 0.1, rows)
    labels = [f"{value:.4f}" if row % 5 else "" for row, value in enumerate(y)]
    lines = [
        ",".join([*map("{:.4f}".format, row), label]) for row, label in zip(x, labels, strict=True)
    ]
    path.write_text("\n".join(["a,b,c,d,e,f,g,h,y", *lines]))
    return path


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def command(label: str, sizes: tuple[str, str], *variants: list) -> None:
            line(label, sizes, [seconds(*words, folder=folder) for words in variants])

        everything = "bulk_modulus,cohesive_energy,elasticity,conductivity"
        seconds(
            "compute",
            "half-heusler:ZrNiSn",
            "--properties",
            everything,
            "--out",
            "one",
            folder=folder,
        )
        print("| | Small | Time | Large | Time |\n|---|---|---|---|---|")
        time_makers(folder)

        counts = (10, 10 * USUAL_CAMPAIGN)
        sizes = ("10 materials", f"{counts[1]:,} materials")
        campaigns = [write_campaign(folder / f"c{count}", count) for count in counts]
        for campaign in campaigns:
            content = json.loads(campaign.read_text()) | {"engine": "sevennet"}
            campaign.write_text(json.dumps(content))
        command("`run --dry-run`", sizes, *(["run", c, "--dry-run"] for c in campaigns))
        command(
            "`run`: B, E_coh and a model",
            sizes,
            *(["run", c, "--out", c.parent] for c in campaigns),
        )
        relax = ["--properties", "relaxation", "--out"]
        command(
            "`compute`, already stored",
            sizes,
            *(["compute", c.parent / "cells", *relax, c.parent] for c in campaigns),
        )

        stores = [many_rows(folder / "one", folder / f"s{count}", count) for count in counts]
        for words in (["status"], ["results", "--csv"], ["report"]):
            command(f"`{' '.join(words)}`", sizes, *([*words, store] for store in stores))
        opening, using = zip(
            *(time_in_browser(store / "report.html") for store in stores), strict=True
        )
        line("Open the report", sizes, opening)
        line("Sort, filter and show one", sizes, using)
        command("`copy`", sizes, *(["copy", store, f"{store}.sqlite"] for store in stores))

        export = ["export", "one", "--material", "ZrNiSn", "--format"]
        command(
            "`export`",
            ("TDEP", "phono3py"),
            *([*export, kind, "--to", kind] for kind in ("tdep", "phono3py")),
        )
        command("`kappa`", ("11³", "75³"), *(["kappa", "tdep", "--mesh", n] for n in (11, 75)))

        tables = [write_table(folder / f"t{rows}.csv", rows) for rows in (25, 10 * USUAL_TABLE)]
        sizes = ("25 rows", f"{10 * USUAL_TABLE:,} rows")
        for verb in ("learn", "suggest", "select"):
            command(f"`{verb}`", sizes, *([verb, table, "--target", "y"] for table in tables))

        salts = [
            f"rocksalt:{a}{b}"
            for a in ("Li", "Na", "K", "Mg", "Ca")
            for b in ("F", "Cl", "Br", "O", "S", "Se")
        ]
        command(
            "`predict melting`",
            ("1 crystal", "30 crystals"),
            *(["predict", "melting", *each] for each in (salts[:1], [*salts[1:], "diamond:Si"])),
        )
        family = [
            f"half-heusler:{a}{b}{c}"
            for a in ("Sc", "Y", "La")
            for b in ("Ni", "Pd", "Pt")
            for c in ("As", "Sb", "Bi")
        ]
        command(
            "`predict conductivity`",
            ("1 crystal", "26 crystals"),
            *(["predict", "conductivity", *each] for each in (family[:1], family[1:])),
        )
        print(f"| `init` | | {seconds('init', folder=folder):.1f} s | | |")
        for study in ("melting", "half-heusler"):
            whole = seconds("reproduce", study, folder=folder)
            print(f"| `reproduce {study}` | | | the whole study | {whole:.0f} s |")


if __name__ == "__main__":
    main()
