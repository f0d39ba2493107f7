"""The manual's examples, each page in an empty folder, and its links."""

import re
import shutil
from pathlib import Path

import pytest
from manual import BLOCK, run_page

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))


def label(page):
    return str(page.relative_to(ROOT).with_suffix("")).removeprefix("docs/")


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def links(page):
    """The file and the anchor of each relative link."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / file if file else page).resolve(), anchor) for file, anchor in found]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.docs
@pytest.mark.parametrize("page", [p for p in MANUAL if p.parent.name == "docs"], ids=label)
def test_examples_run(page, tmp_path, request):
    for folder in ("flows", "stores"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    text = page.read_text("utf-8")
    if page.stem == "cluster":
        server = request.getfixturevalue("mongod")
        name = server.write_files(tmp_path)
        uri = "mongodb://{username}:{password}@{host}:{port}".format(**server.login)
        text = text.replace("mongodb://localhost:27017", uri).replace(
            '["thermaflow"]', f'["{name}"]'
        )
    assert "```output\n```" not in run_page(text, tmp_path)


@pytest.mark.parametrize("page", [README, ROOT / "CHANGELOG.md", *MANUAL], ids=label)
def test_links_lead_somewhere(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_every_page_is_in_an_index_and_every_picture_is_shown():
    indexed = {
        file for page in (README, ROOT / "docs/validation/README.md") for file, _ in links(page)
    }
    assert [page for page in MANUAL if page.resolve() not in indexed] == []
    shown = {file for page in (README, *MANUAL) for file, _ in links(page)}
    assert [each for each in (ROOT / "docs/images").iterdir() if each.resolve() not in shown] == []
