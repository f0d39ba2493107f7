"""A methods paragraph that says, and cites, only what a row's provenance shows was used."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from thermaflow.report.blocks import Row, listed
from thermaflow.report.heat import scattering_terms

_CODES = {"vasp": "VASP", "espresso": "Quantum ESPRESSO", "gpaw": "GPAW"}
_CODE_WORKS = {"vasp": "kresse1996", "espresso": "giannozzi2009", "gpaw": "mortensen2024"}
_FUNCTIONALS = {"PBE": "perdew1996", "PBEsol": "perdew2008"}


class Methods:
    """`text` has numbers in brackets, which count from 1 along the keys in `cited`."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self.cited: list[str] = []
        done = {k: each for k, each in row["properties"].items() if each["status"] == "ok"}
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
            f"relaxed with its atoms, to {limits['force_tolerance']:g} eV/Å for forces and "
            f"{limits['stress_tolerance']:g} GPa for stress."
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

    def _of_conductivity(self, settings: Row) -> Iterator[str]:
        row, sampling = self.row, settings.get("sampling", {})
        if kelvin := row["sampling_temperature"]:
            how = "self-consistently " * bool(sampling.get("self_consistent"))
            drawn = (
                f"drawn {how}from a harmonic canonical ensemble at {kelvin:g} K, as in the "
                f"temperature-dependent effective potential method"
                + self.cite("hellman2013a", "hellman2013b")
            )
        else:
            drawn = "with random displacements"
            drawn += f" of {size:g} Å" if (size := sampling.get("displacement")) else ""
        yield (
            "Second- and third-order force constants, with cutoffs of "
            f"{listed([f'{each:.2f}' for each in row['cutoffs']])} Å, were fitted to the forces in "
            f"{row['configurations']} configurations of a supercell of {row['supercell_atoms']} "
            f"atoms, {drawn}."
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
        if row.get("kappa_particle"):
            yield f"The lattice conductivity includes the coherent term{self.cite('isaeva2019')}."
        yield "Four-phonon scattering, thermal expansion and electrons were not included."
