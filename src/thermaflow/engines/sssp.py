"""File names and recommended cutoffs of the SSSP 1.1.2 efficiency pseudopotentials.

Prandini, Marrazzo, Castelli, Mounet and Marzari, npj Comput. Mater. 4, 72 (2018). conda-forge's
package has the files but not the cutoffs, which are model-transcribed from a second-hand table.
"""

import re
from typing import NamedTuple


class Pseudopotential(NamedTuple):
    file: str
    cutoff: float  # Ry, for the wave functions
    density_cutoff: float  # Ry


# The file name, with {X} or {x} for the element; the density's cutoff over the wave functions';
# and each element with the latter in Ry.
_FAMILIES = [
    ("{X}_ONCV_PBE-1.0.oncvpsp.upf", 4, "He50 Ne50 Sc40 Kr45 Rb30 Mo35 Tc30 Ru35 Rh35 Pd45 Ag50"),
    ("{X}_ONCV_PBE-1.0.oncvpsp.upf", 4, "Au45 Hg50"),
    ("{X}_ONCV_PBE-1.1.oncvpsp.upf", 4, "Ar60 Xe60"),
    ("{X}-sp.oncvpsp.upf", 4, "Hf50"),
    ("{X}_pbe_v1.uspp.F.UPF", 8, "Ca30 Zn40 Se30 Sr30 Y35 Zr30 Sn60 Te30 Cs30 Ta45 Bi45"),
    ("{X}_pbe_v1.2.uspp.F.UPF", 8, "Co45 Cu55 W30 Re30 Os40 Ir55 Tl50"),
    ("{x}_pbe_v1.4.uspp.F.UPF", 8, "Li40 Be40 B35 F45 S35 Cl40 Ti35 V35 Ni45 Ge40 Br30 Sb40 Pt35"),
    ("{x}_pbe_v1.5.uspp.F.UPF", 8, "Na40 Cr40"),
    ("{x}_pbe_v1.5.uspp.F.UPF", 12, "Mn65"),
    ("{X}.GGA-PBE-paw-v1.0.UPF", 8, "La40 Ce40 Pr40 Nd40 Pm40 Sm40 Eu40 Gd40 Tb40 Dy40 Ho40 Er40"),
    ("{X}.GGA-PBE-paw-v1.0.UPF", 8, "Tm40 Yb40 Lu45"),
    ("{X}.pbe-rrkjus_psl.1.0.0.UPF", 8, "H60"),
    ("{X}.pbe-n-radius_5.UPF", 8, "N60"),
    ("{X}.pbe-n-rrkjus_psl.0.2.UPF", 8, "As35"),
    ("{X}.pbe-n-rrkjus_psl.1.0.0.UPF", 8, "Si30 P30"),
    ("{X}.pbe-dn-rrkjus_psl.0.2.2.UPF", 8, "In50"),
    ("{X}.pbe-dn-rrkjus_psl.0.3.1.UPF", 8, "Cd60"),
    ("{X}.pbe-dn-rrkjus_psl.1.0.0.UPF", 8, "Po75"),
    ("{X}.pbe-n-kjpaw_psl.0.1.UPF", 8, "O50"),
    ("{X}.pbe-n-kjpaw_psl.0.2.UPF", 8, "I35"),
    ("{X}.pbe-n-kjpaw_psl.0.3.0.UPF", 8, "Mg30"),
    ("{X}.pbe-n-kjpaw_psl.1.0.0.UPF", 8, "C45 Al30"),
    ("{X}.pbe-dn-kjpaw_psl.0.2.2.UPF", 8, "Pb40"),
    ("{X}.pbe-dn-kjpaw_psl.1.0.0.UPF", 8, "Ga70 Rn120"),
    ("{X}.pbe-spn-kjpaw_psl.0.2.1.UPF", 12, "Fe90"),
    ("{X}.pbe-spn-kjpaw_psl.0.3.0.UPF", 8, "Nb40"),
    ("{X}.pbe-spn-kjpaw_psl.1.0.0.UPF", 8, "K60 Ba30"),
]

SSSP = {
    element: Pseudopotential(
        name.format(X=element, x=element.lower()), float(cutoff), ratio * float(cutoff)
    )
    for name, ratio, members in _FAMILIES
    for element, cutoff in re.findall(r"([A-Za-z]+)(\d+)", members)
}
