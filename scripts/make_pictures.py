"""Run the tutorial, and renew its output and docs/images: `make_pictures.py [FOLDER]`.

It takes about three core-minutes, or resumes in the given folder. It needs playwright, and chromium
on PATH.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import thermaflow

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from manual import run_page  # noqa: E402

TUTORIAL, IMAGES = ROOT / "docs" / "tutorial.md", ROOT / "docs" / "images"
SHOWN = "GaN"
README_FIGURES = ("kappa", "cumulative_kappa", "dispersion")


def save(picture: Image.Image, name: str, width: int) -> None:
    picture = picture.convert("RGB")
    picture.thumbnail((width, 10 * width), Image.Resampling.LANCZOS)
    picture.quantize(128, dither=Image.Dither.NONE).save(IMAGES / f"{name}.png", optimize=True)


def side_by_side(pictures: list[Image.Image], gap: int = 120) -> Image.Image:
    width = sum(each.width + gap for each in pictures) - gap
    row, left = Image.new("RGB", (width, max(each.height for each in pictures)), "white"), 0
    for each in pictures:
        row.paste(each, (left, 0))
        left += each.width + gap
    return row


def photograph_report(run: Path) -> None:
    [row] = thermaflow.results(run, {"name": SHOWN})
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, place, last in (
            ("overview", "", "table:visible"),
            ("material", f"material={row['material_id']}", "figure:has-text('Cumulative cond')"),
        ):
            page = browser.new_page(viewport={"width": 1000, "height": 3000})
            page.goto(f"{(run / 'report.html').as_uri()}#{place}")
            page.wait_for_selector("body[aria-busy=false]")
            box = page.locator(last).first.bounding_box()
            clip = {"x": 0, "y": 0, "width": 1000, "height": box["y"] + box["height"] + 12}
            page.screenshot(path=run / f"{name}.png", clip=clip)
            save(Image.open(run / f"{name}.png"), name, 1000)


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    shutil.rmtree(folder / "paper", ignore_errors=True)
    TUTORIAL.write_text(run_page(TUTORIAL.read_text("utf-8"), folder), "utf-8")
    photograph_report(folder / "six")
    figures = {n: Image.open(folder / "paper" / f"{SHOWN}_{n}.png") for n in README_FIGURES}
    save(figures["dispersion"], "dispersion", 500)
    save(side_by_side(list(figures.values())), "results", 1500)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary).resolve())
