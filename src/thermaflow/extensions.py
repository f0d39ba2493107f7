"""What a study adds to the general code, which names none. `thermaflow.studies` fills these in.

Code is named by its import path, so that nothing is loaded before it is asked for.
"""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

# A key of the campaign file, and a function from a campaign's keys to those keys without it.
CAMPAIGN_KEYS: dict[str, str] = {}
# A switch of `structure_search`, and a function from a reduced composition to the named
# structures that stand in for the prototypes. It gives none for a formula outside its family.
CANDIDATE_FAMILIES: dict[str, str] = {}
# Functions from a result row to its crystal's name within a family, or None outside that.
CRYSTAL_NAMES: list[str] = []
# Functions from a crystal's state at each temperature, and from the crystal (None for an alloy or
# under pressure), to sentences that warn of its results.
CAUTIONS: list[str] = []
CAUTION_TOPICS: dict[str, str] = {}  # a pattern in such a sentence, and its short name
# Instances of `learning.predictors.Predictors`.
PREDICTORS: list[str] = []
# A predictor set that every model but `best` takes from formulas by default, and the most
# elements that a formula may have for it.
DEFAULT_FORMULA_SETS: dict[str, int] = {}
# Predictor sets, of which a discovery takes by default the first that its campaign can give.
DISCOVERY_SETS: list[str] = []
# Published values, under the names that a learning step's `labels` accepts.
LABEL_TABLES: dict[str, Path] = {}
LABEL_TITLES: dict[str, str] = {}  # what each of those holds, with its unit
# JSON files of known `crystals`, which the polymorph search prefers to made-up ones.
GROUND_STATES: list[Path] = []
# Patterns that the readers take in when they are imported: words that make a table's column a
# temperature, and names of phases that may stand beside a formula.
TEMPERATURE_WORDS: list[str] = []
PHASE_LABELS: list[str] = []


def crystal_name(row: Mapping[str, Any] | None) -> str | None:
    """A name that says more of a row's crystal than its formula does, if its family has one."""
    return next(filter(None, (resolve_name(path)(row) for path in CRYSTAL_NAMES)), None)
