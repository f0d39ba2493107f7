"""Write the sample store of the current format, with EMT. Run it once for each new format."""

import json
import lzma
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import thermaflow
from thermaflow.documents import SCHEMA_VERSION

CAMPAIGN = {
    "materials": [f"fcc:{metal}" for metal in ("Al", "Cu", "Ni", "Pd", "Pt", "Ag", "Au")]
    + ["diamond:Cu"],
    "engine": "emt",
    "properties": ["bulk_modulus", "cohesive_energy", "elasticity", "conductivity"],
    "settings": {"conductivity": {"only": ["Al"], "mesh": 9, "sampling": {"supercell": 32}}},
    "learning": [{"target": "bulk_modulus", "predictors": ["cohesive_energy"], "model": "ols"}],
}

if __name__ == "__main__":
    stem = Path(__file__).with_name(f"format{SCHEMA_VERSION}")
    with tempfile.TemporaryDirectory() as folder:
        thermaflow.run(CAMPAIGN, folder)
        seen = {"rows": thermaflow.results(folder), "learning": thermaflow.learning_results(folder)}
        with closing(sqlite3.connect(Path(folder) / "store.sqlite")) as database:
            stem.with_suffix(".sqlite.xz").write_bytes(lzma.compress(database.serialize()))
    stem.with_suffix(".json.xz").write_bytes(lzma.compress(json.dumps(seen).encode()))
