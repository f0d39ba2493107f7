"""No VASP here: the inputs are read back, and real outputs are replayed through the Makers."""

import gzip
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.io import read
from pymatgen.io.vasp import Incar, Kpoints, Poscar
from pymatgen.io.vasp.sets import VaspInputSet

import thermaflow as tf
from thermaflow.errors import UnconvergedError
from thermaflow.material import to_atoms
from thermaflow.structures.inputs import as_material
from thermaflow.units import EV_PER_A3_TO_GPA

pytestmark = pytest.mark.filterwarnings("ignore:No POTCAR file")

HALF_HEUSLER = to_atoms(as_material("half-heusler:ZrNiSn").structure)


class InputsWritten(Exception):
    pass


@pytest.fixture
def vasp(monkeypatch, tmp_path):
    """Stands in for the VASP run. Each call copies in the next of `vasp.outputs`."""

    def run_vasp(**options):
        run_vasp.options = options
        run_vasp.folders.append(Path.cwd())
        if not run_vasp.outputs:
            raise InputsWritten
        for file in run_vasp.outputs.pop(0).iterdir():
            Path(file.name.replace(".relax2", "").removesuffix(".gz")).write_bytes(content(file))
        for name in ("POTCAR.spec", "KPOINTS"):
            Path(name).unlink(missing_ok=True)

    run_vasp.folders, run_vasp.outputs = [], []
    write = VaspInputSet.get_input_set
    monkeypatch.setattr(
        VaspInputSet, "get_input_set", lambda *a, **k: write(*a, **k | {"potcar_spec": True})
    )
    monkeypatch.setattr("atomate2.vasp.jobs.base.run_vasp", run_vasp)
    monkeypatch.chdir(tmp_path)
    return run_vasp


def content(file):
    return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()


def inputs_of(vasp, calculation):
    with pytest.raises(InputsWritten):
        calculation()
    folder = vasp.folders[-1]
    return Incar.from_file(folder / "INCAR"), Kpoints.from_file(folder / "KPOINTS").kpts[0]


def test_the_half_heusler_preset_has_the_papers_settings(vasp):
    engine = tf.as_engine({"name": "vasp", "preset": "tranas2022"})
    incar, mesh = inputs_of(vasp, lambda: engine.relax([HALF_HEUSLER], "cell", tf.Convergence()))
    assert (incar["GGA"].upper(), incar["ENCUT"], incar["EDIFF"]) == ("PS", 600, 1e-6)
    assert (mesh, incar["ISIF"]) == ((11, 11, 11), 3)
    assert -1e-3 <= incar["EDIFFG"] < 0
    incar, mesh = inputs_of(vasp, lambda: engine.evaluate([HALF_HEUSLER.repeat(3)]))
    assert (mesh, incar["NSW"], incar["ISIF"], incar["LREAL"]) == ((3, 3, 3), 0, 2, False)
    assert Poscar.from_file(vasp.folders[-1] / "POSCAR").natoms == [27, 27, 27]


def test_the_melting_preset_is_pbe_with_a_spin_polarised_atom(vasp):
    engine = tf.as_engine({"name": "vasp", "preset": "seko2014", "incar": {"ispin": 1}})
    oxide = to_atoms(as_material("rocksalt:NiO").structure)
    crystal, _ = inputs_of(vasp, lambda: engine.relax([oxide], "shape", tf.Convergence()))
    assert (crystal["GGA"].upper(), crystal["EDIFF"], crystal["ISIF"]) == ("PE", 1e-5, 4)
    assert not crystal.get("LDAU")
    atom, mesh = inputs_of(vasp, lambda: engine.atom_energy(Atoms("N", cell=[10] * 3, pbc=True)))
    assert (atom["ISPIN"], atom["NUPDOWN"], atom["MAGMOM"], atom["ISYM"]) == (2, 3, [3], 0)
    assert (mesh, atom["SIGMA"]) == ((1, 1, 1), 0.01)
    assert (atom["GGA"], atom["ENCUT"]) == (crystal["GGA"], crystal["ENCUT"])


@pytest.mark.parametrize(
    ("element", "potcars", "unpaired"),
    [("Gd", {}, 1), ("Eu", {}, 0), ("Pr", {}, 1), ("Gd", {"Gd": "Gd"}, 8), ("Fe", {}, 4)],
)
def test_an_atoms_moment_leaves_out_a_frozen_f_shell(vasp, element, potcars, unpaired):
    engine = tf.as_engine({"name": "vasp", "potcars": potcars})
    atom, _ = inputs_of(vasp, lambda: engine.atom_energy(Atoms(element, cell=[10] * 3, pbc=True)))
    assert (atom["NUPDOWN"], atom["MAGMOM"]) == (unpaired, [unpaired])


