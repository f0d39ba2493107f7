"""Quantum ESPRESSO: pw.x and ph.x, through ASE's writers and readers."""

import dataclasses
import io
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols, ground_state_magnetic_moments
from ase.units import Ry
from pydantic import Field

from thermaflow.engines.dft import (
    OPEN_SHELLS,
    DftEngine,
    Mesh,
    divisions,
    starting_moments,
    symmetric_mesh,
)
from thermaflow.engines.program import (
    METALLIC_GAP,
    command_words,
    last_words,
    new_folder,
    require_program,
)
from thermaflow.engines.sssp import SSSP
from thermaflow.errors import CalculationError, InputError, SetupError, UnconvergedError
from thermaflow.helptext import with_fields
from thermaflow.physics.phonons.force_constants import BornCharges
from thermaflow.records import Evaluation
from thermaflow.settings import check_keys

DENSITY_RATIO = 8  # of the density's cutoff to a `cutoff` that is given; ultrasoft sets need it

_SCRATCH = "scratch"
# The engine's own settings and the task decide these.
_RESERVED = {
    *("calculation", "restart_mode", "tprnfor", "tstress", "verbosity", "ibrav", "nat", "ntyp"),
    *("ecutwfc", "ecutrho", "input_dft", "prefix", "outdir", "pseudo_dir"),
    *("nspin", "noncolin", "lspinorb", "starting_magnetization"),
}


