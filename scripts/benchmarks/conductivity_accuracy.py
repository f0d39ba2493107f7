"""The solver's accuracy: against phono3py, against TDEP, and of its own error estimates.

The constants are TDEP's fits for ZrNiSn and MgO, and springs for the other crystals.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from solver import model_crystals  # noqa: E402
from solver.peer import peer_conductivity, tensors  # noqa: E402
from solver.references import TDEP_ROWS, reference_constants  # noqa: E402


def solve(constants, mesh, temperatures=(300,), tolerance=0, **options):
    settings = SolverSettings(mesh, temperatures, tolerance=tolerance, **options)
    return solve_conductivity(constants, settings, estimate_mesh_error=False)


def crystal(data, name):
    if hasattr(model_crystals, name):
        return getattr(model_crystals, name)()
    return reference_constants(data, name)


def worst(tensor, voigt):
    """The largest difference in any element of the tensor, relative to a third of its trace."""
    theirs = tensors(voigt)
    return f"{np.abs(tensor - theirs).max() / (theirs.trace(0, 1, 2)[0] / 3):.2%}"


def against_phono3py(data):
    yield "Crystal", "Mesh", "σ, THz", "Single-mode", "Iterative", "Coherent", "Polar"
    for name, mesh, width in [
        ("ZrNiSn", 9, 0.1),
        ("MgO", 11, 0.1),
        ("diamond", 11, 0.3),
        ("hexagonal", (7, 7, 5), 0.2),
        ("monoclinic", (5, 7, 5), 0.1),
        ("triclinic", 5, 0.2),
    ]:
        constants = crystal(data, name)
        direct = peer_conductivity(constants, mesh, width, is_LBTE=True, is_isotope=True)
        waves = peer_conductivity(constants, mesh, width, is_isotope=True, transport_type="IBDB19")
        single = solve(constants, mesh, smearing=width, solver="rta")
        polar = ""
        if name in ("MgO", "hexagonal"):
            charged = (
                reference_constants(data, name, "reference_polar")
                if name == "MgO"
                else replace(constants, born=model_crystals.born_charges(constants.cell))
            )
            setup = {"harmonic_supercell": [6, 6, 6] if name == "MgO" else [5, 5, 3]}
            theirs = peer_conductivity(charged, mesh, width, setup=setup, is_isotope=True)
            polar = worst(
                solve(charged, mesh, smearing=width, solver="rta").particle_tensor, theirs.kappa
            )
        iterative = worst(solve(constants, mesh, smearing=width).particle_tensor, direct.kappa)
        yield (
            name,
            mesh,
            width,
            worst(single.particle_tensor, direct.kappa_RTA),
            iterative,
            worst(single.coherent_tensor, waves.kappa_inter),
            polar,
        )


def against_tdep(data):
    yield "Set", "Mesh", "T, K", "TDEP", "`tdep` convention", "Default"
    for name, variant, mesh, kelvin, single, collective in TDEP_ROWS:
        constants, theirs = reference_constants(data, name, variant), single + collective
        found = [
            solve(constants, mesh, [kelvin], convention=c).kappa_particle[0]
            for c in ("tdep", "standard")
        ]
        cells = [f"{kappa:#.4g} ({kappa / theirs - 1:+.1%})" for kappa in found]
        yield name + ", polar" * ("polar" in variant), mesh, kelvin, f"{theirs:#.4g}", *cells


def against_tetrahedra(data):
    yield "Set", "Mesh", "phono3py, tetrahedra, direct", "Default"
    for name, mesh in [("ZrNiSn", 11), ("MgO", 15)]:
        constants = crystal(data, name)
        theirs = peer_conductivity(constants, mesh, is_LBTE=True, is_isotope=True).kappa[0, 0, 0]
        kappa = solve(constants, mesh).kappa_particle[0]
        yield name, mesh, f"{theirs:#.4g}", f"{kappa:#.4g} ({kappa / theirs - 1:+.1%})"


def sampling(data):
    yield "Crystal", "Mesh", "Covered, of 20", "Half-width", "1.96 × scatter", "Largest miss"
    for name, mesh in [
        ("ZrNiSn", 25),
        ("MgO", 25),
        ("diamond", 25),
        ("monoclinic", 13),
        ("ten_atoms", 9),
    ]:
        constants = crystal(data, name)
        full = solve(constants, mesh).kappa[0]
        runs = [solve(constants, mesh, tolerance=0.01, seed=seed) for seed in range(20)]
        misses = np.array([run.kappa[0] / full - 1 for run in runs])
        errors = np.array([run.sampling_error[0] / full for run in runs])
        shares = errors.mean(), 1.96 * misses.std(ddof=1), np.abs(misses).max()
        yield name, mesh, np.sum(np.abs(misses) <= errors), *(f"{share:.2%}" for share in shares)


def extrapolation(data):
    yield "Crystal", "Default mesh", "On that mesh", "Extrapolated", "`mesh_error`"
    for name in ["ZrNiSn", "MgO", "diamond", "hexagonal", "ten_atoms"]:
        constants = crystal(data, name)
        found = solve_conductivity(constants, SolverSettings(temperatures=[300]))
        on_mesh, dense = found.kappa_on_mesh[0], (1.7 * np.array(found.mesh)).astype(int) | 1
        kappa = solve(constants, dense, tolerance=0.01).kappa[0]
        endless = kappa + (kappa - on_mesh) / (np.mean(dense / found.mesh) - 1)
        misses = [f"{value / endless - 1:+.1%}" for value in (on_mesh, found.kappa[0])]
        yield name, found.mesh, *misses, f"{found.mesh_error[0] / endless:.1%}"


def main():
    tables = {
        table.__name__: table
        for table in (against_phono3py, against_tdep, against_tetrahedra, sampling, extrapolation)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    args = parser.parse_args()
    for name in args.tables:
        header, *rows = tables[name](args.data)
        for cells in (header, ["---"] * len(header), *rows):
            words = ("×".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in cells)
            print("| " + " | ".join(words) + " |")
        print(flush=True)


if __name__ == "__main__":
    main()
