"""The numbers that a probe gives a learning model. Those named log_ are natural logarithms."""

import numpy as np
from ase.data import covalent_radii
from scipy.linalg import block_diag

from thermaflow import units
from thermaflow.physics.elasticity import Moduli, debye_temperature, slack_conductivity
from thermaflow.physics.probe.response import SWELLING, Response
from thermaflow.physics.probe.springs import Springs, fit_springs
from thermaflow.physics.probe.vibrations import HBAR, THERMAL_ENERGY, Vibrations, vibrations_of
from thermaflow.physics.symmetry import find_symmetry, strain_rotations

SOFTEST_MODULUS = 0.5  # GPa, which an unstable or slippery crystal gets
FREE_PATHS = {"300nm": 3000.0, "30nm": 300.0, "3nm": 30.0}  # Å
VOIGT = np.array([1, 1, 1, *[np.sqrt(0.5)] * 3])


def measures(response: Response) -> dict[str, float]:
    springs = fit_springs(response)
    modes = vibrations_of(springs)
    found = _transport(modes) | _spectrum(modes, springs) | _forces(response, springs)
    found |= _elasticity(response, springs) | _packing(springs)
    # Guinea's and Lindemann's rules are in terms of these.
    found |= {
        "root_bulk_energy": np.sqrt(found["log_bulk_energy"]),
        "root_shear_energy": np.sqrt(found["log_shear_energy"]),
        "steadiness": 1 / found["log_lindemann_ratio"],
        "harmonicity": 1 / found["log_anharmonicity"],
        "root_well_energy": np.sqrt(found["log_soft_stiffness"]) * np.cbrt(found["log_volume"]),
    }
    return {
        name: float(np.log(max(value, 1e-9)) if name.startswith("log_") else value)
        for name, value in found.items()
    }


def _transport(modes: Vibrations) -> dict[str, float]:
    coherent, speeds, widths = modes.coherent_conductivity(), modes.speeds, modes.linewidths
    found = {
        f"log_kappa_{name}": coherent + modes.particle_conductivity(widths + speeds / path)
        for name, path in FREE_PATHS.items()
    }
    rates = widths + speeds / FREE_PATHS["300nm"]
    heat = modes.weights * modes.capacities * speeds**2 / rates
    heat /= heat.sum()
    directions = np.einsum("aqii->qia", modes.velocities).real / (speeds[:, :, None] + 1e-12)
    axes = np.linalg.eigvalsh(np.einsum("qi,qia,qib->ab", heat, directions, directions))
    return found | {
        "log_kappa_coherent": coherent,
        "log_kappa_ballistic": modes.particle_conductivity(speeds + 1e-9),
        "log_kappa_one_period": modes.particle_conductivity(modes.frequencies),
        "log_damping": np.exp(modes.mean(np.log(widths / modes.frequencies))),
        "log_carrier_damping": np.exp((heat * np.log(widths / modes.frequencies)).sum()),
        "log_carrier_frequency": (heat * modes.frequencies).sum() * units.SQRT_EIGENVALUE_TO_THZ,
        "log_carrier_speed": (heat * speeds).sum(),
        "log_carriers": 1 / (heat**2 / modes.weights).sum(),
        "log_kappa_anisotropy": axes[2] / (axes[0] + 0.01),
        "log_carrier_gruneisen": np.exp((heat * np.log(np.abs(modes.gruneisen) + 0.3)).sum()),
    }


def _spectrum(modes: Vibrations, springs: Springs) -> dict[str, float]:
    omega, crystal = modes.frequencies, springs.crystal
    terahertz = omega * units.SQRT_EIGENVALUE_TO_THZ
    low, quarter, middle, high = np.quantile(
        terahertz, [0.05, 0.25, 0.5, 0.99], weights=modes.weights, method="inverted_cdf"
    )
    variances = modes.weights * THERMAL_ENERGY / omega**2
    squares = 3 * len(crystal) * np.einsum("qi,qai->a", variances, modes.shares)
    squares /= crystal.get_masses()
    spacing = (crystal.get_volume() / len(crystal)) ** (1 / 3)
    gruneisen = modes.gruneisen.clip(-8, 8)
    gaps = np.diff(np.sort(terahertz[terahertz > quarter]), append=terahertz.max())
    return {
        "log_lowest_frequency": low,
        "log_low_frequency": quarter,
        "log_median_frequency": middle,
        "log_highest_frequency": high,
        "log_frequency_gap": gaps.max() / high + 0.02,
        "log_imaginary_share": modes.mean(modes.imaginary) + 0.002,
        "heat_capacity": modes.mean(modes.capacities),
        "log_participation": modes.mean(1 / (modes.shares**2).sum(axis=1)) / len(crystal),
        "log_lindemann_ratio": np.sqrt(squares.mean()) / spacing,
        "log_rattling": squares.max() / squares.mean(),
        "log_stillest": squares.min() / squares.mean(),
        "gruneisen": modes.mean(gruneisen),
        "log_gruneisen_spread": np.sqrt(modes.mean((gruneisen - modes.mean(gruneisen)) ** 2)) + 0.1,
        "log_zero_point_energy": modes.mean(1.5 * HBAR * omega),
    }


