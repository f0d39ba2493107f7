"""Where the tables that ship with the package are."""

from pathlib import Path

DATA = Path(__file__).parents[1] / "data"

# Published values, under the names that a learning step's `labels` accepts.
LABEL_TABLES = {
    "seko2014": DATA / "seko2014_melting.csv",
    "tranas2022": DATA / "half_heusler" / "tranas2022_kappa_500K.csv",
}
HALF_HEUSLER_COMPUTED = DATA / "half_heusler" / "computed.csv"
MELTING_DESCRIPTORS = DATA / "melting_descriptors.csv"
MELTING_CRYSTALS = DATA / "melting_crystals.json"
