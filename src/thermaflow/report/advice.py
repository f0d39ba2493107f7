"""What a failure means and what to try, in the page and in the terminal."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

_SAMPLING = "in the property's sampling settings"
_TEMPERATURES = "temperatures (--temperature, or temperatures in the settings)"
# The first pattern that the reason matches decides. Its status goes before it.
ADVICE = {
    r"alloy's structure|too much of the alloy": (
        "An alloy is described from its parents, and one of them does not hold this structure. Try "
        "less of that element (under 5% it needs no parent), or give an ordered supercell."
    ),
    r"eigenvalue of|pressure does not": (
        "The crystal lowers its energy under a small strain, so at 0 K it would not keep this "
        "structure. Try another polymorph or a distorted cell. If it is known to exist, it may be "
        "stable only when hot, or the engine may be wrong for it: check with DFT."
    ),
    r"imaginary frequency|unstable at rest": (
        "A phonon has an imaginary frequency, so the crystal would distort. Try a structure of "
        f"lower symmetry. If this phase exists only when hot, ask for higher {_TEMPERATURES} with "
        f"the default preset; if the frequency is small, try a larger supercell {_SAMPLING}."
    ),
    r"not a stable solid|not self-consistent|unphysical forces": (
        "The atoms move too far at this temperature: the crystal may be liquid, or leave what the "
        f"engine knows. Ask for lower {_TEMPERATURES}, or try another engine."
    ),
    r"max_configurations": f"The fit needs more forces. Raise max_configurations {_SAMPLING}.",
    r"this mesh": "Raise conductivity.mesh, or give a conductivity.boundary_length.",
    r"not converged after \d+ steps": (
        "The relaxation did not end. Raise relaxation.max_steps, loosen "
        "relaxation.force_tolerance, or start from a better structure."
    ),
    r"fell apart|collapsed|too close|coincide": (
        "The structure is far from any that the engine holds together. Check its units and its "
        "sites, or try another engine."
    ),
    r"drifted apart": "Use PBEsol, DFT with a dispersion term, or a small relaxation.pressure.",
    r"in vacuum": "Give the bulk crystal: a slab, wire or molecule has no bulk properties.",
    r"no c(andidate|redible) structure": "Give a structure file or a prototype for this formula.",
    r"describes bonds only": "Its bonds are longer than the potential's reach. Use a DFT engine.",
    r"memory": "Run fewer workers, or use a smaller supercell or mesh.",
    r"; see \S": "Read the program's output in that folder, then run again with --retry-failed.",
    r"^no value": f"Ask for other {_TEMPERATURES}, or try another engine.",
    r"^unstable": "The crystal would not keep this structure. Try another polymorph or engine.",
    r"": "Fix the cause, then run again with --retry-failed. The run's workers.log may say more.",
}


@lru_cache(1024)
def advice(status: str, reason: str) -> str:
    return next(text for key, text in ADVICE.items() if re.search(key, f"{status} {reason}"))


def by_advice(problems: Iterable[Mapping[str, str]]) -> dict[str, list[Mapping[str, str]]]:
    groups: dict[str, list[Mapping[str, str]]] = {}
    for each in problems:
        groups.setdefault(advice(each["status"], each["reason"]), []).append(each)
    return groups
