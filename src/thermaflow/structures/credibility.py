"""Whether a crystal that was made up from a prototype could exist."""

from collections.abc import Mapping

from pymatgen.core import Composition
from scipy.optimize import linprog

from thermaflow.material import to_atoms
from thermaflow.records import Evaluate
from thermaflow.structures.library import elemental_crystals, ground_states

# eV per atom. Of the 222 shipped compounds, 219 lie within 0.021; the search may miss by 0.03 more.
CREDIBLE_EXCESS = 0.05
CLEARLY_BOUND = -0.02  # beyond the potential's error in such a difference
_SALT_FORMERS = {"O", "F", "Cl", "Br", "I"}


def is_credible(counts: Mapping[str, int], excess: float) -> bool:
    """A salt whose charges cannot balance must be clearly bound. It may be mere layers of the
    phases that it would decompose to, which cost little: NaCl3 as NaCl and chlorine."""
    if not CLEARLY_BOUND < excess <= CREDIBLE_EXCESS:
        return excess <= CLEARLY_BOUND
    return _SALT_FORMERS.isdisjoint(counts) or bool(Composition(counts).oxi_state_guesses())


def excess_over_known_phases(counts: Mapping[str, int], energy: float, evaluate: Evaluate) -> float:
    """How far `energy` lies above the best mix of other shipped crystals, in eV per atom.

    For an element, the comparison is with its shipped crystal.
    """
    rivals = [
        each
        for each in elemental_crystals() + ground_states()
        if each.counts.keys() <= counts.keys() and (len(counts) == 1 or each.counts != counts)
    ]
    if not rivals:
        return -float("inf")
    cells = [to_atoms(each.structure) for each in rivals]
    mix = linprog(
        [result.energy / len(result.atoms) for result in evaluate(cells)],
        A_eq=[[r.counts.get(s, 0) / sum(r.counts.values()) for r in rivals] for s in counts],
        b_eq=[count / sum(counts.values()) for count in counts.values()],
    )
    return energy - mix.fun if mix.success else -float("inf")
