import pytest
from ase import Atoms
from ase.build import bulk, fcc111, graphene, molecule, mx2, nanotube
from ase.spacegroup import crystal
from jobflow import JobStore, run_locally
from maggma.stores import MemoryStore

import thermaflow as tf
from thermaflow.formats.structures import read_materials
from thermaflow.material import to_atoms
from thermaflow.physics.vacuum import connected_dimensions
from thermaflow.properties.elasticity import ElasticityMaker


def sodalite_cage():
    sites = [(0.25, 0.5, 0), (0.1474, 0.5, 0.1474)]
    return crystal(["Si", "O"], sites, spacegroup=229, cellpar=[8.83] * 3 + [90] * 3)


def skewed(atoms):
    atoms.set_cell([[1, 0, 2], [0, 1, -1], [1, 1, 2]] @ atoms.cell.array)
    return atoms


SHAPES = {
    "monolayer": (lambda: graphene(vacuum=3.5), 2),
    "monolayer in an oblique cell": (lambda: skewed(mx2(vacuum=5)), 2),
    "slab": (lambda: fcc111("Cu", (1, 1, 12), vacuum=4), 2),
    "wire": (lambda: nanotube(5, 5, vacuum=4), 1),
    "molecule": (lambda: molecule("C6H6", vacuum=3), 0),
    "atom": (lambda: Atoms("Cu", cell=[10] * 3), 0),
    "swollen graphite": (lambda: graphene(vacuum=2.25), 3),
    "zeolite": (sodalite_cage, 3),
    "caesium": (lambda: bulk("Cs", a=6.2), 3),
    "xenon": (lambda: bulk("Xe", a=6.9), 3),
}


@pytest.mark.parametrize(("build", "expected"), SHAPES.values(), ids=SHAPES)
def test_only_vacuum_lowers_the_dimensions(build, expected):
    assert connected_dimensions(build()) == expected


def test_a_slab_gets_no_modulus_and_a_reason_that_names_the_vacuum():
    flow = ElasticityMaker(engine="emt").make(fcc111("Cu", (1, 1, 3), vacuum=8, periodic=True))
    for response in run_locally(flow, store=JobStore(MemoryStore()), log=False).values():
        record = response[1].output
        assert (record["status"], record["values"]) == ("failed", {})
        assert "slab or monolayer in vacuum" in record["reason"]


def test_a_crystal_that_drifts_apart_says_so_and_another_functional_starts_afresh(tmp_path):
    """The chains of BiF₅ part under PBE, which also ranks the candidates of a formula."""
    sites = [(0, 0, 0), (0, 0, 0.5), (0.276, 0.088, 0)]
    cellpar = [6.58, 6.58, 4.23, 90, 90, 90]
    (folder := tmp_path / "structures").mkdir()
    crystal(["Bi", "F", "F"], sites, spacegroup=87, cellpar=cellpar).write(folder / "BiF5.vasp")
    campaign = {"materials": ["BiF5"], "properties": "relaxation"}
    campaign["structure_search"] = {"folder": str(folder)}
    loose, bound = (
        tf.run(campaign | {"engine": {"functional": each}}, tmp_path / each).rows[0]
        for each in ("PBE", "PBEsol")
    )
    assert "drifted apart on relaxation" in loose["reason"]
    assert bound["volume_per_atom"] == pytest.approx(6.58**2 * 4.23 / 12, 0.15)


def test_measured_layered_and_molecular_crystals_are_bulk(shared_data):
    for path in (shared_data / "cod_cif").glob("*.cif"):
        assert connected_dimensions(to_atoms(read_materials(path)[0].structure)) == 3, path.name