@with_fields()
@dataclass(frozen=True)
class EspressoEngine(DftEngine):
    """DFT with Quantum ESPRESSO."""

    # of the plane waves, in eV. None is the highest that SSSP recommends for the crystal's elements
    cutoff: Annotated[float, Field(ge=100, le=3000)] | None = None  # type: ignore[assignment]
    # of the charge density, in eV. None is SSSP's, or 8 times a given `cutoff`
    density_cutoff: Annotated[float, Field(ge=400, le=36_000)] | None = None
    smearing: Annotated[float, Field(gt=0, le=1)] = 0.05  # the Fermi-Dirac width, in eV
    energy_tolerance: Annotated[float, Field(gt=0)] = 1e-9  # conv_thr, in eV per atom
    pseudopotentials: dict[str, str] = field(default_factory=dict)  # element to file, over SSSP's
    # pw.x's own, in its units, over those chosen here
    parameters: dict[str, Any] = field(default_factory=dict)
    command: str | None = None  # starts pw.x; by default the worker's own
    pseudo_dir: str | None = None  # the pseudopotentials' folder; by default the worker's own

    name: ClassVar[str] = "espresso"
    incidental: ClassVar[tuple[str, ...]] = ("command", "pseudo_dir")
    paths: ClassVar[tuple[str, ...]] = ("pseudo_dir",)

    def __post_init__(self) -> None:
        from ase.io.espresso_namelist.keys import pw_keys

        super().__post_init__()
        check_keys(self.pseudopotentials, chemical_symbols[1:], "element under pseudopotentials:")
        if self.pseudopotentials and self.cutoff is None:
            raise InputError("pseudopotentials of your own need a `cutoff`")
        if self.density_cutoff and self.density_cutoff < 4 * (self.cutoff or np.inf):
            raise InputError("density_cutoff needs a `cutoff`, and must be at least 4 times that")
        flat: dict[str, Any] = {}
        for key, value in self.parameters.items():  # with or without their namelists
            flat |= value if isinstance(value, dict) else {key: value}
        object.__setattr__(self, "parameters", {k.lower(): v for k, v in flat.items()})
        names = [key.partition("(")[0] for key in self.parameters]
        if reserved := _RESERVED.intersection(names):
            raise InputError(
                f"parameters: {min(reserved)} follows from the task and the engine's own "
                "settings, such as cutoff, functional, magnetic and pseudo_dir"
            )
        known = [key.lower() for keys in pw_keys.values() for key in keys]
        check_keys(names, known, "pw.x parameter")

    def mesh(self, cell: Atoms) -> Mesh:
        return self.kpoints or symmetric_mesh(cell, divisions(cell, self.kpoint_density))

    def moments(self, cell: Atoms) -> np.ndarray:
        return starting_moments(cell, self.magnetic, OPEN_SHELLS)

    def calculate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        evaluations = []
        for cell in cells:
            with _working_folder(cell) as folder:
                wanted = self.parameters | {"tprnfor": True, "tstress": True}
                found = self._pw(folder, cell, self.moments(cell), self.mesh(cell), wanted)
            energy, stress = found.get_potential_energy(), found.get_stress(voigt=False)
            evaluations.append(Evaluation(cell, float(energy), found.get_forces(), stress))
        return evaluations

    def atom_energy(self, boxed_atom: Atoms) -> float:
        moment = ground_state_magnetic_moments[boxed_atom.numbers]
        # These go over the user's parameters, which are meant for crystals.
        atom = {
            "nspin": 2,
            "tot_magnetization": float(moment[0]),
            "nosym": True,
            "occupations": "smearing",
            "smearing": "gaussian",
            "degauss": 0.01 / Ry,
            "mixing_beta": 0.3,
            "conv_thr": 1e-4 / Ry,  # an open shell can turn freely, so its density never settles
        }
        with _working_folder(boxed_atom) as folder:
            found = self._pw(folder, boxed_atom, moment, None, self.parameters | atom)
        return float(found.get_potential_energy())

    def born_charges(self, primitive: Atoms) -> BornCharges | None:
        from ase.io.espresso import read_espresso_ph, write_espresso_ph

        moments, mesh = self.moments(primitive), self.mesh(primitive)
        with _working_folder(primitive) as folder:
            saved = self.parameters | {"disk_io": "low"}
            filled = _filled_bands(self._pw(folder, primitive, moments, mesh, saved).calc)
            if filled is None:
                return None  # free electrons screen the charges
            # ph.x applies a field only to a run with fixed occupations.
            fixed = {"occupations": "fixed", "degauss": 0.0, "startingpot": "file"}
            if len(filled) == 2:
                fixed |= {"tot_magnetization": filled[0] - filled[1], "nbnd": max(filled)}
            self._pw(folder, primitive, moments, mesh, saved | fixed)
            response = {"outdir": _SCRATCH, "epsil": True, "trans": False, "tr2_ph": 1e-14}
            write_espresso_ph(folder / "ph.in", {"inputph": response})
            text = self._run("ph", folder).read_text(errors="replace")
        # ASE takes a species such as Fe1, the second moment of iron, for an unknown element.
        text = re.sub(r"(?m)^(\s+\d+\s+[A-Z][a-z]?)\d+(?=\s.*tau)", r"\1", text)
        [found] = read_espresso_ph(io.StringIO(text)).values()
        if "borneffcharge" not in found:
            raise CalculationError(f"ph.x gave no Born charges; see {folder}")
        return BornCharges(np.array(found["borneffcharge"]), found["dieltensor"])

    def for_atoms_of(self, elements: Iterable[str]) -> Self:
        if self.cutoff is not None:
            return self
        cutoff, density_cutoff = self.cutoffs(elements)
        return dataclasses.replace(self, cutoff=cutoff, density_cutoff=density_cutoff)

    def cutoffs(self, elements: Iterable[str]) -> tuple[float, float]:
        """For the wave functions and the density, eV."""
        if self.cutoff is None:
            _, cutoffs, density_cutoffs = zip(*(SSSP[each] for each in elements), strict=True)
            return max(cutoffs) * Ry, max(density_cutoffs) * Ry
        return self.cutoff, self.density_cutoff or DENSITY_RATIO * self.cutoff

    def supported_elements(self) -> Iterable[str]:
        return SSSP.keys() | self.pseudopotentials.keys()

    def check_installed(self) -> None:
        advice = "Install Quantum ESPRESSO, or set ESPRESSO_COMMAND or the engine's `command`"
        require_program(self._command(), advice)
        self._pseudo_dir()

    def _command(self) -> str:
        return self.command or os.environ.get("ESPRESSO_COMMAND") or "pw.x"

    def _pw_word(self) -> str:
        for word in command_words(self._command()):
            if Path(word).name == "pw.x":
                return word
        raise SetupError(f"the command {self._command()!r} must name pw.x, as in 'srun pw.x'")

    def _pseudo_dir(self) -> Path:
        pw = self._pw_word()
        beside_pw = Path(shutil.which(pw) or pw).resolve().parent.parent / "share/sssp/efficiency"
        given = self.pseudo_dir or os.environ.get("ESPRESSO_PSEUDO")
        folder = Path(given or beside_pw).expanduser()
        if not (folder.is_absolute() and folder.is_dir()):
            raise SetupError(
                f"there are no pseudopotentials at {folder}. Install conda-forge's sssp, or set "
                "ESPRESSO_PSEUDO or the engine's `pseudo_dir` to the full path of their folder"
            )
        return folder

    def _pseudopotential(self, element: str) -> Path:
        file = self._pseudo_dir() / (self.pseudopotentials.get(element) or SSSP[element].file)
        if not file.is_file():
            raise SetupError(
                f"{file} is missing. Add it, or name another file for {element} under the "
                "engine's `pseudopotentials`"
            )
        return file

    def _pw(
        self, folder: Path, cell: Atoms, moments: np.ndarray, mesh: Mesh | None, task: dict
    ) -> Atoms:
        """One self-consistent run; the atoms carry its results."""
        from ase.io.espresso import read_espresso_out, write_espresso_in

        files = {element: self._pseudopotential(element) for element in set(cell.symbols)}
        for file in files.values():  # pw.x cuts long paths short
            (folder / _SCRATCH / file.name).unlink(missing_ok=True)
            (folder / _SCRATCH / file.name).symlink_to(file)
        cutoff, density_cutoff = self.cutoffs(files)
        chosen = {
            "outdir": _SCRATCH,
            "pseudo_dir": _SCRATCH,
            "disk_io": "none",
            "verbosity": "high",  # or it leaves out the bands of over 100 k-points
            "input_dft": self.functional,
            "ecutwfc": cutoff / Ry,
            "ecutrho": density_cutoff / Ry,
            "occupations": "smearing",
            "smearing": "fermi-dirac",
            "degauss": self.smearing / Ry,
            "conv_thr": self.energy_tolerance * len(cell) / Ry,
            "electron_maxstep": 200,
            **({"mixing_beta": 0.4} if moments.any() else {}),
        }
        atoms = Atoms(cell.numbers, cell.positions, cell=cell.cell, pbc=True)
        if moments.any():
            valences = {element: _valence(file) for element, file in files.items()}
            # Each distinct moment is a species, of which pw.x takes ten; so they are made whole.
            whole = np.sign(moments) * np.ceil(np.abs(moments) - 0.05)
            # Every release takes a number below one as a share of the valence electrons.
            shares = whole / [valences[element] for element in cell.symbols]
            atoms.set_initial_magnetic_moments(np.clip(shares, -0.99, 0.99))
        with (folder / "pw.in").open("w") as text:
            names = {element: file.name for element, file in files.items()}
            write_espresso_in(text, atoms, chosen | task, names, kpts=mesh)
        with self._run("pw", folder).open() as text:
            return list(read_espresso_out(text))[-1]

    def _run(self, program: str, folder: Path) -> Path:
        pw = self._pw_word()
        words = [
            word.removesuffix("pw.x") + f"{program}.x" if word == pw else word
            for word in command_words(self._command())
        ]
        output, errors = folder / f"{program}.out", folder / f"{program}.err"
        with output.open("wb") as out, errors.open("wb") as err:
            command = [*words, "-in", f"{program}.in"]
            done = subprocess.run(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err, check=False
            )
        text = output.read_text(errors="replace")
        if re.search("convergence NOT achieved|No convergence has been achieved", text):
            raise UnconvergedError(f"{program}.x did not reach self-consistency; see {folder}")
        if complaint := re.search(r"Error in routine.*?(?=%%%)", text, re.DOTALL):
            reason = " ".join(complaint[0].split())
            raise CalculationError(f"{program}.x stopped: {reason}; see {folder}")
        if not re.search(r"Program \w+ .* starts", text):
            raise SetupError(f"{program}.x did not start: {last_words(errors)}; see {folder}")
        if done.returncode or "JOB DONE" not in text:
            raise CalculationError(
                f"{program}.x ended with status {done.returncode}: {last_words(errors, output)}; "
                f"see {folder}"
            )
        return output


