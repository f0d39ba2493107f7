"""atomate2's Makers as engines. EMT stands in for the programs."""

import json
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from atomate2.cp2k.jobs import core as cp2k
from atomate2.vasp import powerups
from atomate2.vasp.flows.core import DoubleRelaxMaker, RelaxBandStructureMaker
from atomate2.vasp.flows.mp import MPGGADoubleRelaxStaticMaker
from atomate2.vasp.jobs import core, matpes, md, mp, phonons
from atomate2.vasp.sets.core import StaticSetGenerator
from custodian.vasp.handlers import PotimErrorHandler
from helpers import run_apart
from jobflow import Response, job
from monty.json import MontyDecoder, MontyEncoder
from production import stand_in_vasp
from pymatgen.io.vasp import Incar, Kpoints
from pymatgen.io.vasp.sets import VaspInputSet

import thermaflow as tf
from thermaflow.engines.base import collecting_tasks
from thermaflow.errors import CalculationError, SetupError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

EMT = tf.as_engine("emt")
COPPER = bulk("Cu", a=3.7)
RELAXED = 11.566  # Å³, by EMT


@pytest.fixture
def runs(monkeypatch, tmp_path):
    """The inputs of each run."""

    def run_vasp(**options):
        incar, mesh = Incar.from_file("INCAR"), Kpoints.from_file("KPOINTS").kpts[0]
        files = {file.name for file in Path().iterdir()}
        found.append(SimpleNamespace(incar=incar, mesh=mesh, options=options, files=files))
        found[-1].paw_sets = Path("POTCAR.spec").read_text().split()
        stand_in_vasp.main([])

    found, write = [], VaspInputSet.get_input_set
    monkeypatch.setattr(
        VaspInputSet, "get_input_set", lambda *a, **k: write(*a, **k | {"potcar_spec": True})
    )
    monkeypatch.setattr("atomate2.vasp.jobs.base.run_vasp", run_vasp)
    monkeypatch.chdir(tmp_path)
    return found


def sent(engine):
    return json.loads(json.dumps(engine, cls=MontyEncoder), cls=MontyDecoder)


def static(**incar):
    return core.StaticMaker(input_set_generator=StaticSetGenerator(user_incar_settings=incar))


@pytest.mark.parametrize(
    ("maker", "functional"),
    [
        (core.StaticMaker(), None),  # it adds U to some oxides
        (static(LDAU=False, ENCUT=450), "PBEsol"),
        (static(LDAU=False, IVDW=11), None),
        (core.TightRelaxMaker(), None),
        (phonons.PhononDisplacementMaker(), None),
        (mp.MPGGARelaxMaker(), None),
        (mp.MP24RelaxMaker(), "r2SCAN"),
        (matpes.MatPesGGAStaticMaker(), "PBE"),
    ],
)
def test_a_makers_input_set_stays_but_for_the_task(runs, maker, functional):
    engine = tf.as_engine(maker)
    assert (engine.functional_name, sent(engine).id) == (functional, engine.id)
    with collecting_tasks() as tasks:
        [found] = sent(engine.pinned_to(COPPER)).relax([COPPER], "cell", tf.Convergence())
        engine.evaluate([COPPER])
    assert found.atoms.get_volume() == pytest.approx(RELAXED, abs=0.01)
    assert [task.task_label for task in tasks] == [maker.name] * 3
    theirs = maker.input_set_generator.get_input_set(tasks[0].input.structure)
    for run in runs:
        changed = {
            tag
            for tag in {*run.incar, *theirs.incar}
            if run.incar.get(tag) != theirs.incar.get(tag)
        }
        assert changed <= {"NSW", "IBRION", "ISIF", "EDIFFG", "KSPACING"}
        # 2π√3/a is 13.4 spacings of 0.22.
        assert run.mesh == (theirs.kpoints.kpts[0] if theirs.kpoints else (14, 14, 14))
    assert [(run.incar["ISIF"], run.incar["NSW"] > 0) for run in runs[1:]] == [(3, 1), (2, 0)]


