"""Runs a page of the manual, for its test and for scripts/make_pictures.py.

`sh` and `python` blocks are run in order. A block whose first line is `# NAME.ext` is saved as that
file. An `output` block holds what the block before it prints.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w./-]+\.\w+)\n")
PROGRAMS = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}


def run_page(text, folder):
    """The page, with its `output` blocks as they are now."""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = ""

    def run_block(block):
        nonlocal printed
        language, code = block.groups()
        if language == "output":
            lines = "".join(f"{line.rstrip()}\n" for line in printed.strip("\n").splitlines())
            return f"```output\n{lines}```"
        if named := FILE_NAME.match(code):
            (folder / named[1]).write_text(code[named.end() :], "utf-8")
        elif language in PROGRAMS:
            command = [*PROGRAMS[language], code]
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"
            printed = done.stdout.replace(f"{folder.resolve()}{os.sep}", "")
        return block[0]

    return BLOCK.sub(run_block, text)
