"""The half-Heusler study of Tranås, Løvvik, Tomic and Berland (2022)."""

from pathlib import Path

import thermaflow.extensions as extensions

DATA = Path(__file__).parents[2] / "data" / "half_heusler"
COMPUTED_TABLE = DATA / "computed.csv"
PUBLISHED_TABLE = DATA / "tranas2022_kappa_500K.csv"
# The shipped table's conductivities: three-phonon, from the constants of 300 K at the 0 K volume.
_SAMPLING = {"temperature": 300, "expansion": False, "fourth_order": False, "error_target": 0.04}
TABLE_SETTINGS = {"conductivity": {"sampling": _SAMPLING, "tolerance": 0.01}}

extensions.CAMPAIGN_KEYS["half_heuslers"] = f"{__name__}.campaign:with_half_heuslers"
extensions.CANDIDATE_FAMILIES["half_heusler"] = f"{__name__}.campaign:site_choices"
extensions.CRYSTAL_NAMES.append(f"{__name__}.sites:site_name")
extensions.DISCOVERY_SETS.append("tier1")
extensions.LABEL_TABLES["tranas2022"] = PUBLISHED_TABLE
extensions.LABEL_TITLES["tranas2022"] = "Lattice conductivity at 500 K (W/(m K))"
extensions.PHASE_LABELS.append("(?:half|full)[ -]heusler")
extensions.PREDICTORS.append(f"{__name__}.features:PREDICTORS")
