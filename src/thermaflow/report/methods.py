"""A methods paragraph that says, and cites, only what a row's provenance shows was used."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from thermaflow.report.blocks import Row, listed
from thermaflow.report.heat import scattering_terms
from thermaflow.report.quantities import kinds, under_pressure
from thermaflow.report.samples import by_size, is_alloy
from thermaflow.report.temperatures import expands, solved_at, usable
from thermaflow.report.trust import not_included

_CODES = {"vasp": "VASP", "espresso": "Quantum ESPRESSO", "gpaw": "GPAW"}
_CODE_WORKS = {"vasp": "kresse1996", "espresso": "giannozzi2009", "gpaw": "mortensen2024"}
_FUNCTIONALS = {"PBE": "perdew1996", "PBEsol": "perdew2008"}


class Methods:
    """`text` has numbers in brackets, which count from 1 along the keys in `cited`."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self.cited: list[str] = []
        self._samplings: list[Row] = []  # that have been described
        own = row["properties"]
        # The conductivity goes before the properties that share its forces, as it says most.
        order = sorted(kinds(row), key=lambda kind: kind in ("phonons", "thermal_expansion"))
        done = {kind: own[kind] for kind in order if own[kind]["status"] == "ok"}
        sentences = list(self._engine(done)) if "relaxation" in done else []
        # A property is described by the method of its name, which gets its settings.
        for kind, provenance in done.items():
            if describe := getattr(self, f"_of_{kind}", None):
                sentences += describe(provenance["settings"])
        self.text = " ".join(sentences)

    def cite(self, *keys: str | None) -> str:
        self.cited += [key for key in keys if key and key not in self.cited]
        numbers = [str(self.cited.index(key) + 1) for key in keys if key]
        return f" [{', '.join(numbers)}]" if numbers else ""

    def _engine(self, done: Mapping[str, Any]) -> Iterator[str]:
        row = self.row
        label, _, reference = row["engine_label"].partition(" anchored to ")
        version = done["relaxation"]["versions"]["thermaflow"]
        source = self._source(label, row["fidelity"] == "dft")
        yield f"{row['formula']} was studied with thermaflow {version}."
        yield f"Energies, forces and stresses came from {source}."
        if reference:
            yield (
                f"For forces and stresses, the potential was fine-tuned with {row['anchor_cells']} "
                f"cells computed with {self._source(reference, None)}."
            )
        elif row["fidelity"].endswith("anchored"):  # a model that release 0.1 shipped
            yield "The potential had been fine-tuned on DFT cells of this family of crystals."
        elif "PBEsol correction" in label:
            yield f"A fitted pair potential corrected it to PBEsol{self.cite('perdew2008')}."

    def _source(self, label: str, is_dft: bool | None) -> str:
        """`is_dft` is None for the reference of an anchoring, of which only the label is known."""
        name, _, rest = label.removesuffix(" + PBEsol correction").partition(" ")
        if (code := re.sub("-quick$", "", name)) in _CODES:
            functional = f"density functional theory with {rest}{self.cite(_FUNCTIONALS.get(rest))}"
            return f"{functional} in {_CODES[code]}{self.cite(_CODE_WORKS[code])}"
        if label == "emt":
            return f"the effective-medium theory potential{self.cite('jacobsen1996')} of ASE"
        learned = "machine-learned interatomic potential"
        if (name, rest) == ("sevennet", "thermaflow-1"):
            return (
                f"thermaflow-1, a {learned} with the SevenNet architecture{self.cite('park2024')} "
                f"that was trained mainly on Nequix models{self.cite('koker2025', 'koker2026')}"
            )
        if name == "sevennet":
            return f"the {learned} SevenNet{self.cite('park2024')} ({rest or 'default weights'})"
        if name.startswith("nequix"):
            return f"the {learned} Nequix-OAM-1-PFT{self.cite('koker2025', 'koker2026')}"
        kind = {True: "density functional theory in ", False: "the calculator "}
        return label if is_dft is None else kind[is_dft] + label

    def _of_relaxation(self, settings: Row) -> Iterator[str]:
        limits = settings["convergence"]
        yield (
            f"The cell was symmetrised with spglib{self.cite('togo2024')}, and "
            f"relaxed with its atoms{under_pressure(self.row)}, to "
            f"{limits['force_tolerance']:g} eV/Å for forces and "
            f"{limits['stress_tolerance']:g} GPa for stress."
        )
        if is_alloy(self.row):
            yield (
                "The alloy's lattice, energy and moduli were interpolated between those of its "
                f"ordered parents and of special quasirandom structures{self.cite('zunger1990')} "
                f"from sqsgenerator{self.cite('gehringer2023')}, and its thermal properties "
                "between those of the parents."
            )

    def _of_bulk_modulus(self, settings: Row) -> Iterator[str]:
        yield (
            f"The bulk modulus is the {settings['difference']} difference of pressure with volume, "
            "with atoms and cell shape relaxed at each volume."
        )

    def _of_cohesive_energy(self, _: Row) -> Iterator[str]:
        functional = self.row.get("energy_functional")
        apart = f" at the {functional} level" if functional != self.row.get("functional") else ""
        atoms = self.row["cohesive_energy_reference"].removeprefix("corrected: ")
        yield f"The cohesive energy{apart} takes the energies of free atoms from {atoms}."

    def _of_elasticity(self, settings: Row) -> Iterator[str]:
        yield (
            f"Elastic constants come from stresses at strains of ±{100 * settings['strain']:g}% "
            f"with relaxed atoms; polycrystalline moduli are Hill averages{self.cite('hill1952')}, "
            f"and the Debye temperature follows Anderson{self.cite('anderson1963')}."
        )

    def _of_estimates(self, _: Row) -> Iterator[str]:
        yield (
            "Values called predicted were not calculated, but come from Gaussian-process "
            "regression on features from thermaflow's embedded potential; its model of the "
            f"conductivity learns from the Phonix database{self.cite('ohnishi2025')}."
        )

    def _drawn(self, sampling: Row, kelvin: float | None) -> str:
        """How the configurations were made. `kelvin` is None if at several temperatures."""
        self._samplings.append(sampling)
        if kelvin == 0:
            size = sampling.get("displacement")
            return "with random displacements" + (f" of {size:g} Å" if size else "")
        is_consistent = bool(sampling.get("self_consistent"))
        where = (
            f"a harmonic canonical ensemble at {kelvin:g} K"
            if kelvin
            else "harmonic canonical ensembles"
        )
        return (
            f"drawn {'self-consistently ' * is_consistent}from {where}, as in the "
            "temperature-dependent effective potential method"
            + self.cite("hellman2013a", "hellman2013b", "shulumba2017" if is_consistent else None)
        )

    def _heating(self, sampling: Row, kelvin: float | None) -> Iterator[str]:
        if expands(sampling):
            yield (
                "The lattice and the atoms' mean positions were those at which the mean thermal "
                "stress balances the pressure and the mean forces vanish."
            )
        if kelvin is None and sampling["stations"] > 1:
            yield (
                f"Up to {('two', 'three')[sampling['stations'] - 2]} temperatures were sampled, "
                "and the constants were interpolated between them."
            )

    def _own_forces(self, sampling: Row, purpose: str) -> Iterator[str]:
        if sampling in self._samplings:
            return
        [first, *others] = sampling["temperatures"]
        kelvin = 0 if sampling["displacement"] else None if others else first
        yield (
            f"For {purpose}, force constants were fitted to the forces in supercells "
            f"{self._drawn(sampling, kelvin)}."
        )
        yield from self._heating(sampling, kelvin)

    def _of_phonons(self, settings: Row) -> Iterator[str]:
        yield from self._own_forces(settings["sampling"], "the phonons")
        yield (
            "The heat capacity at constant volume, the entropy and the free energy are sums over "
            "the phonons, and the Grüneisen parameter comes from the third order."
        )

    def _of_thermal_expansion(self, settings: Row) -> Iterator[str]:
        yield from self._own_forces(settings["sampling"], "the thermal expansion")
        yield "The thermal expansion is the slope of the lattice's strain with temperature."

    def _of_conductivity(self, settings: Row) -> Iterator[str]:
        row, sampling = self.row, settings.get("sampling", {})
        kelvin = row["sampling_temperature"]
        orders = listed(["Second-", "third-", "fourth-"][: len(row["cutoffs"])])
        yield (
            f"{orders}order force constants, with cutoffs of "
            f"{listed([f'{each:.2f}' for each in row['cutoffs']])} Å, were fitted to the forces in "
            f"{row['configurations']} configurations of a supercell of {row['supercell_atoms']} "
            f"atoms, {self._drawn(sampling, kelvin)}."
        )
        yield from self._heating(sampling, kelvin)
        if is_alloy(row):
            yield "This was done for each parent, and their constants were averaged."
        if "bond_disorder" in (row.get("scattering_shares") or ()):
            yield (
                "Disorder in masses and bonds was treated by the T-matrices of relaxed point "
                "defects, with their strain fields in the Born approximation."
            )
        if row["polar"]:
            yield f"Dipole forces were included through Born charges{self.cite('gonze1997')}."
        solved = {"rta": "in the relaxation-time approximation", "iterative": "iteratively"}
        terms = [
            term + (self.cite("tamura1983") if "isotopes" in term else "")
            for term in scattering_terms(row)
        ]
        yield (
            f"The phonon Boltzmann equation was solved {solved[settings['solver']]} on a "
            f"{'×'.join(map(str, row['mesh']))} mesh, with scattering by {listed(terms)}"
            f"{'' if settings['mesh'] else ', and κ was extrapolated to an infinite mesh'}."
        )
        if row.get("four_phonon"):
            yield (
                f"Four-phonon rates{self.cite('feng2016')} were estimated from a random sample of "
                f"the processes{self.cite('guo2024')}, and were treated as wholly resistive."
            )
        if kelvin is None and usable(row)[1:]:
            yield (
                f"This solution has the constants of {solved_at(row):g} K. At each other "
                "temperature, κ was scaled by the change that its own constants make, on a mesh "
                "that may be coarser."
            )
        if row.get("kappa_particle"):
            yield f"The lattice conductivity includes the coherent term{self.cite('isaeva2019')}."
        if any(by_size(row)):
            yield (
                "In grains, wires and films, each mode's conductivity was reduced according to its "
                "mean free path, for walls that scatter diffusely."
            )
        yield f"{listed([*not_included(row), 'electrons']).capitalize()} were not included."
