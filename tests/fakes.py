"""Calculators, engines and jobs for tests. Workers import them from this folder."""

import json
import os
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ase.calculators.emt import EMT
from jobflow import Response, job

from thermaflow.engines.calculator import EmtEngine
from thermaflow.material import to_atoms
from thermaflow.properties.base import PropertyMaker, Result


class Troublesome(EMT):
    """EMT, except that Pt raises, Pd never converges, Au gives NaN and Ag kills its process."""

    def calculate(self, atoms=None, *args, **kwargs):
        super().calculate(atoms, *args, **kwargs)
        symbols = set(self.atoms.symbols)
        if (
            self.atoms.get_volume() > 500
            or Path(os.environ.get("TROUBLE_OVER", "/absent")).exists()
        ):
            return
        if "Pt" in symbols:
            raise RuntimeError("no platinum today")
        if "Pd" in symbols:
            self.results["stress"][:3] += 0.01 if self.results["stress"][0] > 0 else -0.01
        if "Au" in symbols:
            self.results["energy"] = float("nan")
        if "Ag" in symbols:
            os.kill(os.getpid(), signal.SIGKILL)


def emt_from_file(options):
    return EMT(**json.loads(Path(options).read_text()))


class Slow(EMT):
    def calculate(self, *args, **kwargs):
        time.sleep(0.01)
        super().calculate(*args, **kwargs)


class ThroughFiles(EMT):
    """Like a program's calculator, it passes its input through a file of a fixed name."""

    def calculate(self, atoms=None, *args, **kwargs):
        Path("cell.txt").write_text(repr(atoms))
        time.sleep(0.02)
        assert Path("cell.txt").read_text() == repr(atoms)
        super().calculate(atoms, *args, **kwargs)


class StartsPrograms(EMT):
    """Starts one in a new session, one that loses its parent, and one without an environment."""

    def calculate(self, *args, **kwargs):
        apart = subprocess.Popen(["sleep", "300"], start_new_session=True)
        orphaning = ["sh", "-c", "sleep 300 >/dev/null & echo $!"]
        orphan = subprocess.check_output(orphaning, start_new_session=True)
        bare = subprocess.Popen(["/bin/sleep", "300"], env={})
        Path("new").write_text(f"{os.getpid()} {apart.pid} {int(orphan)} {bare.pid}")
        Path("new").rename("pids")
        apart.wait()


@dataclass(frozen=True)
class PretendDft(EmtEngine):
    """EMT that is scheduled as DFT is: one stored job per calculation."""

    fidelity: ClassVar[str] = "dft"


@job
def add(*numbers):
    return sum(numbers)


@job
def count_down(number):
    return Response(replace=count_down(number - 1)) if number else 100


@job
def append_to(path, text, delay=0.0):
    time.sleep(delay)
    with open(path, "a") as file:  # noqa: PTH123
        file.write(text)


@job
def stop_everything(path):
    Path(path).touch()
    return Response(output=1, stop_jobflow=True, addition=add(1))


@job
def outlast(path):
    while not Path(path).exists():
        time.sleep(0.01)
    time.sleep(0.5)
    return 1


@job
def fail():
    raise ValueError("as planned")


@job
def thread_count():
    return int(os.environ["OMP_NUM_THREADS"])


@dataclass(kw_only=True)
class Drifting(PropertyMaker):
    kind: ClassVar[str] = "drifting"

    def compute(self, context):
        cell = to_atoms(context.material.found)
        cell.set_cell(cell.cell * (1 + time.time() % 1 / 10))
        return Result({"energy": context.calculations.evaluate([cell])[0].energy})
