"""Real runs of Quantum ESPRESSO, and what can be checked without it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest
from ase import Atoms
from ase.build import bulk
from ase.units import Ry
from helpers import is_alive, start, thermaflow_json, wait_until, write_yaml

import thermaflow as tf
from thermaflow.engines.sssp import SSSP
from thermaflow.errors import CalculationError, UnconvergedError
from thermaflow.structures.inputs import as_material

real = pytest.mark.espresso


@pytest.fixture
def folder(monkeypatch):
    """A working folder that any user can reach, unlike pytest's. MPI stays on this machine."""
    monkeypatch.setenv("OMPI_MCA_pml", "ob1")
    monkeypatch.setenv("OMPI_MCA_btl", "self,sm")
    monkeypatch.setenv("OMPI_MCA_mpi_yield_when_idle", "1")  # four ranks may share two cores
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        monkeypatch.chdir(name)
        yield Path(name)


@pytest.fixture
def mpi(folder):
    """pw.x on two ranks. Open MPI does not run as root, so root hands it to an ordinary user."""
    command = "mpirun -np 2 --oversubscribe --bind-to none pw.x -nk 2"
    if os.geteuid():
        return command
    (folder / "unprivileged").write_text(
        "#!/bin/sh\nchown nobody . scratch\nexport HOME=$PWD\n"
        'exec setpriv --reuid nobody --regid nogroup --clear-groups "$@"\n'
    )
    (folder / "unprivileged").chmod(0o755)
    return f"{folder / 'unprivileged'} {command}"


def calculations(out):
    if not (out / "store.sqlite").exists():
        return {}
    store = tf.open_store(out, create=False)
    found = {each["key"]: each for each in store.find("records", {"property": "calculation"})}
    store.job_store.close()
    return found


@real
def test_two_crystals_under_mpi_survive_a_kill_and_give_silicons_modulus(folder, mpi):
    engine = {"name": "espresso", "command": mpi, "kpoint_density": 432}
    engine |= {"cutoff": 270, "density_cutoff": 1080, "smearing": 0.2}
    bulk("Si", a=5.45).write("Si.vasp")
    bulk("Al", a=4.02).write("Al.vasp")
    campaign = {"materials": ["Si.vasp", "Al.vasp"], "engine": engine}
    file = write_yaml(folder / "c.yaml", campaign | {"properties": ["bulk_modulus"]})
    words, out = ["run", file, "--workers", 2], folder / "c.thermaflow"
    run = start("thermaflow", *words, stdout=subprocess.DEVNULL)

    def with_ranks(count):
        assert run.poll() is None
        try:
            family = psutil.Process(run.pid).children(recursive=True)
            return family if sum(each.name() == "pw.x" for each in family) == count else None
        except psutil.NoSuchProcess:
            return None

    try:
        wait_until(lambda: with_ranks(4))
        assert len(list(out.glob("jobs/*-espresso-relax-*"))) == 2
        wait_until(lambda: calculations(out))
        programs = wait_until(lambda: with_ranks(4))
    finally:
        run.kill()
        run.wait()
    wait_until(lambda: not any(map(is_alive, programs)), seconds=10)

    finished, before = calculations(out), set(out.glob("jobs/*"))
    silicon, aluminium = thermaflow_json(*words)
    assert finished.items() <= calculations(out).items()
    assert len(set(out.glob("jobs/*")) - before) == len(calculations(out)) - len(finished)
    assert silicon["bulk_modulus"] == pytest.approx(89.3, rel=0.05)  # GPAW's
    assert (4 * aluminium["volume_per_atom"]) ** (1 / 3) == pytest.approx(4.04, abs=0.02)
    assert not [path for job in set(out.glob("jobs/*")) - before for path in job.rglob("scratch")]


@real
def test_born_charges_of_magnesia_and_none_for_a_metal(folder):
    engine = tf.as_engine({"name": "qe", "kpoints": [4, 4, 4]})
    born = engine.born_charges(bulk("MgO", "rocksalt", a=4.21))
    # From the measured LO-TO splitting.
    np.testing.assert_allclose(born.charges, [1.96 * np.eye(3), -1.96 * np.eye(3)], 0.05, 1e-4)
    np.testing.assert_allclose(born.dielectric, 3.1 * np.eye(3), 0.1, 1e-4)
    assert engine.born_charges(bulk("Al")) is None


