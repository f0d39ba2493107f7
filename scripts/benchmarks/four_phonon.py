"""Four-phonon scattering: its effect, its cost in CPU time, and how well its error holds.

Si and BAs get their constants from the default potential, and the perovskite from springs. Set
NUMBA_NUM_THREADS=1 for the time on one core. A run takes about two minutes.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np
from ase.build import bulk

from thermaflow.engines.potential import PotentialEngine
from thermaflow.formats.force_folders import Loaded, write_folder
from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
from thermaflow.physics.relaxation import Convergence
from thermaflow.physics.tdep.loop import sample_force_constants
from thermaflow.physics.tdep.settings import SamplingSettings

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))

from solver import model_crystals

TEMPERATURES = (300, 500, 700)


def fitted(crystal, debye_temperature):
    engine = PotentialEngine()
    relaxed = engine.relax([crystal], "cell", Convergence())[0].atoms
    settings = SamplingSettings(expansion=False, error_target=0.04)
    found = sample_force_constants(relaxed, debye_temperature, settings, engine.evaluate)
    print(f"{crystal.symbols}: {found.evaluated} configurations", file=sys.stderr)
    return found.fits[0].constants


def timed(constants, settings, **options):
    start = time.process_time()
    return solve_conductivity(constants, settings, **options), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", type=Path, help="silicon's constants, for TDEP and FourPhonon")
    args = parser.parse_args()
    crystals = {
        "Si": fitted(bulk("Si"), 640),
        "BAs": fitted(bulk("BAs", "zincblende", 4.78), 700),
        "perovskite": model_crystals.with_quartets(model_crystals.twenty_atoms(), 2.1, 100),
    }
    for name in ("tdep", "shengbte") if args.write else ():
        write_folder(args.write / name, name, Loaded(crystals["Si"]))

    print("| Crystal | κ at 300 K without | With | Change | Seconds without | With |")
    for name, constants in crystals.items():
        (plain, quick), (full, slow) = (
            timed(constants, SolverSettings(None, TEMPERATURES, four_phonon=on))
            for on in (False, True)
        )
        before, after = plain.kappa[0], full.kappa[0]
        change = f"{before:.4g} | {after:.4g} | {after / before - 1:+.0%}"
        print(f"| {name} | {change} | {quick:.1f} | {slow:.1f} |")
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB\n")

    print("| Crystal | κ on 15³ | Covered, of 20 | Half-width | 1.96 × scatter | Seconds a run |")
    for name in ("Si", "BAs"):
        chosen = [{"tolerance": 0.003}, *({"tolerance": 0.02, "seed": k + 1} for k in range(20))]
        (precise, _), *runs = (
            timed(crystals[name], SolverSettings(15, 300, **each), estimate_mesh_error=False)
            for each in chosen
        )
        kappa, errors = np.array([(run.kappa[0], run.sampling_error[0]) for run, _ in runs]).T
        covered, exact = np.sum(np.abs(kappa - precise.kappa) <= errors), precise.kappa[0]
        widths = f"{errors.mean() / exact:.2%} | {1.96 * kappa.std(ddof=1) / exact:.2%}"
        seconds = np.mean([seconds for _, seconds in runs])
        print(f"| {name} | {exact:.4g} | {covered} | {widths} | {seconds:.3f} |")


if __name__ == "__main__":
    main()