def test_each_of_several_makers_does_its_own_part(runs):
    double = DoubleRelaxMaker(
        relax_maker1=static(ENCUT=300, EDIFFG=-0.1), relax_maker2=static(ENCUT=400)
    )
    engine = sent(tf.as_engine({"static": static(ENCUT=500), "relax": double}))
    engine.relax([COPPER], "cell", tf.Convergence())
    assert (runs[0].incar["ENCUT"], runs[-1].incar["ENCUT"]) == (300, 400)
    engine.evaluate([COPPER])
    engine.atom_energy(Atoms("Cu", cell=[10] * 3, pbc=True))
    assert [run.incar["ENCUT"] for run in runs[-2:]] == [500, 400]
    assert (runs[-1].incar["NUPDOWN"], runs[-1].mesh) == (1, (1, 1, 1))
    assert type(tf.as_engine(MPGGADoubleRelaxStaticMaker()).static_maker) is mp.MPGGAStaticMaker
    mixed = {"static": static(LDAU=False), "relax": static(LDAU=False, GGA="PE")}
    assert tf.as_engine(mixed).functional_name is None


def test_a_compounds_atoms_get_its_hubbard_u(runs):
    engine, atom = tf.as_engine(core.RelaxMaker()), Atoms("Ni", cell=[10] * 3, pbc=True)
    for elements in (["Ni", "O"], ["Ni", "Al"]):
        engine.for_atoms_of(elements).atom_energy(atom)
    assert [run.incar.get("LDAUU") for run in runs] == [[6.2], None]


@pytest.mark.parametrize("given", ["vasp", {"name": "vasp", "kpoints": [2, 2, 2]}, static()])
def test_powerups_reach_the_inputs_and_the_id(runs, given):
    makers = [tf.BulkModulusMaker(engine=given)]
    for powerup, change in [
        (powerups.update_user_incar_settings, {"ENCUT": 333, "GGA": "PS", "LDAU": False}),
        (powerups.update_user_kpoints_settings, {"grid_density": 125.5}),
        (powerups.update_user_potcar_settings, {"Cu": "Cu_sv"}),
        (powerups.update_user_potcar_functional, "PBE_64"),
    ]:
        makers.append(powerup(makers[-1], change))
    assert len({maker.engine.id for maker in makers}) == 5
    flow = powerups.update_user_incar_settings(makers[-1].make(COPPER), {"NCORE": 4})
    flow = powerups.update_vasp_custodian_handlers(flow, (PotimErrorHandler(),))
    flow = powerups.add_metadata_to_flow(flow, {"tags": ["mine"]})
    engines = [sent(job.maker.engine) for job, _ in flow.iterflow() if job.maker]
    assert {engine.id for engine in engines} == {makers[-1].engine.id}
    with collecting_tasks() as tasks:
        engines[0].evaluate([COPPER])
    [run] = runs
    assert (run.incar["ENCUT"], run.incar["NCORE"], run.mesh) == (333, 4, (5, 5, 5))
    assert (run.paw_sets, engines[0].functional_name) == (["Cu_sv"], "PBEsol")
    assert ([type(each) for each in run.options["handlers"]], tasks[0].tags) == (
        [PotimErrorHandler],
        ["mine"],
    )


@pytest.mark.parametrize("engine", ["vasp", core.StaticMaker()], ids=["by name", "a Maker"])
def test_a_flow_takes_powerups_and_keeps_its_task_documents(runs, monkeypatch, engine):
    monkeypatch.setattr("thermaflow.engines.vasp.VaspEngine.check_installed", lambda _: None)
    flow = powerups.update_user_incar_settings(
        tf.BulkModulusMaker(engine=engine).make(COPPER), {"ENCUT": 333}
    )
    home = run_apart(flow)
    document = flow.output.resolve(home)
    assert document.values.bulk_modulus == pytest.approx(134, rel=0.02)
    assert {run.incar["ENCUT"] for run in runs} == {333}
    tf.collect(home)
    tasks = tf.task_documents(home, document)
    assert len(tasks) == len(runs) == len(tf.task_documents(home, tf.results(home)[0]))
    assert tasks[-1]["dir_name"] == document.dir_name
    assert tasks[0]["input"]["incar"]["ENCUT"] == 333

    runs.clear()
    run_apart(tf.RelaxationMaker(engine=engine).make(document.structure, document.dir_name))
    assert "vasprun.xml" in runs[0].files


