"""Score a model against DFT, and write its section of data/typical_errors.json.

    python scripts/potential/score.py sevennet development test

Each set is an ordinary campaign, so running it again resumes it. `development` is the only one
that may inform a choice, and with `heating` it calibrates `kappa_interval`.
"""

import argparse
import json
from collections.abc import Mapping
from typing import Any

import ase.io
import numpy as np
import pandas as pd
from ase import Atoms
from ase.build import bulk
from phonopy import Phonopy
from sources import (
    HERE,
    WEIGHTS,
    WORK,
    composition,
    crystals,
    held_out,
    moduli_test,
    phonix,
    read_zipped,
    table,
)

from thermaflow import api
from thermaflow.engines.accuracy import doubt, kappa_interval
from thermaflow.engines.registry import as_engine
from thermaflow.formats.phonopy_objects import to_phonopy
from thermaflow.material import to_atoms
from thermaflow.physics.cell import as_cell
from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
from thermaflow.physics.relaxation import Convergence
from thermaflow.physics.tdep.loop import sample_force_constants
from thermaflow.physics.tdep.settings import PRESETS, SamplingSettings
from thermaflow.physics.tdep.supercell import choose_supercell
from thermaflow.structures.inputs import as_material
from thermaflow.units import EV_TO_J_PER_MOL

ERRORS = WEIGHTS.parent / "typical_errors.json"
THREE_PHONON = {"preset": "three_phonon", "temperatures": [300]}
COVERAGE = 0.9
RANKED = 50
MINERALS = {"Al2O3": "mp-1143", "TiO2": "mp-2657", "Mg2SiO4": "mp-2895"}
ALKALI_METALS = ("Li", "Na", "K", "Rb", "Cs")


def score(ours: pd.Series, reference: Mapping[str, Any], against: str) -> dict[str, Any]:
    """A crystal without a value of ours is 100% off."""
    theirs = pd.Series(reference, dtype=float)[ours.index]
    ratios = ours.astype(float).fillna(0) / theirs
    errors = (ratios - 1).abs()
    return {
        "median": round(errors.median(), 4),
        "ninth_decile": round(errors.quantile(0.9), 4),
        "median_ratio": round(ratios.median(), 4),
        "spearman": round((ratios * theirs).corr(theirs, method="spearman"), 3),
        "crystals": len(errors),
        "without_value": int(ours.isna().sum()),
        "against": against,
    }


def column(rows: list[dict[str, str]], name: str, key: str = "mp_id") -> dict[str, float]:
    return {row[key]: float(row[name]) for row in rows}


def conformal(misses: pd.Series, rows: pd.DataFrame) -> float:
    """Split conformal: the miss for each doubt that a new crystal stays under nine times in ten."""
    ratios = np.sort(misses / [doubt(row, row["elements"]) for _, row in rows.iterrows()])
    return round(ratios[int(np.ceil(COVERAGE * (len(ratios) + 1))) - 1], 4)


def small(role: str, atoms: int) -> dict[str, Atoms]:
    """Phonix's crystals of at most that many atoms."""
    cells = {row["mp_id"]: crystals()[row["mp_id"]] for row in phonix(role)}
    return {name: each for name, each in cells.items() if len(each) <= atoms}


