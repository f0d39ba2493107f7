"""The works that a methods paragraph may cite."""

from functools import cache
from typing import NamedTuple


class Work(NamedTuple):
    author: str
    title: str
    journal: str
    volume: str
    pages: str
    year: str
    doi: str


_WORKS = """
anderson1963 | O. L. Anderson | A simplified method for calculating the Debye temperature from
  elastic constants | J. Phys. Chem. Solids | 24 | 909 | 1963 | 10.1016/0022-3697(63)90067-2
feng2016 | T. Feng and X. Ruan | Quantum mechanical prediction of four-phonon scattering rates and
  reduced thermal conductivity of solids | Phys. Rev. B | 93 | 045202 | 2016
  | 10.1103/PhysRevB.93.045202
gehringer2023 | D. Gehringer and M. Friák and D. Holec | Models of configurationally-complex alloys
  made simple | Comput. Phys. Commun. | 286 | 108664 | 2023 | 10.1016/j.cpc.2023.108664
giannozzi2009 | P. Giannozzi and others | QUANTUM ESPRESSO: a modular and open-source software
  project for quantum simulations of materials | J. Phys.: Condens. Matter | 21 | 395502 | 2009
  | 10.1088/0953-8984/21/39/395502
gonze1997 | X. Gonze and C. Lee | Dynamical matrices, Born effective charges, dielectric
  permittivity tensors, and interatomic force constants from density-functional perturbation theory
  | Phys. Rev. B | 55 | 10355 | 1997 | 10.1103/PhysRevB.55.10355
guo2024 | Z. Guo and others | Sampling-accelerated prediction of phonon scattering rates for
  converged thermal conductivity and radiative properties | npj Comput. Mater. | 10 | 31 | 2024
  | 10.1038/s41524-024-01215-8
hellman2013a | O. Hellman and P. Steneteg and I. A. Abrikosov and S. I. Simak | Temperature
  dependent effective potential method for accurate free energy calculations of solids
  | Phys. Rev. B | 87 | 104111 | 2013 | 10.1103/PhysRevB.87.104111
hellman2013b | O. Hellman and I. A. Abrikosov | Temperature-dependent effective third-order
  interatomic force constants from first principles | Phys. Rev. B | 88 | 144301 | 2013
  | 10.1103/PhysRevB.88.144301
hill1952 | R. Hill | The elastic behaviour of a crystalline aggregate | Proc. Phys. Soc. A | 65
  | 349 | 1952 | 10.1088/0370-1298/65/5/307
isaeva2019 | L. Isaeva and G. Barbalinardo and D. Donadio and S. Baroni | Modeling heat transport in
  crystals and glasses from a unified lattice-dynamical approach | Nat. Commun. | 10 | 3853 | 2019
  | 10.1038/s41467-019-11572-4
jacobsen1996 | K. W. Jacobsen and P. Stoltze and J. K. Nørskov | A semi-empirical effective medium
  theory for metals and alloys | Surf. Sci. | 366 | 394 | 1996 | 10.1016/0039-6028(96)00816-3
koker2025 | T. Koker and M. Kotak and T. Smidt | Training a foundation model for materials on a
  budget | arXiv:2508.16067 | | | 2025 | 10.48550/arXiv.2508.16067
koker2026 | T. Koker and A. Gangan and M. Kotak and J. Marian and T. Smidt | PFT: Phonon fine-tuning
  for machine learned interatomic potentials | arXiv:2601.07742 | | | 2026
  | 10.48550/arXiv.2601.07742
kresse1996 | G. Kresse and J. Furthmüller | Efficient iterative schemes for ab initio total-energy
  calculations using a plane-wave basis set | Phys. Rev. B | 54 | 11169 | 1996
  | 10.1103/PhysRevB.54.11169
mortensen2024 | J. J. Mortensen and others | GPAW: An open Python package for electronic structure
  calculations | J. Chem. Phys. | 160 | 092503 | 2024 | 10.1063/5.0182685
ohnishi2025 | M. Ohnishi and others | Database and deep-learning scalability of anharmonic phonon
  properties by automated brute-force first-principles calculations | arXiv:2504.21245 | | | 2025
  | 10.48550/arXiv.2504.21245
park2024 | Y. Park and J. Kim and S. Hwang and S. Han | Scalable parallel algorithm for graph neural
  network interatomic potentials in molecular dynamics simulations | J. Chem. Theory Comput. | 20
  | 4857 | 2024 | 10.1021/acs.jctc.4c00190
perdew1996 | J. P. Perdew and K. Burke and M. Ernzerhof | Generalized gradient approximation made
  simple | Phys. Rev. Lett. | 77 | 3865 | 1996 | 10.1103/PhysRevLett.77.3865
perdew2008 | J. P. Perdew and others | Restoring the density-gradient expansion for exchange in
  solids and surfaces | Phys. Rev. Lett. | 100 | 136406 | 2008 | 10.1103/PhysRevLett.100.136406
shulumba2017 | N. Shulumba and O. Hellman and A. J. Minnich | Intrinsic localized mode and low
  thermal conductivity of PbSe | Phys. Rev. B | 95 | 014302 | 2017 | 10.1103/PhysRevB.95.014302
tamura1983 | S. Tamura | Isotope scattering of dispersive phonons in Ge | Phys. Rev. B | 27 | 858
  | 1983 | 10.1103/PhysRevB.27.858
togo2024 | A. Togo and K. Shinohara and I. Tanaka | Spglib: a software library for crystal symmetry
  search | Sci. Technol. Adv. Mater.: Methods | 4 | 2384822 | 2024 | 10.1080/27660400.2024.2384822
zunger1990 | A. Zunger and S.-H. Wei and L. G. Ferreira and J. E. Bernard | Special quasirandom
  structures | Phys. Rev. Lett. | 65 | 353 | 1990 | 10.1103/PhysRevLett.65.353
"""
WORKS = {
    key.strip(): Work(*map(str.strip, fields))
    for key, *fields in (
        line.split("|") for line in _WORKS.replace("\n  ", " ").strip().split("\n")
    )
}


@cache
def as_text(key: str) -> str:
    work = WORKS[key]
    authors = work.author.replace(" and others", " et al.").replace(" and ", ", ")
    place = f"{work.journal} {work.volume}, {work.pages}" if work.volume else work.journal
    return f"{authors}, {work.title}, {place} ({work.year}). doi:{work.doi}"


def as_bibtex(key: str) -> str:
    fields = WORKS[key]._asdict() | {"title": f"{{{WORKS[key].title}}}"}  # keeps its capitals
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
    return f"@article{{{key},\n{lines}}}\n"
