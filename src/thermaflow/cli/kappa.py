"""`thermaflow kappa`"""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import Any

from thermaflow.cli.arguments import add_sizes
from thermaflow.cli.output import note, print_json, print_table, progress_bar
from thermaflow.cli.tables import print_sizes
from thermaflow.errors import InputError
from thermaflow.formats import force_folders


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="PATH", help="a folder or file of TDEP, phono3py or ShengBTE")
    add("--mesh", type=int, nargs="+", metavar="N", help="N for N×N×N, or three numbers")
    add("--temperature", type=float, nargs="+", metavar="T", help="in K (default: 300 500 700)")
    add("--cutoffs", type=float, nargs=2, metavar=("RC2", "RC3"), help="fit with these, in Å")
    add(
        "--four-phonon",
        action=argparse.BooleanOptionalAction,
        help="default: if there are fourth-order constants; from forces, this fits them",
    )
    add("--quartet-cutoff", type=float, metavar="RC4", help="fit the fourth order within RC4 Å")
    add("--solver", choices=["rta", "iterative"], help="default: iterative")
    add("--smearing", type=float, metavar="THZ", help="one Gaussian's standard deviation")
    isotopes = parser.add_mutually_exclusive_group()
    isotopes.add_argument("--no-isotopes", action="store_true", help="no isotope scattering")
    isotopes.add_argument(
        "--isotopes",
        metavar="JSON",
        help='fractions, \'{"Si": {"28": 0.5, "30": 0.5}}\', or mass variances, \'{"Si": 2e-4}\'',
    )
    add("--polar", action=argparse.BooleanOptionalAction, help="default: if there are Born charges")
    add("--calculator", metavar="NAME", help="whose units phono3py's files have, if they err")
    add("--tolerance", type=float, metavar="X", help="of the sampled sum (default 0.01; 0: full)")
    add("--convention", choices=["standard", "tdep"], help="tdep copies its isotope overlap")
    add("--boundary", type=float, metavar="MICRONS", help="adds the rate v/L to κ itself")
    add_sizes(parser)
    for option, default in (("--wire-axis", "the mean over all"), ("--film-normal", "0 0 1")):
        add(option, type=float, nargs=3, metavar=("X", "Y", "Z"), help=f"default: {default}")
    add("--seed", type=int, help="of the sampled sum")
    add("--source", choices=list(force_folders.SOURCES), help="which files to read, if several")
    add("--spectra", action="store_true", help="add dispersion, lifetimes and spectra to --json")
    add("--write-tdep", type=Path, metavar="DIR", help="write the constants and forces there")
    add("--write-phono3py", type=Path, metavar="DIR", help="the same, in phono3py's formats")
    add("--write-shengbte", type=Path, metavar="DIR", help="the constants, in ShengBTE's formats")


def run(args: argparse.Namespace) -> int:
    from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
    from thermaflow.physics.phonons.samples import Sample, scattering_budget
    from thermaflow.physics.tdep.uncertainty import configuration_error, summarise

    settings = SolverSettings(**_solver_options(args))
    shapes = {each.name: getattr(args, each.name) for each in dataclasses.fields(Sample)}
    sample = Sample(**{name: given for name, given in shapes.items() if given})
    targets = {name: getattr(args, f"write_{name}") for name in force_folders.FORMATS}
    for target in filter(None, targets.values()):
        force_folders.require_unused(target)
    source = _choose_source(args)
    cutoffs = tuple(args.cutoffs) if args.cutoffs else None
    if args.quartet_cutoff is not None and args.four_phonon is False:
        raise InputError("--quartet-cutoff contradicts --no-four-phonon")
    fourth_order = args.four_phonon if args.quartet_cutoff is None else args.quartet_cutoff
    with progress_bar("reading and fitting"):
        loaded = force_folders.load_folder(
            args.path, source, cutoffs, args.polar, args.calculator, fourth_order
        )
    for file_format, target in targets.items():
        if target is not None:
            force_folders.write_folder(target, file_format, loaded)
    if args.write_phono3py and loaded.constants.quartets is not None:
        note("phono3py has no file for the fourth order, so that is not written.")

    fit, polar = loaded.fit, loaded.constants.born is not None
    _describe(loaded)
    with progress_bar("solving"):
        found = solve_conductivity(loaded.constants, settings)
        error = None if fit is None else configuration_error(fit, settings)
    result = summarise(found, error) | {
        "kappa_particle_tensor": found.particle_tensor.tolist(),
        "source": source,
        "polar": polar,
        "four_phonon": loaded.constants.quartets is not None,
        "cutoffs": fit and fit.cutoffs,
        "fit_residual": fit and fit.residual,
        **scattering_budget(found),
        **sample.conductivities(found),
    }
    if args.json:
        print_json(result | (found.report() if args.spectra else {}))
    else:
        _print(result, extrapolated=settings.mesh is None)
    return 0


