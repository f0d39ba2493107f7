"""Make the pictures in docs/images: `make_pictures.py [RUN_FOLDER]`.

It runs the campaign below, in about three core-minutes, or resumes it in the given folder. It needs
playwright, and chromium on PATH.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import thermaflow

IMAGES = Path(__file__).parents[1] / "docs" / "images"
CAMPAIGN = {
    "name": "semiconductors",
    "materials": [
        "diamond:Si",
        "rocksalt:MgO",
        "rocksalt:PbTe",
        "rocksalt:NaCl",
        "fluorite:CaF2",
        "zincblende:GaAs",
        "wurtzite:GaN",
        "half-heusler:ZrNiSn",
    ],
    "properties": [
        "bulk_modulus",
        "cohesive_energy",
        "elasticity",
        "phonons",
        "thermal_expansion",
        "conductivity",
    ],
}
SHOWN = "GaN"


def shrink(path: Path, width: int) -> None:
    picture = Image.open(path).convert("RGB")
    picture.thumbnail((width, 10 * width), Image.Resampling.LANCZOS)
    picture.quantize(128, dither=Image.Dither.NONE).save(path, optimize=True)


def main(scratch: Path, folder: Path) -> None:
    rows = thermaflow.run(CAMPAIGN, folder).rows
    ids = {row["name"]: row["material_id"] for row in rows}
    address = thermaflow.write_report(folder, scratch / "report.html").as_uri()
    IMAGES.mkdir(exist_ok=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, place, height in (
            ("overview", "", 1250),
            ("material", f"material={ids[SHOWN]}", 1620),
        ):
            page = browser.new_page(viewport={"width": 1000, "height": height})
            page.goto(f"{address}#{place}")
            page.wait_for_selector("body[aria-busy=false]")
            page.screenshot(path=IMAGES / f"{name}.png")
            shrink(IMAGES / f"{name}.png", 1000)
    thermaflow.export_results(folder, ids[SHOWN], scratch / "paper")
    shutil.copy(scratch / "paper" / f"{SHOWN}_dispersion.png", IMAGES / "dispersion.png")
    shrink(IMAGES / "dispersion.png", 500)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), Path(sys.argv[1] if sys.argv[1:] else f"{temporary}/run"))
