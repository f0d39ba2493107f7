"""The manual's examples. Each page's blocks run in order in an empty folder.

`sh` and `python` blocks are run. A block whose first line is `# NAME.ext` is saved as that file.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import BIN

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w./-]+\.\w+)\n")
PROGRAMS = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}


@pytest.mark.docs
@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, request):
    for folder in ("flows", "stores"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    text = page.read_text()
    if page.stem == "cluster":
        server = request.getfixturevalue("mongod")
        name = server.write_files(tmp_path)
        uri = "mongodb://{username}:{password}@{host}:{port}".format(**server.login)
        text = text.replace("mongodb://localhost:27017", uri).replace(
            '["thermaflow"]', f'["{name}"]'
        )
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    for language, code in BLOCK.findall(text):
        if named := FILE_NAME.match(code):
            (tmp_path / named[1]).write_text(code[named.end() :])
        elif language in PROGRAMS:
            command = [*PROGRAMS[language], code]
            done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