def test_a_makers_name_and_command_are_no_part_of_the_id():
    mine = core.StaticMaker(name="mine", run_vasp_kwargs={"vasp_cmd": "srun vasp", "handlers": []})
    assert tf.as_engine(mine).id == tf.as_engine(core.StaticMaker()).id
    assert tf.as_engine({"name": "vasp", "command": "srun vasp"}).id == tf.as_engine("vasp").id


def test_a_relaxation_goes_on_from_another_runs_folder(runs, tmp_path):
    [cell] = EMT.relax([COPPER], "cell", tf.Convergence())
    with collecting_tasks() as tasks:
        tf.as_engine(static(NELM=77)).evaluate([cell.atoms])
    folder = tasks[0].dir_name
    Path(folder.partition(":")[2], "WAVECAR").write_text("waves")
    maker = core.RelaxMaker(copy_vasp_kwargs={"additional_vasp_files": ["WAVECAR"]})
    maker.input_set_generator.inherit_incar = True
    engine = tf.as_engine(maker)
    assert engine.continuing(folder).id == engine.id
    sent(engine.continuing(folder)).relax([cell.atoms], "cell", tf.Convergence())
    # What is inherited must not decide the result, so a plain run follows.
    assert [(run.incar["NELM"], "WAVECAR" in run.files) for run in runs[1:]] == [(77, 1), (200, 0)]
    tf.as_engine("vasp").continuing(folder).relax([cell.atoms], "cell", tf.Convergence())
    assert ["vasprun.xml" in run.files for run in runs[3:]] == [True]
    for wrong in (tmp_path, tmp_path / "absent"):
        with pytest.raises(SetupError, match="holds no VASP run"):
            engine.continuing(str(wrong)).relax([COPPER], "cell", tf.Convergence())


@pytest.mark.parametrize(
    "maker",
    [
        core.NonSCFMaker,
        core.DielectricMaker,
        core.TransmuterMaker,
        md.MDMaker,
        RelaxBandStructureMaker,
    ],
)
def test_a_maker_for_another_task_is_refused_at_once(maker):
    with pytest.raises(tf.InputError, match=f"{maker.__name__} is no plain static run"):
        tf.as_engine(maker())


def test_other_things_that_are_no_engine_are_named():
    for given, message in [
        (tf.BulkModulusMaker(engine="emt"), "BulkModulusMaker cannot be an engine"),
        (core.StaticMaker, r"write StaticMaker\(\)"),
        ({"static": core.StaticMaker(), "relax": cp2k.RelaxMaker()}, "differ in their code"),
    ]:
        with pytest.raises(tf.InputError, match=message):
            tf.as_engine(given)


@dataclass
class PretendCp2k(cp2k.RelaxMaker):
    stretch: float = 1.0

    @job
    def make(self, structure, prev_dir=None):
        """Hartree per bohr, and GPa that are positive under compression, as CP2K prints them."""
        assert self.input_set_generator.user_input_settings["run_type"] == "ENERGY_FORCE"
        [found] = EMT.evaluate([structure.to_ase_atoms()])
        Path("cp2k.out").write_text(" STRESS| Analytical stress tensor [GPa]\n")
        output = SimpleNamespace(
            energy=found.energy,
            forces=found.forces / 51.42207,
            stress=-160.21766 * found.stress,
            structure=structure.scale_lattice(structure.volume * self.stretch),
        )
        return Response(output=SimpleNamespace(state="successful", output=output))


def test_another_codes_maker_gives_single_cells_in_our_units(runs):
    cell, engine = COPPER.repeat((2, 1, 1)), tf.as_engine(PretendCp2k())
    cell.rattle(0.05, seed=1)
    with collecting_tasks() as tasks:
        [found], [expected] = engine.evaluate([cell]), EMT.evaluate([cell])
    np.testing.assert_allclose(found.forces, expected.forces, atol=1e-6)
    np.testing.assert_allclose(found.stress, expected.stress, atol=1e-6)
    assert (len(tasks), engine.fidelity, engine.functional_name) == (1, "dft", None)
    assert sent(tf.as_engine(cp2k.StaticMaker(name="x"))).id == tf.as_engine(cp2k.StaticMaker()).id
    with pytest.raises(CalculationError, match="changed the cell"):
        tf.as_engine(PretendCp2k(stretch=1.01)).evaluate([cell])
