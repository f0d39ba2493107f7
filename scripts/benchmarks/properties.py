"""Relaxation, bulk modulus and elastic tensor of 20 crystals, beside atomate2's force-field flows.

Both use 7net-l3i5, every core, the same symmetrised primitive cells, 1 meV/Å, and the same strains.
atomate2 gets each advantage that its options offer: one process per core, a calculator that is
loaded once, fixed symmetry, symmetry-reduced strains and a shared relaxation.

python scripts/benchmarks/properties.py [FOLDER OF COD FILES]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np

CRYSTALS = [
    "Al2O3-Corundum", "Bi2Te3", "GeO2-Argutite", "GeO2", "PbO", "AlN", "InN", "As-Arsenic",
    "Bi-Bismuth", "Ga-Gallium", "Be-Beryllium", "Mg-Magnesium", "Al-Aluminum", "Ge-Germanium",
    "GaSb", "CsCl", "CaF2-Fluorite", "Li2O", "MgO-Periclase", "NaH",
]  # fmt: skip


@cache
def stock_calculator():
    from sevenn.calculator import SevenNetCalculator

    return SevenNetCalculator("7net-l3i5", device="cpu")


def with_atomate2(path: Path) -> tuple[float, float]:
    """The bulk modulus of Eq. 17, and the Hill shear modulus."""
    warnings.simplefilter("ignore")
    from atomate2.forcefields.flows.elastic import ElasticMaker
    from atomate2.forcefields.jobs import ForceFieldRelaxMaker
    from jobflow import Flow, run_locally
    from pymatgen.core import Structure

    def relaxer(**freedom):
        return ForceFieldRelaxMaker(
            calculator_meta="properties.stock_calculator",
            relax_kwargs={"fmax": 1e-3},
            fix_symmetry=True,
            symprec=1e-4,
            **freedom,
        )

    def output(flow):
        found = run_locally(flow, log=False, ensure_success=True)
        return list(found.values())[-1][1].output

    structure = output(relaxer().make(Structure.from_file(path))).output.structure
    pressures = []
    for strain in (-0.04, 0.04):
        scaled = structure.copy().scale_lattice(structure.volume * (1 + strain))
        stress = output(relaxer(relax_cell=False, relax_shape=True).make(scaled)).output.stress
        pressures.append(np.trace(stress) / 30)
    elastic = ElasticMaker(
        bulk_relax_maker=None,
        elastic_relax_maker=relaxer(relax_cell=False),
        generate_elastic_deformations_kwargs={"strain_magnitudes": [-0.01, 0.01]},
    )
    moduli = output(Flow([elastic.make(structure)])).derived_properties
    return (pressures[0] - pressures[1]) / 0.08, moduli.g_vrh


def main() -> None:
    from joblib import cpu_count
    from pymatgen.core import Structure

    from thermaflow.material import to_atoms, to_plain
    from thermaflow.physics.symmetry import standard_primitive
    from thermaflow.structures.inputs import as_material

    default = Path(__file__).resolve().parents[3] / "shared/data/cod_cif"
    source = Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else default
    with tempfile.TemporaryDirectory() as name:
        os.chdir(name)
        paths = [Path(f"{crystal}.json").resolve() for crystal in CRYSTALS]
        for path in paths:
            given = to_atoms(as_material(source / f"{path.stem}.cif").found)
            Structure(**to_plain(standard_primitive(given, 0.01))).to(path)

        command = [Path(sys.executable).with_name("thermaflow"), "compute", *paths, "--json"]
        command += ["--properties", "bulk_modulus,elasticity", "--functional", "PBE"]
        subprocess.run([*command, "--out", "warm"], check=True, capture_output=True)  # compiles
        started = time.perf_counter()
        rows = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        ours = time.perf_counter() - started

        os.environ["OMP_NUM_THREADS"] = "1"
        started = time.perf_counter()
        with ProcessPoolExecutor(cpu_count(), get_context("spawn")) as pool:
            peer = np.array(list(pool.map(with_atomate2, paths)))
        theirs = time.perf_counter() - started

    mine = np.array([[row["bulk_modulus"], row["shear_modulus"] or np.nan] for row in rows])
    differences = np.abs(mine / peer - 1)
    print(
        "| thermaflow | atomate2 | Ratio | B differs (median, worst) | G differs (median, worst) |"
    )
    print("|---|---|---|---|---|")
    agreement = [f"{np.nanmedian(each):.2%}, {np.nanmax(each):.1%}" for each in differences.T]
    print(f"| {ours:.1f} s | {theirs:.0f} s | {theirs / ours:.0f} | {' | '.join(agreement)} |")


if __name__ == "__main__":
    main()