@contextmanager
def _working_folder(cell: Atoms) -> Iterator[Path]:
    """Inputs and outputs stay; wave functions and densities, which are large, do not."""
    folder = new_folder("espresso", cell)
    (folder / _SCRATCH).mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder / _SCRATCH, ignore_errors=True)


def _valence(file: Path) -> float:
    """From the header of a UPF file of either version."""
    pattern = r"""z_valence\s*=\s*["']\s*([\d.e+-]+)|^\s*([\d.e+-]+)\s+Z valence"""
    found = re.search(pattern, file.read_text(errors="replace"), re.IGNORECASE | re.MULTILINE)
    if found is None:
        raise SetupError(f"{file} is not a UPF file: it gives no valence")
    return float(found[1] or found[2])


def _filled_bands(results: Any) -> list[int] | None:
    """How many bands of each spin are filled, or None for a metal."""
    spins, points = range(results.get_number_of_spins()), range(len(results.get_ibz_k_points()))
    bands = np.array([[results.get_eigenvalues(k, spin) for k in points] for spin in spins])
    below = bands < results.get_fermi_level()
    counts = below.sum(axis=2)
    gap = bands[~below].min(initial=np.inf) - bands[below].max()
    if (counts != counts[:, :1]).any() or gap < METALLIC_GAP:
        return None
    return counts[:, 0].tolist()