def _forces(response: Response, springs: Springs) -> dict[str, float]:
    """Anharmonicity is Knoop's ratio of forces, scaled from the probe's amplitude to 300 K."""
    energy = abs((response.displacements * response.odd).mean())
    hotter = np.sqrt(THERMAL_ENERGY / energy)
    count = len(springs.crystal)
    odd, even = (
        (each**2).reshape(-1, count, 3).mean(axis=(0, 2)) for each in (response.odd, response.even)
    )
    numbers = springs.crystal.numbers
    by_element = np.sqrt(np.bincount(numbers, even)[numbers] / np.bincount(numbers, odd)[numbers])
    wells = np.abs(np.linalg.eigvalsh(springs.on_site())) + 0.02
    return {
        "log_anharmonicity": hotter * np.sqrt(even.sum() / odd.sum()),
        "log_mean_anharmonicity": hotter * by_element.mean(),
        "log_worst_anharmonicity": hotter * by_element.max(),
        "log_probe_energy": energy,
        "log_misfit": springs.misfit + 0.02,
        "log_cubic_misfit": springs.cubic_misfit + 0.02,
        "log_stiffness": wells.mean(),
        "log_soft_stiffness": 1 / (1 / wells).mean(),
        "log_softest_stiffness": wells.min(),
    }


def _elasticity(response: Response, springs: Springs) -> dict[str, float]:
    """The ions' relaxation under a strain is that of the springs."""
    crystal = springs.crystal
    symmetry, volume = find_symmetry(crystal), crystal.get_volume()
    turns = strain_rotations(symmetry.rotations).mT
    pulls = np.empty((len(symmetry), *response.pulls.shape))
    for each, images, rotation in zip(pulls, symmetry.images, symmetry.rotations, strict=True):
        each[:, images] = response.pulls @ rotation.T
    inverse = np.linalg.pinv((response.strains @ turns).reshape(-1, 6))
    clamped = inverse @ (response.stresses @ turns).reshape(-1, 6)
    coupling = inverse @ pulls.reshape(inverse.shape[1], -1)
    hessian = springs.hessian(np.zeros((1, 3)))[0].real + block_diag(*springs.on_site())
    wells, patterns = np.linalg.eigh(hessian)
    relief = (coupling @ patterns / (np.abs(wells) + 0.03)) @ (coupling @ patterns).T / volume

    def in_voigt(tensor: np.ndarray) -> np.ndarray:
        values, axes = np.linalg.eigh((tensor + tensor.T) / 2 * units.EV_PER_A3_TO_GPA)
        return (axes * np.maximum(values, 2 * SOFTEST_MODULUS)) @ axes.T * np.outer(VOIGT, VOIGT)

    rigid, tensor = Moduli.voigt(in_voigt(clamped)), in_voigt(clamped - relief)
    upper, hill, lower = Moduli.voigt(tensor), Moduli.hill(tensor), Moduli.reuss(tensor)
    shrunk, rest, swollen = response.pressures
    slope = max((shrunk - swollen) / 2, 1e-5)
    return {
        "log_bulk_modulus": hill.bulk,
        "log_shear_modulus": hill.shear,
        "log_bulk_anisotropy": upper.bulk / lower.bulk,
        "log_shear_anisotropy": upper.shear / lower.shear,
        "log_clamped_bulk_modulus": rigid.bulk,
        "log_clamped_shear_modulus": rigid.shear,
        "log_bulk_energy": hill.bulk * volume / len(crystal) / units.EV_PER_A3_TO_GPA,
        "log_shear_energy": hill.shear * volume / len(crystal) / units.EV_PER_A3_TO_GPA,
        "poisson_ratio": hill.poisson_ratio,
        "stiffening": np.clip((shrunk + swollen - 2 * rest) / (3 * SWELLING * slope), 0, 10),
        "log_debye_temperature": debye_temperature(crystal, hill),
        "log_kappa_slack": slack_conductivity(crystal, hill, 300),
    }


def _packing(springs: Springs) -> dict[str, float]:
    crystal, bonds = springs.crystal, springs.bonds
    count, volume = len(crystal), crystal.get_volume()
    radii, masses = covalent_radii[crystal.numbers], crystal.get_masses()
    stretch = bonds.lengths / (radii[bonds.first] + radii[bonds.second])
    tightest = np.full(count, 2.5)
    np.minimum.at(tightest, bonds.first, stretch)
    closeness = np.exp(1 - (stretch / tightest[bonds.first]) ** 6)
    neighbours = np.bincount(bonds.first, closeness, count) + 0.5
    along = np.abs(np.einsum("bi,bij,bj->b", bonds.vectors, springs.stiffness, bonds.vectors))
    alike = crystal.numbers[bonds.first] == crystal.numbers[bonds.second]
    return {
        "log_atoms": count,
        "log_operations": len(find_symmetry(crystal)),
        "log_volume": volume / count,
        "log_density": masses.sum() / volume,
        "log_packing": 4 * np.pi / 3 * (radii**3).sum() / volume,
        "log_shortest_bond": bonds.lengths.min(),
        "log_mass_ratio": masses.max() / masses.min(),
        "log_coordination": neighbours.mean(),
        "log_least_coordination": neighbours.min(),
        "log_most_coordination": neighbours.max(),
        "tightest_contact": tightest.min(),
        "loosest_contact": tightest.max(),
        "log_bonds_that_bear": along.sum() ** 2 / (along**2).sum() / count,
        "like_bond_share": along[alike].sum() / along.sum(),
    }