def _solver_options(args: argparse.Namespace) -> dict[str, Any]:
    if args.mesh and len(args.mesh) not in (1, 3):
        raise InputError("--mesh takes one number or three")
    try:
        isotopes = json.loads(args.isotopes) if args.isotopes else not args.no_isotopes
    except json.JSONDecodeError as error:
        raise InputError(f"--isotopes is not JSON: {error}. Put names in double quotes") from None
    options = {
        "mesh": args.mesh and (args.mesh[0] if len(args.mesh) == 1 else tuple(args.mesh)),
        "temperatures": args.temperature and tuple(args.temperature),
        "solver": args.solver,
        "smearing": args.smearing,
        "isotopes": isotopes,
        "boundary_length": args.boundary,
        "tolerance": args.tolerance,
        "seed": args.seed,
        "convention": args.convention,
    }
    return {name: value for name, value in options.items() if value is not None}


def _choose_source(args: argparse.Namespace) -> str:
    found = force_folders.find_sources(args.path)
    fits = [name for name in found if name.endswith("forces")]
    lacks_quartets = args.four_phonon and not force_folders.has_quartets(args.path, found[0])
    needs_fit = args.cutoffs or args.quartet_cutoff is not None or lacks_quartets
    source = args.source or (fits[0] if needs_fit and fits else found[0])
    if len(found) > 1 and not args.source:
        note(f"The folder has {', '.join(found)}. Using {source}; --source chooses another.")
    return source


def _describe(loaded: force_folders.Loaded) -> None:
    from ase.data import chemical_symbols

    from thermaflow.physics.phonons.masses import masses_and_variances

    for text in loaded.notes:
        note(text)
    if loaded.constants.born is not None:
        note("Born charges are applied.")
    if loaded.constants.quartets is not None:
        note("Four-phonon scattering is included.")
    cell = loaded.constants.cell
    if cell.masses is not None or cell.variances is not None:
        kinds = dict.fromkeys(zip(cell.numbers, *masses_and_variances(cell), strict=True))
        listed = ", ".join(f"{chemical_symbols[z]} {m:g} ({g:.1e})" for z, m, g in kinds)
        note(f"The files give these masses (and variances): {listed}.")
    if (fit := loaded.fit) is not None:
        from thermaflow.physics.tdep.cutoffs import in_words

        note(
            f"Fitted {fit.parameters} parameters within {in_words(fit.cutoffs)}; "
            f"the residual is {fit.residual:.1%} of the forces."
        )


def _print(result: dict[str, Any], extrapolated: bool) -> None:
    columns = {
        "T (K)": result["temperatures"],
        "κ": result["kappa"],
        "± (95%)": result["kappa_error"],
        "particle": result["kappa_particle"],
        "coherent": result["kappa_coherent"],
        "single-mode": result["kappa_single_mode"],
    }
    for axis, name in enumerate(["κxx", "κyy", "κzz"]):
        columns[name] = [tensor[axis][axis] for tensor in result["kappa_tensor"]]
    print_table(list(columns), zip(*columns.values(), strict=True))
    print_sizes([result])
    parts = result["kappa_error_parts"]
    covered = ", ".join(name for name in parts if parts[name] is not None)
    mesh = "×".join(map(str, result["mesh"]))
    where = "extrapolated from" if extrapolated else "on"
    print(f"\nIn W/(m K), {where} a {mesh} mesh. The error covers: {covered}.")
    print(
        "κ and its tensor are particle plus coherent; single-mode approximates the particle part."
    )
