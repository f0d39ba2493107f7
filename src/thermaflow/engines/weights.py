"""Where each potential's weights are, and how they are checked before use."""

import base64
import hashlib
import io
import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar
from zipfile import BadZipFile

import numpy as np
from ase.data import chemical_symbols

from thermaflow.errors import InputError, SetupError
from thermaflow.material import file_digest

EMBEDDED = "thermaflow-1"
NEQUIX = "nequix-oam-1-pft"
SHIPPED = Path(__file__).parents[1] / "data" / "potential"
_SEVENN_MODELS = {
    "7net-l3i5": "SevenNet_l3i5/checkpoint_l3i5.pth",
    "7net-0": "SevenNet_0__11Jul2024/checkpoint_sevennet_0.pth",
}
# H to Bi and Ac to Pu, as in the Materials Project, on which every named model rests.
_ELEMENTS = frozenset(chemical_symbols[1:84] + chemical_symbols[89:95])
_CONVERSION = 2  # raise it whenever `sevenn_models.network_arrays` changes


class Weights:
    """A model's weights. Each kind knows how to find them."""

    model: str  # what `weights_of` takes
    functional: str | None = "PBE"  # of the data that it was trained on
    elements: frozenset[str] | None = _ELEMENTS  # None if only the loaded model knows
    packages: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        """The file's SHA-256."""
        raise NotImplementedError

    def imitates(self, asked: str | None) -> str | None:
        """The functional of its results. The named teacher and its student default to PBEsol."""
        if asked not in (None, "PBE", "PBEsol"):
            raise InputError(f"functional = {asked!r}: it must be 'PBE' or 'PBEsol'")
        return asked or ("PBEsol" if self.model in (EMBEDDED, NEQUIX) else self.functional)

    def require(self) -> None:
        """Raise SetupError, saying what to do, unless the right file is at hand."""

    def arrays(self) -> dict[str, np.ndarray] | None:
        """What the compiled network runs on, or None if the kernels do not cover the model."""
        raise NotImplementedError

    def for_workers(self) -> dict[str, str] | None:
        """What a worker with no network needs to be sent, as a blob."""
        return None

    def receive(self, read_blob: Callable[[str], Any]) -> None:
        """Take what `for_workers` gave from the store, where its key is the digest."""


@dataclass(frozen=True)
class Shipped(Weights):
    """A file of the package, whose digest stands in the model card."""

    model: str

    @property
    def path(self) -> Path:
        return SHIPPED / f"{self.model}.npz"

    @property
    def digest(self) -> str:
        return model_card()["files"][self.path.name]

    def require(self) -> None:
        remedy = "It is part of thermaflow: install that again, with pip's --force-reinstall"
        _verify(self.path, self.digest, remedy)

    def arrays(self) -> dict[str, np.ndarray]:
        self.require()
        with np.load(self.path) as file:
            return dict(file)


@dataclass(frozen=True)
class Nequix(Weights):
    """Koker et al.'s file: from THERMAFLOW_MODELS, the user's cache, a store, or one download."""

    model = NEQUIX
    NAME: ClassVar[str] = f"{NEQUIX}.nqx"
    URL: ClassVar[str] = (
        "https://github.com/atomicarchitects/nequix/raw/"
        f"9c852a9c4cce69ae5e75bc5a2cf670be21ff8c28/models/{NAME}"
    )
    SHA256: ClassVar[str] = "4ce693d68886512aab50c84ea2400efd68163e11155f7c7babe98e695177e809"
    _received: ClassVar[dict[str, bytes]] = {}

    @property
    def digest(self) -> str:
        return self.SHA256

    def require(self) -> None:
        if self.digest not in self._received:
            self._path()

    def arrays(self) -> dict[str, np.ndarray]:
        from thermaflow.potentials.nequix import nequix_arrays

        return nequix_arrays(self._content())

    def for_workers(self) -> dict[str, str]:
        return {"file": base64.b64encode(self._content()).decode()}

    def receive(self, read_blob: Callable[[str], Any]) -> None:
        if self.digest not in self._received and (blob := read_blob(self.digest)):
            content = base64.b64decode(blob["file"])
            if hashlib.sha256(content).hexdigest() != self.digest:
                raise SetupError(f"the store's copy of {self.NAME} is damaged. Submit again")
            self._received[self.digest] = content

    def _content(self) -> bytes:
        return self._received.get(self.digest) or self._path().read_bytes()

    def _path(self) -> Path:
        remedy = (
            f"Get it from {self.URL} and put it in a folder that THERMAFLOW_MODELS names, "
            f"or in {user_cache()}"
        )
        folders = [Path(each).expanduser() for each in [os.getenv("THERMAFLOW_MODELS")] if each]
        paths = [folder / self.NAME for folder in (*folders, user_cache())]
        path = next((each for each in paths if each.exists()), None)
        if path is None:
            import pooch

            try:
                downloader = pooch.HTTPDownloader(timeout=20)
                pooch.retrieve(
                    self.URL, self.digest, self.NAME, user_cache(), downloader=downloader
                )
            except (OSError, ValueError) as error:
                cause = "gave another file" if type(error) is ValueError else "failed"
                raise SetupError(
                    f"{self.NAME} is not in {' or '.join(str(each.parent) for each in paths)}, "
                    f"and its download {cause} ({type(error).__name__}). {remedy}"
                ) from None
        _verify(path or paths[-1], self.digest, remedy)
        return path or paths[-1]


