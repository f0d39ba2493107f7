"""What the engines share that write input files and start a DFT program."""

import os
import shlex
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols

from thermaflow.engines.dft import DftEngine, Mesh, starting_moments
from thermaflow.errors import InputError, SetupError
from thermaflow.physics.symmetry import find_symmetry

METALLIC_GAP = 0.05  # eV

# Ti to Cu, Nb to Pd, Ce to Yb, Ta to Pt and the actinides: a d or f shell may be partly filled.
_OPEN_SHELLS = frozenset(
    symbol
    for first, last in [(22, 29), (41, 46), (58, 70), (73, 78), (91, 103)]
    for symbol in chemical_symbols[first : last + 1]
)


@dataclass(frozen=True)
class ProgramEngine(DftEngine):
    # None polarises a crystal that has moments, or an element with an open d or f shell.
    magnetic: bool | None = None
    command: str | None = None  # by default the worker's own

    incidental: ClassVar[tuple[str, ...]] = ("command",)

    def mesh(self, cell: Atoms, density: float | None = None) -> Mesh:
        """Axes that the crystal's symmetry mixes get equal divisions, or the mesh would break it.

        The reciprocal vectors of a body-centred lattice are such axes, of unequal lengths.
        """
        if self.kpoints is not None:
            return self.kpoints
        wanted = self.divisions(cell, density)
        lattice = cell.cell.array
        turns = np.linalg.inv(lattice.T) @ find_symmetry(cell).rotations @ lattice.T
        mixed = (np.abs(turns) > 0.5).any(axis=0)
        mixed = np.linalg.matrix_power(mixed | mixed.T, 2)
        return self.rounded(np.exp(mixed @ np.log(wanted) / mixed.sum(axis=1)))

    def moments(self, cell: Atoms) -> np.ndarray:
        return starting_moments(cell, self.magnetic, _OPEN_SHELLS)


def command_words(command: str) -> list[str]:
    """The words to run. One thread each, since MPI ranks fill the cores, and threads would spin."""
    try:
        words = [os.path.expanduser(word) for word in shlex.split(os.path.expandvars(command))]  # noqa: PTH111
    except ValueError as error:
        raise InputError(f"the command {command!r} cannot be read: {error}") from None
    return ["env", "OMP_NUM_THREADS=1", *words]


def require_program(command: str, advice: str) -> None:
    words = command_words(command)
    program = next((word for word in words if word != "env" and "=" not in word), "")
    if os.sep in program and not Path(program).is_absolute():
        raise SetupError(f"jobs run in folders of their own, so give {program!r} by its full path")
    if shutil.which(program) is None:
        raise SetupError(f"the command {program!r} is not on PATH. {advice}")


def new_folder(program: str, cell: Atoms) -> Path:
    folder = Path.cwd() / f"{program}-{cell.get_chemical_formula()}-{uuid.uuid4().hex[:8]}"
    folder.mkdir()
    return folder


def last_words(*files: Path) -> str:
    """The end of the first of a program's outputs that says anything."""
    for file in filter(Path.is_file, files):
        lines = [line for line in file.read_text(errors="replace").splitlines() if line.strip(" -")]
        if lines:
            return " ".join(" ".join(lines[-4:]).split())[-300:]
    return "it printed nothing"
