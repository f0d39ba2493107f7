"""A program that reads VASP's inputs and writes its outputs, with EMT in place of DFT."""

import os
import sys
import time
from pathlib import Path

import numpy as np
from ase.calculators.emt import EMT
from ase.io.vasp import read_vasp, write_vasp
from ase.units import GPa


def array(name, rows):
    lines = "".join(f"<v>{' '.join(f'{x:.8f}' for x in row)}</v>" for row in rows)
    return f'<varray name="{name}">{lines}</varray>'


def structure(atoms, name=""):
    cell = array("basis", atoms.cell) + array("rec_basis", atoms.cell.reciprocal())
    positions = array("positions", atoms.get_scaled_positions())
    return f"<structure {name}><crystal>{cell}</crystal>{positions}</structure>"


def relax(atoms, incar):
    from ase.filters import FrechetCellFilter
    from ase.optimize import BFGS

    kind = int(incar["ISIF"])
    moving = atoms if kind == 2 else FrechetCellFilter(atoms, constant_volume=kind == 4)
    BFGS(moving, logfile=None).run(-float(incar["EDIFFG"]), int(incar["NSW"]))


def write_vasprun(start, atoms, incar):
    numbers = {k: incar.get(k, 0) for k in ("NSW", "IBRION", "ISIF", "ISPIN", "NELM", "ISMEAR")}
    numbers["LORBIT"] = 0  # no projections
    tags = "".join(f'<i type="int" name="{k}">{v}</i>' for k, v in numbers.items())
    tags += "".join(f'<i name="{k}">{incar[k]}</i>' for k in ("EDIFF", "ENCUT", "SIGMA"))
    tags += f'<i type="string" name="GGA">{incar.get("GGA", "--")}</i><i name="NELECT">2</i>'
    tags += f'<v name="MAGMOM">{"0 " * len(atoms)}</v>'
    names = ("e_fr_energy", "e_wo_entrp", "e_0_energy")
    energy = "".join(f'<i name="{n}">{atoms.get_potential_energy() - 1:.8f}</i>' for n in names)
    energy = f"<energy>{energy}</energy>"
    sites = "".join(f"<rc><c>{each}</c><c>1</c></rc>" for each in atoms.symbols)
    kinds = "".join(
        f"<rc><c>1</c><c>{each}</c><c>1</c><c>1</c><c>PAW_PBE {each} 01Jan2000</c></rc>"
        for each in dict.fromkeys(atoms.symbols)
    )
    spins = range(1, int(incar["ISPIN"]) + 1)
    bands = "".join(  # a metal
        f'<set comment="spin {spin}"><set comment="kpoint 1"><r>0 1</r><r>0.01 0</r></set></set>'
        for spin in spins
    )
    states = "".join(f'<set comment="spin {s}"><r>-1 1 0</r><r>1 1 2</r></set>' for s in spins)
    Path("vasprun.xml").write_text(f"""<?xml version="1.0"?>
<modeling>
<generator><i name="program" type="string">vasp</i><i name="version" type="string">6.4.0</i>
</generator>
<incar>{tags}</incar>
<kpoints><generation param="Gamma"><v type="int" name="divisions">1 1 1</v></generation>
{array("kpointlist", [[0, 0, 0]])}{array("weights", [[1]])}</kpoints>
<parameters>{tags}</parameters>
<atominfo><array name="atoms"><set>{sites}</set></array>
<array name="atomtypes"><set>{kinds}</set></array></atominfo>
{structure(start, 'name="initialpos"')}
<calculation><scstep>{energy}</scstep>{structure(atoms)}{array("forces", atoms.get_forces())}
{array("stress", -10 * atoms.get_stress(voigt=False) / GPa)}{energy}
<eigenvalues><array><set>{bands}</set></array></eigenvalues>
<dos><i name="efermi">0.005</i><total><array><set>{states}</set></array></total></dos>
</calculation>
{structure(atoms, 'name="finalpos"')}
</modeling>
""")


def main(words):
    Path("started").write_text(f"{os.getpid()} {' '.join(words)}")
    if "crash" in words:
        sys.exit("forrtl: severe (174): SIGSEGV")
    if "hang" in words:
        time.sleep(300)
    incar = dict(line.split(" = ") for line in Path("INCAR").read_text().splitlines())
    start = read_vasp("POSCAR")
    atoms = start.copy()
    atoms.calc = EMT()
    if int(incar["NSW"]):
        relax(atoms, incar)
    write_vasprun(start, atoms, incar)
    write_vasp("CONTCAR", atoms, direct=True)
    Path("OSZICAR").write_text("   1 F= -.1E+01 E0= -.1E+01  d E =-.1E-09\n")
    drift = " ".join(f"{x:.6f}" for x in np.sum(atoms.get_forces(), axis=0))
    Path("OUTCAR").write_text(
        f" running on    1 total cores\n   IBRION = {incar['IBRION']}\n"
        "   number of bands    NBANDS=   2\n"
        "   total plane-waves  NPLWV =   1000\n\n\n"
        f"{'-' * 104}\n\n\n k-point  1 :  0.0 0.0 0.0  plane waves:  100\n\n"
        f" maximum and minimum number of plane-waves\n    total drift:  {drift}\n"
        " General timing and accounting informations for this job:\n"
        "   Total CPU time used (sec):  1.0\n   Elapsed time (sec):  1.0\n"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