def test_only_a_crystal_that_may_be_magnetic_has_spin_and_it_keeps_its_order(vasp):
    def spin(cell, **settings):
        engine = tf.as_engine({"name": "vasp", **settings})
        incar, _ = inputs_of(vasp, lambda: engine.evaluate([cell]))
        return incar["MAGMOM"] if incar["ISPIN"] == 2 else None

    oxide = bulk("NiO", "rocksalt", a=4.2).repeat((2, 1, 1))
    assert spin(bulk("Si")) is spin(oxide, magnetic=False) is None
    assert spin(bulk("CuO", "rocksalt", a=4.2)) == [0, 1]
    assert spin(oxide, incar={"MAGMOM": {"Ni": 2}}) == [0, 0, 2, 2]
    oxide.set_initial_magnetic_moments([1.7, 0, -1.7, 0])
    assert spin(oxide) == [0, 0, 1.7, -1.7]


def test_a_users_tags_reach_the_runs_that_they_are_meant_for(vasp):
    tags = {"ibrion": 1, "EDIFFG": -1e-4, "NSW": 7, "KSPACING": 0.25}
    engine, silicon = tf.as_engine({"name": "vasp", "incar": tags}), bulk("Si", a=5.43)
    incar, mesh = inputs_of(vasp, lambda: engine.relax([silicon], "cell", tf.Convergence()))
    assert (incar["IBRION"], incar["EDIFFG"], incar["NSW"]) == (1, -1e-4, 7)
    assert mesh == (9, 9, 9)  # 2π√3/a is 8.02 spacings
    incar, _ = inputs_of(vasp, lambda: engine.evaluate([silicon]))
    assert (incar["IBRION"], incar["NSW"]) == (-1, 0)
    with pytest.raises(tf.InputError, match="MAGMOM list cannot follow the atoms"):
        tf.as_engine({"name": "vasp", "incar": {"MAGMOM": [2, -2]}})


def test_vasp_stops_no_sooner_than_our_own_test_is_met(vasp):
    cell, engine = bulk("Si", a=5.25), tf.as_engine("vasp")  # one digit would round 5.6e-4 up
    incar, _ = inputs_of(vasp, lambda: engine.relax([cell], "cell", tf.Convergence()))
    stress = -incar["EDIFFG"] * len(cell) / cell.get_volume() * EV_PER_A3_TO_GPA
    assert stress == pytest.approx(tf.Convergence().stress_tolerance)


def test_a_workers_own_settings_cannot_change_the_results(vasp, monkeypatch, tmp_path):
    monkeypatch.setattr("atomate2.SETTINGS.VASP_INCAR_UPDATES", {"NCORE": 4, "ENCUT": 500})
    monkeypatch.setattr("atomate2.SETTINGS.VASP_GAMMA_CMD", "srun vasp_gam")
    monkeypatch.setattr("pymatgen.core.SETTINGS", {"PMG_VASP_PSP_DIR": str(tmp_path)})
    (tmp_path / "POT_GGA_PAW_PBE_54").mkdir()
    with pytest.raises(tf.InputError, match="VASP_INCAR_UPDATES sets ENCUT,"):
        tf.as_engine({"name": "vasp", "command": "true"}).check_installed()
    engine = tf.as_engine({"name": "vasp", "command": "true", "incar": {"ENCUT": 500}})
    engine.check_installed()
    incar, _ = inputs_of(vasp, lambda: engine.atom_energy(Atoms("N", cell=[10] * 3, pbc=True)))
    assert (incar["NCORE"], incar["ENCUT"]) == (4, 500)
    assert vasp.options["vasp_job_kwargs"] == {"auto_gamma": False}


def read_by_ase(outputs, tmp_path):
    (tmp_path / "vasprun.xml").write_bytes(content(next(outputs.glob("vasprun.xml*"))))
    return read(tmp_path / "vasprun.xml")


def test_every_replayed_run_has_ases_units_and_signs(vasp, shared_data, tmp_path):
    runs = sorted((shared_data / "vasp").rglob("outputs"))
    assert len(runs) == 12
    for outputs in runs:
        expected = read_by_ase(outputs, tmp_path)
        vasp.outputs.append(outputs)
        [found] = tf.as_engine("vasp").evaluate([expected.copy()])
        assert found.energy == pytest.approx(expected.get_potential_energy(), abs=1e-5)
        np.testing.assert_allclose(found.forces, expected.get_forces(), atol=1e-8)
        np.testing.assert_allclose(found.stress, expected.get_stress(voigt=False), atol=1e-7)


