"""The melting study of Seko, Maekawa, Tsuda and Tanaka (2014)."""

from pathlib import Path

import thermaflow.extensions as extensions

DATA = Path(__file__).parents[2] / "data"
CRYSTALS = DATA / "melting_crystals.json"
DESCRIPTOR_TABLE = DATA / "melting_descriptors.csv"
PUBLISHED_TABLE = DATA / "seko2014_melting.csv"

extensions.CAUTIONS.append(f"{__name__}.caution:near_melting")
extensions.CAUTION_TOPICS["melting point"] = "near melting"
extensions.DEFAULT_FORMULA_SETS["elemental"] = 2
extensions.GROUND_STATES.append(CRYSTALS)
extensions.LABEL_TABLES["seko2014"] = PUBLISHED_TABLE
extensions.LABEL_TITLES["seko2014"] = "Melting temperature (K)"
extensions.PREDICTORS.append(f"{__name__}.features:PREDICTORS")
extensions.TEMPERATURE_WORDS.append("melt")
