"""The files and folders that a calculator's arguments name. They count by their content."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from thermaflow.errors import InputError
from thermaflow.material import digest, file_digest

MAX_FILES = 10_000

# Words in an argument's name. In ASE, `directory` and `label` say where a calculator writes.
_WRITTEN = re.compile(
    r"(^|_)(directory|label|prefix|txt|command|trajectory|restart|"
    r"(work|working|scratch|tmp|temp|cache|log|out|output)(dir|folder|file|path)?)($|_)"
)
_READ = re.compile(r"model|weight|checkpoint|param|potential|pseudo|basis|species")
_A_PLACE = re.compile(r"dir|folder|path|file|data|root|source")


def with_full_paths(arguments: Any, folder: Path, scratch: Collection[str] = ()) -> Any:
    """Jobs run in other folders than the one for which the arguments were written."""

    def full(key: str, text: str) -> str:
        path = folder / os.path.expanduser(text)  # noqa: PTH111
        # In `device: cpu`, the word is no path, even beside a folder of that name.
        may_be_folder = os.sep in text or _READ.search(key) or _A_PLACE.search(key)
        if os.path.isfile(path) or (may_be_folder and text.strip("./") and os.path.isdir(path)):  # noqa: PTH112, PTH113
            # A link keeps its name, since it may be pointed at newer weights.
            return os.path.abspath(path) + os.sep * text.endswith(os.sep)  # noqa: PTH100
        return text

    return _over_texts(arguments, full, scratch)


def by_content(arguments: Any, scratch: Collection[str] = ()) -> Any:
    """The arguments, with a digest in place of each file and folder."""

    def content(key: str, text: str) -> str:
        if os.path.isfile(text) and (os.sep in text or Path(text).suffix):  # noqa: PTH113
            return file_digest(Path(text))
        if os.path.isdir(text) and Path(text).is_absolute():  # noqa: PTH112
            files = files_in(Path(text))
            return digest([(str(each.relative_to(text)), file_digest(each)) for each in files])
        # A line of input may name files, as LAMMPS's `pair_coeff * * /data/Cu.eam` does.
        return re.sub(r"(?<=[\s=])/[^\s,]+", lambda word: content(key, word[0]), text)

    return _over_texts(arguments, content, scratch)


def files_in(folder: Path) -> list[Path]:
    """All but hidden files, Python's caches and folders of results."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [each for each in folders if not _is_no_input(Path(parent, each))]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
        if len(files) > MAX_FILES:
            raise InputError(
                f"the calculator's folder {folder} has over {MAX_FILES} files, the limit. "
                "Give the model a folder of its own"
            )
    return sorted(filter(Path.is_file, files))


def _is_no_input(folder: Path) -> bool:
    return folder.name.startswith((".", "__pycache__")) or any(folder.glob("*.sqlite"))


def _over_texts(
    value: Any, change: Callable[[str, str], str], scratch: Collection[str], key: str = ""
) -> Any:
    if isinstance(value, Mapping):
        return {k: _over_texts(v, change, scratch, str(k)) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_over_texts(each, change, scratch, key) for each in value]
    if not isinstance(value, str | Path):
        return value
    words = key.lower()
    if key in scratch or (_WRITTEN.search(words) and not _READ.search(words)):
        return str(value)
    return change(words, str(value))