class Scorer:
    def __init__(self, engine: str, workers: int | None) -> None:
        self.engine, self.workers = engine, workers
        self.model = as_engine(engine).scored_as

    def compute(
        self, cells: Mapping[str, Atoms | str], kind: str, functional: str, **settings: Any
    ) -> pd.DataFrame:
        materials = []
        for name, cell in cells.items():
            materials.append(cell if isinstance(cell, str) else WORK / "inputs" / f"{name}.vasp")
            if not isinstance(cell, str):
                materials[-1].parent.mkdir(parents=True, exist_ok=True)
                ase.io.write(materials[-1], cell)
        campaign = {
            "materials": materials,
            "engine": {"name": self.engine, "functional": functional},
            "properties": kind,
            "settings": {kind: settings} if settings else {},
        }
        rows = api.run(campaign, WORK / self.engine, workers=self.workers).rows
        return pd.DataFrame(rows).set_index("name")

    def _phonix(self, role: str) -> tuple[pd.DataFrame, pd.Series, dict[str, Any]]:
        reference = pd.Series(column(phonix(role), "kappa_300K"))
        cells = {name: crystals()[name] for name in reference.index}
        rows = self.compute(cells, "conductivity", "PBEsol", **THREE_PHONON)
        return rows, reference, score(rows["kappa"].str[0], reference, f"Phonix {role}, PBEsol")

    def development(self) -> dict[str, Any]:
        rows, reference, scored = self._phonix("development")
        rows = rows[rows["status"] == "ok"]
        misses = np.abs(np.log(rows["kappa"].str[0] / reference[rows.index]))
        return {"kappa_development": scored, "kappa_interval": {"width": conformal(misses, rows)}}

    def test(self) -> dict[str, Any]:
        rows, reference, scored = self._phonix("test")
        low, high = (rows["kappa_interval"].str[0].str[side] for side in (0, 1))
        covered = int(reference[rows.index].between(low, high).sum())
        factor = round(float(np.sqrt(high / low).median()), 2)
        return {"kappa": scored | {"within_interval": covered, "median_interval_factor": factor}}

    def phonondb(self) -> dict[str, Any]:
        cells = {
            each.info["name"]: each for each in read_zipped("dft_references/phonondb.extxyz.gz")
        }
        listed = table("dft_references/phonondb_kappa_300K.csv")
        rows = pd.concat(
            self.compute(
                {row["name"]: cells[row["name"]] for row in listed if row["mesh"] == mesh},
                *("conductivity", "PBE"),
                **THREE_PHONON,
                mesh=[int(each) for each in mesh.split()],
            )
            for mesh in sorted({row["mesh"] for row in listed})
        )
        reference = column(listed, "kappa_nonpolar", "name")
        return {"kappa_phonondb": score(rows["kappa"].str[0], reference, "PhononDB, PBE")}

    def half_heuslers(self) -> dict[str, Any]:
        listed = table("half_heusler/tranas2022_kappa_500K.csv")
        reference = column(listed, "kappa_500K_W_mK", "name")
        cells = {name: f"half-heusler:{name}" for name in reference}
        rows = self.compute(cells, "conductivity", "PBEsol", preset="paper", temperatures=[500])
        against = "Tranås et al., PBEsol, 500 K"
        return {"kappa_half_heuslers": score(rows["kappa"].str[0], reference, against)}

    def moduli(self) -> dict[str, Any]:
        listed = moduli_test()
        cells = {row["mp_id"]: crystals()[row["mp_id"]] for row in listed}
        rows, against = self.compute(cells, "elasticity", "PBE"), "Materials Project, PBE"
        unstable = {"unstable": int((rows["status"] == "unstable").sum())}
        return {
            "bulk_modulus": score(rows["bulk_modulus_hill"], column(listed, "k_vrh"), against),
            "shear_modulus": score(rows["shear_modulus"], column(listed, "g_vrh"), against)
            | unstable,
        }

    def named(self) -> dict[str, Any]:
        """Crystals that other potentials get wrong. They are among the training structures."""
        cells = {name: bulk(name, "bcc") for name in ("Ba", "Mo", "W", *ALKALI_METALS)}
        cells |= {name: f"zincblende:{name}" for name in ("BAs", "GaSb")} | {"C": "diamond:C"}
        rows = self.compute(cells, "elasticity", "PBE")[["bulk_modulus_hill", "shear_modulus"]]
        return {"named_moduli": json.loads(rows.round(2).to_json(orient="index"))}

    def frequencies(self) -> dict[str, Any]:
        """Of the crystals that no training cell has the composition of."""
        listed = table("dft_references/pbesol_highest_frequency.csv")
        reference = column(listed, "max_freq_thz")
        cells = {name: crystals()[name] for name in reference if name in crystals()}
        cells = {name: each for name, each in cells.items() if composition(each) in held_out()}
        rows, engine = self.compute(cells, "relaxation", "PBEsol"), as_engine(self.engine)
        highest = rows["structure"].dropna().map(lambda each: highest_frequency(each, engine))
        scored = score(highest.reindex(rows.index), reference, "PhononDB, PBEsol")
        return {"highest_frequency": scored}

    def measured(self) -> dict[str, Any]:
        """The default preset against measurements at 300 K."""
        listed = table("measured/kappa_300K.csv")
        cells = {row["formula"]: f"{row['prototype']}:{row['formula']}" for row in listed}
        rows, reference = (
            self.compute(cells, "conductivity", "PBEsol"),
            column(listed, "kappa_300K", "formula"),
        )
        kappa, laws = rows["kappa"].str[0], table("measured/III-V_power_laws.csv")
        exponents = np.log(kappa / rows["kappa"].str[2]) / np.log(700 / 300)
        # Anew, since stored rows may be older than the calibration.
        intervals = rows.apply(
            lambda r: kappa_interval(r, r["elements"], self.model, False), axis=1
        )
        low, high = (intervals.str["kappa_interval"].str[0].str[side] for side in (0, 1))
        print(pd.DataFrame({"ours": kappa, "measured": reference, "exponent": exponents}).round(2))
        misses = {
            row["formula"]: round(exponents[row["formula"]] - float(row["exponent"]), 2)
            for row in laws
        }
        covered = int(pd.Series(reference).between(low, high).sum())
        scored = score(kappa, reference, "measured, 300 K") | {"within_interval": covered}
        scored["median_interval_factor"] = round(float(np.sqrt(high / low).median()), 2)
        return {"kappa_measured": scored, "exponent_errors": misses}

    def rock_salts(self) -> dict[str, Any]:
        """Each step from the lattice at rest to 300 K, and then the measured lattice constant."""
        engine, table_of = as_engine(self.engine), {}
        rough = {"error_target": None, "for_transport": False, "stations": 1}

        def kappas(atoms: Atoms, *four_phonon: bool, **given: Any) -> list[float]:
            sampled = sample_force_constants(
                atoms, None, SamplingSettings(**given | rough), engine.evaluate
            )
            constants = sampled.fits[0].constants
            solvers = (
                SolverSettings(temperatures=(300,), tolerance=0.03, four_phonon=each)
                for each in four_phonon
            )
            found = [solve_conductivity(constants, each, density=0.2).kappa[0] for each in solvers]
            return [np.cbrt(4 * constants.cell.volume), *found]

        listed = [row for row in table("measured/kappa_300K.csv") if row["lattice_constant_300K"]]
        for row in listed:
            name, length = row["formula"], float(row["lattice_constant_300K"])
            measured = bulk(name, "rocksalt", length)
            [relaxed] = engine.relax([measured], "cell", Convergence())
            table_of[name] = [
                kappas(relaxed.atoms, False, **PRESETS["three_phonon"])[1],
                kappas(relaxed.atoms, True, expansion=False)[1],
                *kappas(relaxed.atoms, False, True),
                *kappas(measured, True, expansion=False),
                float(row["kappa_300K"]),
            ]
        names = ["at rest", "unexpanded", "a", "three phonons", "four"]
        names += ["measured a", "on that", "measured"]
        steps = pd.DataFrame(table_of, index=names).T
        print(steps.round(3))
        against = "measured, 300 K, on the measured lattice"
        return {"kappa_measured_lattice": score(steps["on that"], steps["measured"], against)}

    def quick(self) -> dict[str, Any]:
        """Against the default, on the measured crystals and small ones of Phonix."""
        listed, further = table("measured/kappa_300K.csv"), small("development", 3)
        cells = {row["formula"]: f"{row['prototype']}:{row['formula']}" for row in listed}
        known = {composition(to_atoms(as_material(each).structure)) for each in cells.values()}
        further |= {k: v for k, v in small("other", 2).items() if composition(v) not in known}
        further = dict(list(further.items())[: RANKED + 2 - len(cells)])  # some are unstable
        defaults = pd.concat([self.compute(cells, "conductivity", "PBEsol"), self._warm(further)])
        rows, kappa = self._warm(cells | further, "quick"), defaults["kappa"].str[0].dropna()
        rows, default_errors = rows.loc[kappa.index], defaults["kappa_error"].str[0]
        errors = np.hypot(rows["kappa_error"].str[0].astype(float), default_errors[kappa.index])
        covered = {"within_errors": int(((rows["kappa"].str[0] - kappa).abs() < errors).sum())}
        return {"kappa_quick": score(rows["kappa"].str[0], kappa, "the default, 300 K") | covered}

    def heating(self) -> dict[str, Any]:
        """How far the two potentials disagree on what the physics at temperature does to κ."""
        cells, changes = small("development", 3), []
        for scorer in (self, Scorer({"sevennet": "nequix"}.get(self.engine, "sevennet"), 1)):
            at_rest = scorer.compute(cells, "conductivity", "PBEsol", **THREE_PHONON)
            rows = scorer._warm(cells, "quick")
            changes.append(np.log((rows["kappa"].str[0] / at_rest["kappa"].str[0]).astype(float)))
        misses = (changes[0] - changes[1]).abs().dropna()
        width = conformal(misses, self._warm(cells, "quick").loc[misses.index])
        return {"kappa_interval_heating": {"width": width, "crystals": len(misses)}}

    def _warm(self, cells: Mapping[str, Atoms | str], preset: str = "default") -> pd.DataFrame:
        return self.compute(cells, "conductivity", "PBEsol", preset=preset, temperatures=[300])

    def silicon(self) -> dict[str, Any]:
        reference = column(table("measured/silicon_kappa.csv"), "kappa", "T_K")
        temperatures = list(range(200, 1001, 100))
        rows = self.compute(
            {"Si": "diamond:Si"}, "conductivity", "PBEsol", temperatures=temperatures
        )
        pairs = zip(temperatures, rows["kappa"].iloc[0], strict=True)
        return {
            "silicon_ratios": {t: round(kappa / reference[f"{t:.1f}"], 3) for t, kappa in pairs}
        }

    def expansion(self) -> dict[str, Any]:
        listed = table("measured/expansion_300K.csv")
        cells = {
            row["formula"]: crystals()[MINERALS[row["formula"]]]
            if row["formula"] in MINERALS
            else f"{row['structure']}:{row['formula']}"
            for row in listed
        }
        ours = self.compute(cells, "thermal_expansion", "PBEsol")["thermal_expansion"].str[0] * 1e6
        reference = column(listed, "linear_expansion_1e-6_per_K", "formula")
        print(pd.DataFrame({"ours": ours, "measured": reference}).round(2))
        return {"thermal_expansion": score(ours, reference, "measured, 300 K")}

    def heat_capacity(self) -> dict[str, Any]:
        """Of small crystals that no training cell has the composition of."""
        reference = column(table("dft_references/pbesol_heat_capacity.csv"), "Cv_305")
        cells = {name: crystals()[name] for name in reference if name in crystals()}
        unseen = [(k, v) for k, v in cells.items() if composition(v) in held_out() and len(v) <= 6]
        rows = self.compute(dict(unseen[:40]), "phonons", "PBEsol", temperatures=[305])
        ours = rows["heat_capacity"].str[0] * 1000 / EV_TO_J_PER_MOL
        return {"heat_capacity": score(ours, reference, "Petretto et al., PBEsol, 305 K")}

    def volumes(self) -> dict[str, Any]:
        reference = pd.read_csv(HERE / "gpaw_references.csv", index_col="name")
        volumes, cohesion = (reference[each].dropna() for each in ("volume", "cohesive_energy"))
        rows = self.compute(
            {name: crystals()[name] for name in volumes.index}, "relaxation", "PBEsol"
        )
        bound = self.compute({name: name for name in cohesion.index}, "cohesive_energy", "PBE")
        cohesion.index = cohesion.index.str.split(":").str[1]
        family = pd.read_csv(HERE.parent / "half_heusler" / "dft_volumes.csv", index_col="name")
        ours = self.compute({n: f"half-heusler:{n}" for n in family.index}, "relaxation", "PBEsol")
        return {
            "volume_half_heuslers": score(
                ours["volume_per_atom"], family["volume_per_atom"], "GPAW, PBEsol"
            ),
            "volume_per_atom": score(rows["volume_per_atom"], volumes, "GPAW, PBEsol"),
            "cohesive_energy": score(bound["cohesive_energy"], cohesion, "GPAW, PBE"),
        }


def highest_frequency(structure: Any, engine: Any) -> float:
    """THz, from phonopy's finite displacements."""
    unit = as_cell(to_atoms(structure))
    peer = Phonopy(to_phonopy(unit), choose_supercell(unit, 100).matrix.T, primitive_matrix="P")
    peer.generate_displacements(distance=0.02)
    cells = [
        Atoms(each.numbers, each.positions, cell=each.cell, pbc=True)
        for each in peer.supercells_with_displacements
    ]
    peer.forces = [each.forces for each in engine.evaluate(cells)]
    peer.produce_force_constants()
    peer.run_mesh([4, 4, 4], is_gamma_center=True)
    return float(peer.mesh.frequencies.max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["sevennet", "nequix"])
    sets = [name for name in vars(Scorer) if name[0] != "_" and name != "compute"]
    parser.add_argument("sets", nargs="+", choices=sets)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    scorer = Scorer(args.engine, args.workers)
    for name in args.sets:
        found = getattr(scorer, name)()
        print(json.dumps(found, ensure_ascii=False), flush=True)
        errors = json.loads(ERRORS.read_text("utf-8"))
        errors[scorer.model] = errors.get(scorer.model, {}) | found
        ERRORS.write_text(json.dumps(errors, indent=1, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main()
