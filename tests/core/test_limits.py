"""Input past each stated limit is refused, by a command that has 1.5 GB of memory."""

import gzip
import json
import resource
import zipfile
from functools import partial

import numpy as np
import pytest
from helpers import call
from openpyxl import Workbook
from pymatgen.core import Structure

MEMORY = 1_500_000_000
CELL = "salt\n5.64\n0 .5 .5\n.5 0 .5\n.5 .5 0\nNa Cl\n"
LATTICE = 'Lattice="3 0 0 0 3 0 0 0 3"'
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


def capped(*words, **options):
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (MEMORY, MEMORY))
    return call("thermaflow", *words, preexec_fn=cap, **options)


def general_sites(count):
    """A CIF in which symmetry makes 192 atoms of each line."""
    cif = Structure.from_spacegroup(225, np.eye(3) * 90, ["Na"], [[0, 0, 0]]).to(
        fmt="cif", symprec=0.01
    )
    places = np.random.default_rng(0).random((count, 3))
    return cif + "".join(f"Na Na{i} 192 {x} {y} {z} 1\n" for i, (x, y, z) in enumerate(places))


def large_json():
    cell = Structure(np.eye(3) * 90, ["Na"], [[0, 0, 0]]).as_dict()
    return json.dumps(cell | {"sites": cell["sites"] * 100_000})


def conductivity(**settings):
    content = {"materials": ["fcc:Al"], "properties": ["conductivity"]}
    return json.dumps(content | {"settings": {"conductivity": settings}})


def swollen_workbook(path):
    Workbook().save(path)
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w", force_zip64=True) as part,
    ):
        for _ in range(2000):
            part.write(b" " * 10**6)


def sparse(path):
    with path.open("wb") as file:
        file.truncate(3 * MEMORY)


# The file's name; its content, or what writes it; and what the message must say.
CASES = {
    "atoms in a POSCAR": ("POSCAR", lambda: CELL + "1 900000000\n", "limits are 1 and 2000"),
    "atoms in an XYZ": ("a.xyz", lambda: f"900000000\n{LATTICE}\nNa 0 0 0\n", "limits are"),
    "atoms in JSON": ("a.json", large_json, "limits are 1 and 2000"),
    "atoms by symmetry": ("a.cif", lambda: general_sites(1900), "limits are 1 and 2000"),
    "atoms for pw.x": ("a.in", lambda: "&system nat=900000000 /", "limits are 1 and 2000"),
    "frames": ("a.xyz", lambda: f"1\n{LATTICE}\nNa 0 0 0\n" * 400_000, "over 10000 structures"),
    "blocks": ("a.cif", lambda: "data_x\n_atom_site_label A\n" * 600_000, "over 10000 structures"),
    "compressed": ("a.cif.gz", lambda: gzip.compress(b"#" * 10**7, 1) * 300, "over 20 MB"),
    "structure file": ("a.cif", sparse, "over 20 MB"),
    "campaign file": ("a.yaml", sparse, "over 2 MB"),
    "aliases": ("a.yaml", lambda: LAUGHS, "aliases included"),
    "nesting": ("a.yaml", lambda: "[" * 1_000_000, "levels deep"),
    "values": ("a.yaml", lambda: "[" + "1," * 900_000 + "]", "over 200000 values"),
    "mesh": ("a.yaml", lambda: conductivity(mesh=5000), "20,000,000 points"),
    "supercell": ("a.yaml", lambda: conductivity(sampling={"supercell": [90] * 3}), "4000"),
    "table file": ("a.csv", sparse, "200 MB"),
    "rows": ("a.csv", lambda: "x,y\n" + "1,2\n" * 40_000_000, "200,000 rows"),
    "columns": ("a.csv", lambda: "y" + ",x" * 5_000_000 + "\n1,2\n", "2,000 columns"),
    "workbook": ("a.xlsx", swollen_workbook, "MB"),
}


@pytest.mark.parametrize(("name", "make", "cause"), CASES.values(), ids=CASES)
def test_input_past_a_limit_is_refused(tmp_path, name, make, cause):
    path = tmp_path / name
    if make.__code__.co_argcount:
        make(path)
    else:
        content = make()
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    words = {
        ".yaml": ["run", name],
        ".csv": ["learn", name, "--target", "y"],
        ".xlsx": ["learn", name, "--target", "y"],
    }.get(path.suffix, ["compute", name, "--properties", "conductivity"])
    done = capped(*words, cwd=tmp_path)
    path.unlink()
    assert done.returncode == 2, done.stderr[-500:]
    assert cause in done.stderr


def test_a_false_count_beside_force_files_takes_no_memory(tmp_path):
    for name in ("ucposcar", "ssposcar", "positions", "forces"):
        (tmp_path / f"infile.{name}").write_text(CELL + "1 900000000\nDirect\n0 0 0\n")
    done = capped("kappa", tmp_path)
    assert done.returncode == 2, done.stderr[-500:]
    assert "cut short" in done.stderr


def test_a_mesh_is_held_to_the_memory_that_the_process_may_use(shared_data):
    done = capped("kappa", shared_data / "force_sets" / "ZrNiSn", "--mesh", 150)
    assert done.returncode == 2, done.stderr[-500:]
    assert "the limit is 0.8 GB" in done.stderr