def replayed(vasp, outputs, tmp_path):
    vasp.outputs.append(outputs)
    return tf.as_engine("vasp").evaluate([read_by_ase(outputs, tmp_path)])[0]


def test_replayed_scaled_cells_give_silicons_bulk_modulus(vasp, shared_data, tmp_path):
    folder = shared_data / "vasp" / "bulk_modulus_wf"
    middle, *ends = (replayed(vasp, folder / n / "outputs", tmp_path) for n in "126")
    for end in ends:  # Murnaghan's equation, with PBE's B = 88.5 GPa and B′ = 4.2
        expected = 88.5 / 4.2 * ((middle.atoms.get_volume() / end.atoms.get_volume()) ** 4.2 - 1)
        assert -np.trace(end.stress) / 3 * EV_PER_A3_TO_GPA == pytest.approx(expected, rel=0.06)


def test_a_relaxation_is_restarted_until_it_meets_our_tolerances(vasp, shared_data, tmp_path):
    outputs = shared_data / "vasp" / "bulk_modulus_wf" / "1" / "outputs"
    final = read_by_ase(outputs, tmp_path)
    start = final.copy()
    start.set_cell(final.cell * 1.02, scale_atoms=True)
    vasp.outputs += [outputs] * 7
    [found] = tf.as_engine("vasp").relax([start], "cell", tf.Convergence(stress_tolerance=0.5))
    assert len(vasp.folders) == 2  # the second run has the basis of the final cell
    assert found.atoms.get_volume() == pytest.approx(final.get_volume())
    with pytest.raises(UnconvergedError, match=r"after 5 VASP runs.*stress"):
        tf.as_engine("vasp").relax([start], "cell", tf.Convergence(stress_tolerance=1e-6))


def test_born_charges_come_back_in_the_callers_order(vasp, shared_data, tmp_path):
    """A real run, with the blocks that LEPSILON adds written into it."""
    static, polar = shared_data / "vasp" / "Si_static" / "outputs", tmp_path / "polar"
    polar.mkdir()
    for file in static.iterdir():
        (polar / file.stem).write_bytes(content(file))
    rows = "".join(
        f" ion {ion:4d}\n"
        + "".join(
            f"{i + 1:5d} {a:11.5f} {b:11.5f} {c:11.5f}\n"
            for i, (a, b, c) in enumerate(z * np.eye(3))
        )
        for ion, z in [(1, -2), (2, 2)]
    )
    block = f" BORN EFFECTIVE CHARGES (in e, cummulative output)\n {'-' * 49}\n{rows}\n"
    dielectric = (
        " MACROSCOPIC STATIC DIELECTRIC TENSOR (including local field effects in DFT)\n"
        f" {'-' * 54}\n  3.0 0.0 0.0\n  0.0 3.0 0.0\n  0.0 0.0 3.0\n {'-' * 54}\n"
    )
    outcar = re.sub(r"LEPSILON=\s+F", "LEPSILON=     T", (polar / "OUTCAR").read_text())
    (polar / "OUTCAR").write_text(
        outcar.replace(" General timing", dielectric + block + " General timing")
    )
    tree = ElementTree.parse(polar / "vasprun.xml")
    epsilon = "<varray name='epsilon'><v>3 0 0</v><v>0 3 0</v><v>0 0 3</v></varray>"
    tree.findall("calculation")[-1].append(ElementTree.fromstring(epsilon))
    tree.write(polar / "vasprun.xml")
    vasp.outputs += [static, polar]
    oxide = to_atoms(as_material("rocksalt:MgO").structure)
    born = tf.as_engine("vasp").born_charges(oxide)
    assert born.charges[:, 0, 0].tolist() == [2, -2]  # VASP was given O first
    np.testing.assert_allclose(born.dielectric, 3 * np.eye(3))


def test_a_missing_program_is_named_before_anything_runs(tmp_path):
    campaign = {"materials": ["diamond:Si"], "properties": ["relaxation"]}
    with pytest.raises(tf.InputError, match="'no_vasp' is not on PATH"):
        tf.run(campaign | {"engine": {"name": "vasp", "command": "no_vasp"}}, tmp_path / "out")
