"""What the engines share that write input files and start a DFT program."""

import os
import shlex
import shutil
import uuid
from pathlib import Path

from ase import Atoms

from thermaflow.errors import InputError, SetupError

METALLIC_GAP = 0.05  # eV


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