@dataclass(frozen=True)
class Checkpoint(Weights):
    """A model of the sevenn package by its name, or a user's own by its path."""

    model: str

    packages = ("sevenn", "torch")

    @property
    def functional(self) -> str | None:  # type: ignore[override]
        return "PBE" if self.model in _SEVENN_MODELS else None

    @property
    def elements(self) -> frozenset[str] | None:  # type: ignore[override]
        return _ELEMENTS if self.model in _SEVENN_MODELS else None

    @property
    def digest(self) -> str:
        return file_digest(self.path)

    @property
    def path(self) -> Path:
        if self.model in _SEVENN_MODELS:
            return self._sevenn() / "pretrained_potentials" / _SEVENN_MODELS[self.model]
        if not Path(self.model).is_file():
            raise InputError(
                f"the model {self.model!r} is neither a SevenNet checkpoint file nor one of "
                + ", ".join([EMBEDDED, *_SEVENN_MODELS])
            )
        return Path(self.model)

    def require(self) -> None:
        if not self._converted().exists():
            self.arrays()

    def sevenn_model(self) -> Any:
        self._sevenn()
        from thermaflow.potentials.sevenn_network import read_model

        return read_model(self.path)

    def arrays(self) -> dict[str, np.ndarray] | None:
        """Converted once and kept, so that a worker starts without importing torch."""
        kept = self._converted()
        with suppress(OSError, ValueError, EOFError, BadZipFile):
            return dict(np.load(io.BytesIO(kept.read_bytes())))
        model = self.sevenn_model()
        from thermaflow.potentials.sevenn_models import is_convertible, network_arrays

        if not is_convertible(model):
            return None
        arrays = network_arrays(model)
        with suppress(OSError):  # then each process converts for itself
            kept.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=kept.parent) as folder:
                np.savez(Path(folder) / kept.name, allow_pickle=False, **arrays)
                (Path(folder) / kept.name).replace(kept)
        return arrays

    def _converted(self) -> Path:
        return user_cache() / f"sevennet-{_CONVERSION}-{self.digest}.npz"

    def _sevenn(self) -> Path:
        package = _find_sevenn()
        if package is None:
            raise SetupError(
                f"the model {self.model} needs the sevenn package. "
                'In a clone, run: pip install ".[sevenn]"'
            )
        return package


CORRECTION = Shipped("pbesol")


def weights_of(model: str) -> Weights:
    """From a model's name, or the path of a SevenNet checkpoint."""
    if model == EMBEDDED:
        return Shipped(EMBEDDED)
    return Nequix() if model == NEQUIX else Checkpoint(model)


def send_weights(weights: Weights, put_blob: Callable[[str, Any], None]) -> dict[str, str]:
    """Check the weights and store what workers need. Gives the argument of `receive_weights`."""
    weights.require()
    if blob := weights.for_workers():
        put_blob(weights.digest, blob)
    return {"model": weights.model, "weights": weights.digest, "correction": CORRECTION.digest}


def receive_weights(sent: dict[str, str], read_blob: Callable[[str], Any]) -> None:
    """Raise InputError unless this worker has the very weights that a campaign was sent with."""
    weights = weights_of(sent["model"])
    if (weights.digest, CORRECTION.digest) != (sent["weights"], sent["correction"]):
        raise SetupError(
            f"its weights for {weights.model} are not those that the campaign was submitted with. "
            "Give it the same release of thermaflow and the same checkpoint, or submit again"
        )
    weights.receive(read_blob)
    weights.require()
    CORRECTION.require()


@cache
def model_card() -> dict[str, Any]:
    """How the shipped files were made and how they scored. scripts/potential writes it."""
    return json.loads((SHIPPED / "card.json").read_text("utf-8"))


@cache
def _find_sevenn() -> Path | None:
    package = find_spec("sevenn")
    return Path(package.origin).parent if package and package.origin else None


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "thermaflow"


def _verify(path: Path, digest: str, remedy: str) -> None:
    if not path.is_file():
        raise SetupError(f"the weights file {path} is missing. {remedy}")
    if file_digest(path) != digest:
        raise SetupError(
            f"the weights file {path} is truncated or altered: its SHA-256 should be {digest}. "
            + remedy
        )
