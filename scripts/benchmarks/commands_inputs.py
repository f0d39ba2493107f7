"""The inputs of commands.py, small or large. Each is made when a case first names it."""

from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.build import bulk
from workflow import seconds, write_campaign

import thermaflow

SILICON = bulk("Si", a=5.43)
POOL = (
    ("Ti", "Zr", "Hf", "Nb", "Ta"),
    ("Co", "Rh", "Ir", "Ni", "Pd", "Pt"),
    ("Ge", "Sn", "Sb", "Bi"),
)


class Inputs:
    def __init__(self, folder: Path, is_large: bool) -> None:
        self.folder, self.is_large = folder, is_large
        self.materials, self.rows, self.mesh = (5000, 2500, 75) if is_large else (10, 25, 11)

    def __getitem__(self, name: str) -> object:
        return getattr(self, name)

    @cached_property
    def crystal(self) -> Path:
        """Silicon, or 54 atoms with germanium on random sites, which leaves no symmetry."""
        atoms = bulk("Si", a=5.5).repeat(3)
        atoms.symbols[np.random.default_rng(0).permutation(len(atoms))[: len(atoms) // 3]] = "Ge"
        return self._written("crystal", atoms if self.is_large else SILICON)

    @cached_property
    def superlattice(self) -> Path:
        """Silicon, or a GaAs/AlAs superlattice of 20 atoms."""
        atoms = bulk("GaAs", "zincblende", a=5.74, orthorhombic=True).repeat((1, 1, 5))
        atoms.symbols[(atoms.symbols == "Ga") & (atoms.get_scaled_positions()[:, 2] < 0.49)] = "Al"
        return self._written("superlattice", atoms if self.is_large else SILICON)

    @property
    def rocksalts(self) -> str:
        halides = self._family("rocksalt", "Na K Rb", "Cl F Br I")
        chalcogenides = self._family("rocksalt", "Mg Ca Sr Ba", "O S Se")
        return f"{halides} {chalcogenides}" if self.is_large else halides

    @property
    def pool(self) -> str:
        if self.is_large:
            return " ".join(f"half-heusler:{''.join(each)}" for each in product(*POOL))
        return " ".join(f"rocksalt:{a}{b}" for a, b in product(("Mg", "Ca", "Sr"), ("O", "S")))

    @property
    def alloy(self) -> str:
        return "wurtzite:Al0.4Ga0.3In0.3N" if self.is_large else "diamond:Si0.8Ge0.2"

    @property
    def series(self) -> str:
        return "half-heusler:(Ti,Zr,Hf)CoSb" if self.is_large else "diamond:(Si,Ge)"

    @property
    def half_heuslers(self) -> str:
        return self._family("half-heusler", "Lu Y La", "Ni Pd Pt", "As Sb Bi")

    @cached_property
    def campaign(self) -> Path:
        return write_campaign(self.folder / "campaign", self.materials)

    @property
    def cells(self) -> Path:
        """A folder of CIFs of different ordered alloys."""
        return self.campaign.with_name("cells")

    @cached_property
    def copies(self) -> Path:
        """A folder of one crystal under many names, so that one calculation gives many rows."""
        for number in range(self.materials):
            path = self._written(f"copies/copy{number}", SILICON)
        return path.parent

    @cached_property
    def store(self) -> Path:
        properties = ["elasticity", "phonons", "thermal_expansion", "conductivity"]
        for materials in (self.copies / "copy0.vasp", self.copies):
            thermaflow.run(
                {"materials": [materials], "properties": properties}, self.folder / "run"
            )
        return self.folder / "run" / "store.sqlite"

    def on_server(self, server) -> Path:
        """The same store in MongoDB."""
        if not (path := self.folder / "store.yaml").exists():
            server.write_files(self.folder)
            thermaflow.copy_results(self.store, path)
        return path

    @cached_property
    def tdep(self) -> Path:
        """Silicon's forces and force constants, up to the fourth order."""
        words = ("export", "--store", self.store, "--material", "copy0", "--to", "tdep")
        seconds(*words, folder=self.folder)
        return self.folder / "tdep"

    @cached_property
    def table(self) -> Path:
        """Eight predictors, and a target `y` that every fifth row lacks."""
        rng, path = np.random.default_rng(0), self.folder / "table.csv"
        x = rng.normal(size=(self.rows, 8))
        y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + rng.normal(0, 0.1, self.rows)
        y[::5] = np.nan
        np.savetxt(path, np.c_[x, y], "%.4f", ",", header="a,b,c,d,e,f,g,h,y", comments="")
        return path

    def _family(self, prototype: str, *sites: str) -> str:
        """Every crystal with these elements on its sites, or the first."""
        names = [f"{prototype}:{''.join(each)}" for each in product(*map(str.split, sites))]
        return " ".join(names if self.is_large else names[:1])

    def _written(self, name: str, atoms: Atoms) -> Path:
        path = self.folder / f"{name}.vasp"
        path.parent.mkdir(exist_ok=True)
        atoms.write(path, sort=True)
        return path
