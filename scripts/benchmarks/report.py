"""Build and open a report on many materials: `report.py STORE [COUNT]`.

The store's conductivities are copied, each with its numbers scaled by a random factor so that no
copy compresses into another. It needs playwright, and chromium on PATH.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import thermaflow


def scaled(value, factor, digits):
    if isinstance(value, dict):
        return {name: scaled(each, factor, digits) for name, each in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], float):
        numbers = np.array(value) * factor
        unit = 10 ** (digits - 1 - np.floor(np.log10(np.abs(numbers).clip(1e-15))))
        return (np.round(numbers * unit) / unit).tolist()
    if isinstance(value, list):
        return [scaled(each, factor, digits) for each in value]
    return value * factor if isinstance(value, float) else value


def fill(source, folder, count):
    old, new = thermaflow.open_store(source), thermaflow.open_store(folder)
    rows = [row for row in thermaflow.results(old) if row.get("kappa")][:200]
    curves = [old.get_blob(row["properties"]["conductivity"]["key"]) for row in rows]
    with new.deferred():
        for n, factor in enumerate(np.random.default_rng(0).uniform(0.5, 2, count).tolist()):
            row = rows[n % len(rows)]
            key = f"{np.random.default_rng(n).bytes(16).hex()}"
            copy = scaled(row, factor, 15) | {"temperatures": row["temperatures"]}
            copy["properties"]["conductivity"]["key"] = key
            new.put("materials", copy | {"name": f"{n}-{row['name']}", "material_id": key})
            new.put_blob(key, scaled(curves[n % len(rows)], factor, 5))


def measure(folder):
    command = [Path(sys.executable).with_name("thermaflow"), "report", folder]
    subprocess.run(command, check=True, capture_output=True)
    used, page = resource.getrusage(resource.RUSAGE_CHILDREN), Path(folder) / "report.html"
    print(
        f"Built in {used.ru_utime + used.ru_stime:.1f} s of CPU; {page.stat().st_size / 1e6:.1f} MB"
    )
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_selector("body[aria-busy=false]")
        print(f"Opened, with its map drawn, in {time.perf_counter() - started:.1f} s on the clock")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        fill(sys.argv[1], scratch, int(sys.argv[2]) if sys.argv[2:] else 5000)
        measure(scratch)
