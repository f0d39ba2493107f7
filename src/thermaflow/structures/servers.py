"""Candidate crystals from the Materials Project or an OPTIMADE server."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

from ase import Atoms

from thermaflow.errors import CalculationError, InputError
from thermaflow.material import PlainStructure, to_atoms
from thermaflow.physics.vacuum import is_bulk
from thermaflow.structures.inputs import as_material

MATERIALS_PROJECT = "https://api.materialsproject.org"
KEY_VARIABLE = "MP_API_KEY"
PAGE_SIZE = 100
MAX_ENTRIES = 10_000  # of one formula
MAX_PAGE_BYTES = 50_000_000
TIMEOUT = 30  # s
RETRIES = 4
BACKOFF = 0.5  # s; it doubles with each retry, unless the server sends Retry-After
LONGEST_WAIT = 30  # s; a server that asks for more is left until the next run

Counts = Mapping[str, int]  # the reduced composition


class ServerError(CalculationError):
    """It says nothing about the material, so the next run asks again."""

    def __init__(self, reason: str, http_status: int | None = None) -> None:
        super().__init__(reason, {"transient": True})
        self.http_status = http_status


def check_address(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError(f"{url!r} is not an address that starts with https://")
    if parts.username or parts.query:
        raise InputError(
            f"the address of {parts.hostname} is stored with the results, "
            "so it must hold no password or query"
        )


def from_materials_project(url: str, counts: Counts) -> dict[str, PlainStructure]:
    """By material id. The key comes from the environment, so that no job or record holds it."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not key:
        raise ServerError(f"the Materials Project needs an API key; set {KEY_VARIABLE}")

    def entries() -> Iterator[tuple[str, Any]]:
        query = {"formula": _formula(counts), "_fields": "material_id,structure"}
        query["id_format"] = "legacy"  # mp-149, which is otherwise spelled mp-aaaaaaft
        address, seen = f"{url.rstrip('/')}/materials/summary/", 0
        while True:
            paging = {"_sort_fields": "material_id", "_limit": PAGE_SIZE, "_skip": seen}
            page, _ = _get(address, query | paging, {"X-API-KEY": key})
            yield from ((each["material_id"], each.get("structure")) for each in page["data"])
            seen += len(page["data"])
            if not page["data"] or seen >= page["meta"]["total_doc"]:
                return

    return _usable(url, entries(), lambda structure: structure)


def from_optimade(url: str, counts: Counts) -> dict[str, PlainStructure]:
    """By the server's id. `url` is its base, with or without the /v1."""
    base = url.rstrip("/").removesuffix("/structures")
    base += "" if base.rpartition("/")[2].startswith("v1") else "/v1"

    def entries() -> Iterator[tuple[str, Any]]:
        address = f"{base}/structures"
        query = {
            "filter": f'chemical_formula_reduced="{_formula(counts)}"',
            "response_fields": "lattice_vectors,cartesian_site_positions,species,"
            "species_at_sites,dimension_types,structure_features",
        }
        try:
            page, address = _get(address, query | {"page_limit": PAGE_SIZE}, {})
        except ServerError as error:
            if error.http_status != 403:  # the standard's answer to a page that is too large
                raise
            page, address = _get(address, query, {})
        hosts = {urlsplit(each).netloc.lower(): urlsplit(each).scheme for each in (base, address)}
        visited = {address}
        while True:
            yield from ((each["id"], each["attributes"]) for each in page["data"])
            link = (page.get("links") or {}).get("next")
            link = link.get("href") if isinstance(link, dict) else link
            if not link or not page["data"]:
                return
            following = urlsplit(urljoin(address, link))
            if following.netloc.lower() not in hosts:
                raise ServerError(f"{url} puts its next page on another host, {following.netloc}")
            # Servers behind a proxy often give the wrong scheme, so keep the one that worked.
            link = following._replace(scheme=hosts[following.netloc.lower()]).geturl()
            if link in visited:
                raise ServerError(f"{url} gives the same page again as its next one")
            visited.add(link)
            page, address = _get(link, {}, {})

    return _usable(url, entries(), _optimade_atoms)


def _optimade_atoms(entry: Mapping[str, Any]) -> Atoms:
    if entry.get("structure_features"):  # disorder, assemblies, implicit or attached atoms
        raise InputError("it is not an ordered crystal")
    symbols = {}
    for species in entry["species"]:
        [symbols[species["name"]]] = species["chemical_symbols"]
    return Atoms(
        [symbols[name] for name in entry["species_at_sites"]],
        positions=entry["cartesian_site_positions"],
        cell=entry["lattice_vectors"],
        pbc=entry.get("dimension_types") or True,
    )


def _usable(
    url: str, entries: Iterator[tuple[str, Any]], convert: Callable[[Any], Any]
) -> dict[str, PlainStructure]:
    """Databases also hold molecules, slabs, disordered crystals and entries with no positions."""
    found = {}
    try:
        for count, (name, entry) in enumerate(entries):
            if count == MAX_ENTRIES:
                raise ServerError(
                    f"{url} has over {MAX_ENTRIES} entries of this formula, the limit"
                )
            with suppress(ValueError, KeyError, TypeError):
                if isinstance(given := convert(entry), Atoms | Mapping):
                    structure = as_material(given, "candidate").found
                    if is_bulk(to_atoms(structure)):
                        found[str(name)] = structure
    except (KeyError, TypeError, AttributeError) as error:
        raise ServerError(f"{url} does not answer as its API documents ({error!r})") from None
    return found


def _formula(counts: Counts) -> str:
    return "".join(f"{symbol}{n if n > 1 else ''}" for symbol, n in sorted(counts.items()))


def _get(url: str, query: Mapping[str, Any], headers: Mapping[str, str]) -> tuple[Any, str]:
    """The JSON, and the address that it came from after any redirect."""
    import requests
    from urllib3.exceptions import HTTPError
    from urllib3.util import Retry

    host = urlsplit(url).netloc

    class ShortRetry(Retry):
        def get_retry_after(self, response: Any) -> float | None:
            if (wait := super().get_retry_after(response)) and wait > LONGEST_WAIT:
                asked = response.headers["Retry-After"][:40]
                raise ServerError(f"{host} is busy (Retry-After: {asked}); run again later")
            return wait

    busy = (429, 500, 502, 503, 504)
    retry = ShortRetry(
        RETRIES, backoff_factor=BACKOFF, status_forcelist=busy, raise_on_status=False
    )
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        try:
            # A redirect would carry the API key wherever it points.
            response = session.get(
                url,
                params=query,
                headers=headers,
                timeout=TIMEOUT,
                stream=True,
                allow_redirects=not headers,
            )
            body = response.raw.read(MAX_PAGE_BYTES, decode_content=True)
        except (requests.RequestException, HTTPError) as error:
            raise ServerError(f"{host} could not be reached ({type(error).__name__})") from None
    try:
        content = json.loads(body)
    except ValueError:
        content = None
    if response.status_code != 200:
        detail = _error_detail(content) or response.reason
        for secret in headers.values():
            detail = detail.replace(secret, "***")
        raise ServerError(
            f"{host} answered {response.status_code}: {detail[:200]}", response.status_code
        )
    if content is None:
        raise ServerError(f"{host} did not answer with JSON of under {MAX_PAGE_BYTES // 10**6} MB")
    return content, response.url


def _error_detail(content: Any) -> str:
    if isinstance(content, dict) and content.get("errors"):
        content = content["errors"][0]
    known = isinstance(content, dict) and (content.get("detail") or content.get("message"))
    return str(known or "")
