"""How often `kappa_error` covers the converged conductivity, over seeds, with default settings.

The converged value comes from many more configurations, drawn with a seed of their own, and
from two dense meshes extrapolated as 1/divisions. The forces are those of SevenNet 7net-l3i5.
"""

import argparse

import numpy as np

from thermaflow.engines.registry import as_engine
from thermaflow.physics.elasticity import Moduli, debye_temperature, elastic_tensor
from thermaflow.physics.phonons.conductivity import SolverSettings, default_mesh, solve_conductivity
from thermaflow.physics.relaxation import Convergence
from thermaflow.physics.tdep.loop import sample_force_constants
from thermaflow.physics.tdep.settings import SamplingSettings
from thermaflow.physics.tdep.uncertainty import summarise
from thermaflow.structures.prototypes import build_prototype

CRYSTALS = ["half-heusler:ZrNiSn", "rocksalt:MgO", "diamond:Si", "zincblende:GaAs"]
TEMPERATURE = 500.0
FIXED = {"temperature": 300.0, "expansion": False, "fourth_order": False}
ENGINE = as_engine({"model": "7net-l3i5"})


def relaxed(prototype):
    [found] = ENGINE.relax([build_prototype(prototype)[1]], "cell", Convergence())
    tensor = elastic_tensor(found.atoms, 0.01, lambda c: ENGINE.relax(c, "ions", Convergence()))
    return found.atoms, debye_temperature(found.atoms, Moduli.voigt(tensor))


def converged(crystal, configurations):
    """κ on the default mesh and on an endless one."""
    sampling = SamplingSettings(
        **FIXED,
        configurations=configurations,
        max_configurations=10_000,
        error_target=None,
        seed=10**6,
    )
    constants = sample_force_constants(*crystal, sampling, ENGINE.evaluate).fits[0].constants
    mesh = np.array(default_mesh(constants.cell))
    dense = 2 * mesh - 1
    near, far = (
        solve_conductivity(
            constants,
            SolverSettings(mesh=divisions, temperatures=(TEMPERATURE,), tolerance=0.003),
            estimate_mesh_error=False,
        ).kappa[0]
        for divisions in (mesh, dense)
    )
    return near, far + (far - near) / (np.mean(dense / mesh) - 1)


def default_run(crystal, seed):
    """κ and its error, the same on the mesh itself, and the number of configurations."""
    found = sample_force_constants(
        *crystal, SamplingSettings(**FIXED, error_target=0.04, seed=seed), ENGINE.evaluate
    )
    settings = SolverSettings(temperatures=(TEMPERATURE,), seed=seed)
    values = summarise(solve_conductivity(found.fits[0].constants, settings), found.errors[0])
    parts = values["kappa_error_parts"]
    random = np.hypot(parts["configurations"][0], parts["sampling"][0])
    on_mesh = values["kappa_on_mesh"][0]
    return values["kappa"][0], values["kappa_error"][0], on_mesh, random, found.evaluated


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crystals", nargs="*", default=CRYSTALS, metavar="PROTOTYPE")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--reference-configurations", type=int, default=400)
    args = parser.parse_args()
    print(
        "| Crystal | Configurations | SD of κ | Interval | Converged κ | Covered | Half-width "
        "| ÷ 1.96 RMS miss | ÷ 1.96 SD |\n|---|--:|--:|---|--:|--:|--:|--:|--:|"
    )
    for prototype in args.crystals:
        crystal = relaxed(prototype)
        on_mesh, endless = converged(crystal, args.reference_configurations)
        runs = [
            default_run(crystal, seed)
            for seed in range(args.first_seed, args.first_seed + args.seeds)
        ]
        extrapolated, errors, plain, random_errors, counts = np.transpose(runs)
        for label, truth, kappas, widths in [
            ("`kappa_error`", endless, extrapolated, errors),
            ("on the mesh", on_mesh, plain, random_errors),
        ]:
            misses, width, deviation = kappas - truth, widths.mean(), kappas.std(ddof=1)
            print(
                f"| {prototype.partition(':')[2]} | {counts.mean():.0f} | {deviation / truth:.1%} "
                f"| {label} | {truth:.4g} | {np.sum(np.abs(misses) <= widths)} of {args.seeds} "
                f"| {width / truth:.1%} | {width / 1.96 / np.sqrt(np.mean(misses**2)):.1f} "
                f"| {width / 1.96 / deviation:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