@real
def test_silicons_cohesive_energy_with_pbesol(folder):
    engine = {"name": "qe", "functional": "PBEsol", "kpoint_density": 432, "cutoff": 270}
    campaign = {"materials": ["diamond:Si"], "engine": engine, "properties": "cohesive_energy"}
    [row] = tf.run(campaign | {"settings": {"cohesive_energy": {"box": 8}}}, workers=1).rows
    # Published PBEsol: a = 5.43 Å and 4.94 eV. PBE has 5.47 Å and 4.55 eV.
    assert (8 * row["volume_per_atom"]) ** (1 / 3) == pytest.approx(5.43, abs=0.02)
    assert row["cohesive_energy"] == pytest.approx(4.94, abs=0.15)


@real
def test_an_antiferromagnet_keeps_its_order_and_its_forces_fit_its_energy(folder):
    """Hydrogen atoms this far apart carry a moment each, and prefer them opposed."""
    engine = tf.as_engine({"name": "qe", "cutoff": 300, "kpoints": [2, 2, 2]})

    def hydrogen(moments, shift=0.0):
        positions = [[0, 0, 0], [1.9 + shift, 1.6, 1.6]]
        return Atoms("H2", positions, cell=[3.2] * 3, magmoms=moments, pbc=True)

    opposed, parallel, bare = engine.evaluate([hydrogen([1, -1]), hydrogen([1, 1]), hydrogen(None)])
    assert opposed.energy < parallel.energy - 0.02 < bare.energy - 0.2
    left, right = engine.evaluate([hydrogen([1, -1], shift) for shift in (-0.02, 0.02)])
    assert opposed.forces[1, 0] == pytest.approx((left.energy - right.energy) / 0.04, rel=0.03)
    born = engine.born_charges(hydrogen([1, -1]))  # it has a gap only when it is magnetic
    assert 1 < born.dielectric[0, 0] < 3


@real
def test_failures_say_what_the_program_said_and_where(folder):
    light = {"name": "qe", "cutoff": 150, "kpoints": [1, 1, 1]}
    with pytest.raises(UnconvergedError, match=f"self-consistency; see {folder}"):
        tf.as_engine(light | {"parameters": {"electron_maxstep": 1}}).evaluate([bulk("Si")])
    with pytest.raises(CalculationError, match=r"pw\.x stopped: .*too few bands"):
        tf.as_engine(light | {"parameters": {"system": {"nbnd": 1}}}).evaluate([bulk("Si")])
    with pytest.raises(tf.InputError, match=r"Si.* is missing"):
        tf.as_engine(light | {"pseudo_dir": str(folder)}).evaluate([bulk("Si")])


@real
def test_the_table_names_exactly_the_files_of_sssp():
    installed = Path(shutil.which("pw.x")).parent.parent / "share" / "sssp" / "efficiency"
    assert {each.file for each in SSSP.values()} == {path.name for path in installed.iterdir()}


def test_free_atoms_get_the_cutoffs_of_their_crystal():
    steps = tf.CohesiveEnergyMaker(engine="qe").upstream(as_material("rocksalt:MgO"))
    engines = [steps[name].maker.engine for name in ("Mg atom", "O atom")]
    assert engines[0] == engines[1]
    assert engines[0].cutoffs(["Mg"]) == pytest.approx((50 * Ry, 400 * Ry))  # oxygen's
    assert tf.as_engine("qe").cutoffs(["Mg"]) == pytest.approx((30 * Ry, 240 * Ry))


def test_where_and_how_it_runs_is_no_part_of_the_id():
    elsewhere = tf.as_engine({"name": "qe", "command": "srun pw.x", "pseudo_dir": "/pseudo"})
    assert elsewhere.id == tf.as_engine("espresso").id
    assert elsewhere.id != tf.as_engine({"name": "qe", "functional": "PBEsol"}).id


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cutoff": 40}, "cutoff = 40"),
        ({"parameters": {"ecutwfc": 40}}, "ecutwfc follows from"),
        ({"parameters": {"mixing_bta": 0.2}}, "Did you mean 'mixing_beta'"),
        ({"pseudopotentials": {"Si": "mine.upf"}}, "need a `cutoff`"),
        ({"cutoff": 500, "density_cutoff": 1000}, "4 times"),
        ({"command": "no_mpirun pw.x"}, "'no_mpirun' is not on PATH"),
        ({"command": "bin/pw.x"}, "full path"),
        ({"command": "sh"}, "must name pw.x"),
        ({"command": "sh pw.x", "pseudo_dir": "/absent"}, "no pseudopotentials at /absent"),
    ],
)
def test_bad_settings_are_named_before_anything_runs(settings, message):
    with pytest.raises(tf.InputError, match=message):
        tf.as_engine({"name": "espresso", **settings}).check_installed()
