import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from ase.build import bulk
from jobflow import JobStore, run_locally
from maggma.stores import MemoryStore
from pymatgen.io.ase import AseAtomsAdaptor

import thermaflow
from thermaflow.engines.registry import as_engine
from thermaflow.errors import InputError
from thermaflow.physics.symmetry import find_symmetry, standard_primitive
from thermaflow.storage.results import ResultStore
from thermaflow.structures import library, servers
from thermaflow.structures.screening import screen
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.graph import build_flow

KEY = "a-key-for-the-mock"
COPPER = {kind: bulk("Cu", kind, a=a) for kind, a in (("sc", 2.4), ("bcc", 2.9), ("fcc", 3.9))}


class Database(BaseHTTPRequestHandler):
    """Both APIs, two entries a page, with the lowest polymorph on the last page."""

    def do_GET(self):
        self.server.requests.append(self.path)
        address = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(address.query).items()}
        if self.server.troubles:
            self.answer(*self.server.troubles.pop(0))
        elif address.path == "/v1/structures":
            self.answer(200, self.optimade(query))
        elif self.headers["X-API-KEY"] != KEY:
            self.answer(401, {"message": "Invalid authentication credentials"})
        else:
            data = [
                {"material_id": name, "structure": AseAtomsAdaptor.get_structure(atoms).as_dict()}
                for name, atoms in COPPER.items()
                if query["formula"] == "Cu" and query["id_format"] == "legacy"
            ]
            page = data[int(query["_skip"]) :][:2]
            self.answer(200, {"data": page, "meta": {"total_doc": len(data)}})

    def optimade(self, query):
        def entry(name, atoms, **changes):
            attributes = {
                "lattice_vectors": atoms.cell.tolist(),
                "cartesian_site_positions": atoms.positions.tolist(),
                "species": [{"name": "Cu1", "chemical_symbols": ["Cu"], "concentration": [1]}],
                "species_at_sites": ["Cu1"],
                "dimension_types": [1, 1, 1],
                "structure_features": [],
            }
            return {"id": name, "type": "structures", "attributes": attributes | changes}

        data = [
            entry("disordered", COPPER["fcc"], structure_features=["disorder"]),
            entry("no cell", COPPER["fcc"], lattice_vectors=None),
            entry("sheet", COPPER["sc"], lattice_vectors=[[2.4, 0, 0], [0, 2.4, 0], [0, 0, 20]]),
            *(entry(*each) for each in COPPER.items()),
        ]
        data *= query["filter"] == 'chemical_formula_reduced="Cu"'
        start = int(query.get("page_offset", 0))
        link = f"{self.server.url}/v1/structures?filter={query['filter']}&page_offset={start + 2}"
        link = None if start + 2 >= len(data) else {"href": link} if start else link
        meta = {"more_data_available": bool(link)}
        return {"data": data[start : start + 2], "links": {"next": link}, "meta": meta}

    def answer(self, status, content, headers=()):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv(servers.KEY_VARIABLE, KEY)
    monkeypatch.setattr(servers, "BACKOFF", 0)
    started = []

    def start(*troubles):
        server = HTTPServer(("127.0.0.1", 0), Database)
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.troubles = [], list(troubles)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        started.append(server)
        return server

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


@pytest.fixture
def compute(tmp_path):
    store = ResultStore.of(JobStore(MemoryStore()))

    def run(materials, search=None, engine="emt"):
        content = {"materials": materials, "engine": engine, "properties": ["cohesive_energy"]}
        campaign = Campaign.from_dict(content | {"structure_search": search}, tmp_path)
        flow = build_flow(campaign, store)
        run.planned = json.dumps([job.as_dict() for job in flow.jobs], default=str)
        if flow.jobs:
            run_locally(flow, store=store.job_store, log=False, raise_immediately=True)
        return store.rows(campaign.material_ids)

    return run


def test_the_lowest_polymorph_of_a_folder_is_chosen_once(tmp_path, compute):
    (tmp_path / "cells").mkdir()
    for name, atoms in COPPER.items():
        atoms.write(tmp_path / "cells" / f"{name}.cif")
    copper, nickel = compute(["Cu", "Ni"], {"folder": "cells"})
    assert (copper["polymorph"], copper["polymorph_candidates"]) == ("fcc", 3)
    assert copper["cohesive_energy"] == pytest.approx(3.51, abs=0.02)
    assert (nickel["status"], nickel["cohesive_energy"]) == ("failed", None)
    assert nickel["reason"].startswith("polymorph: screening: no candidate structure")
    assert compute(["Cu", "Ni"], {"folder": "cells"}) == [copper, nickel]
    assert compute.planned == "[]"


@pytest.mark.parametrize("source", ["materials_project", "optimade"])
def test_a_server_is_read_to_its_last_page_through_a_busy_spell(serve, compute, source):
    server = serve((429, {}, [("Retry-After", "0")]), (503, b"busy"))
    copper, nickel = compute(["Cu", "Ni"], {source: server.url})
    assert (copper["polymorph"], copper["polymorph_candidates"]) == ("fcc", 3)
    assert "no ordered crystal of this composition" in nickel["reason"]
    assert KEY not in compute.planned + json.dumps(copper)


def test_a_dry_run_plans_to_ask_a_server_again_but_deletes_nothing(serve, tmp_path):
    search = {"optimade": serve((400, b"no")).url}
    campaign = {"materials": ["Cu"], "engine": "emt", "properties": "relaxation"}
    campaign["structure_search"] = search
    store = thermaflow.run(campaign, tmp_path, workers=1).store
    before = list(store.find("records"))
    steps = [each["step"] for each in thermaflow.dry_run(campaign, tmp_path)["steps"]]
    assert "screening" in steps
    assert list(store.find("records")) == before


def test_a_refused_key_is_reported_and_not_remembered(serve, compute, monkeypatch):
    search = {"materials_project": serve().url}
    monkeypatch.setenv(servers.KEY_VARIABLE, "wrong")
    assert "answered 401: Invalid authentication" in compute(["Cu"], search)[0]["reason"]
    monkeypatch.setenv(servers.KEY_VARIABLE, KEY)
    assert compute(["Cu"], search)[0]["status"] == "ok"
    monkeypatch.delenv(servers.KEY_VARIABLE)
    with pytest.raises(InputError, match="MP_API_KEY"):
        compute(["Cu"], search)


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ((400, {"errors": [{"status": "400", "detail": "bad filter"}]}), "400: bad filter"),
        ((429, {}, [("Retry-After", "7200")]), "busy .Retry-After: 7200.; run again later"),
        ((200, b"<html>"), "did not answer with JSON"),
        ((200, {"results": []}), "does not answer as its API documents"),
    ],
)
def test_a_bad_answer_is_named(serve, trouble, message):
    with pytest.raises(servers.ServerError, match=message):
        servers.from_optimade(serve(trouble).url, {"Cu": 1})


def test_neither_a_redirect_nor_a_link_leads_to_another_server(serve):
    other = serve()
    with pytest.raises(servers.ServerError, match="answered 302"):
        servers.from_materials_project(serve((302, {}, [("Location", other.url)])).url, {"Cu": 1})
    page = {"data": [{"id": "x", "attributes": {}}], "links": {"next": other.url}}
    with pytest.raises(servers.ServerError, match="another host"):
        servers.from_optimade(serve((200, page)).url, {"Cu": 1})
    assert not other.requests


def test_optimade_pages_follow_a_redirect_and_each_is_retried(serve):
    server = serve()
    moved = f"{server.url}/v1/structures?filter=chemical_formula_reduced=%22Cu%22"
    old = serve((301, {}, [("Location", moved)]))
    assert sorted(servers.from_optimade(old.url, {"Cu": 1})) == sorted(COPPER)
    assert "page_limit=100" in old.requests[0]
    # The link holds quotes, which are escaped before it is sent.
    link = {"next": moved.replace("%22", '"')}
    server.troubles += [(200, {"data": [{"id": "x", "attributes": {}}], "links": link}), (429, {})]
    assert len(servers.from_optimade(server.url, {"Cu": 1})) == 3


def test_a_server_with_small_pages_is_read_whole_up_to_the_limit(serve, monkeypatch):
    def pages(*offsets):
        data = [{"id": "x", "attributes": {}}] * 20
        return [(200, {"data": data, "links": {"next": f"?page={n}"}}) for n in offsets]

    too_large = (403, {"errors": [{"detail": "page_limit is at most 20"}]})
    server = serve(too_large, *pages(*range(55)), (200, {"data": []}))
    assert servers.from_optimade(server.url, {"Cu": 1}) == {}
    assert len(server.requests) == 57
    assert "page_limit" not in server.requests[1]
    with pytest.raises(servers.ServerError, match="same page again"):
        servers.from_optimade(serve(*pages(1, 1)).url, {"Cu": 1})
    monkeypatch.setattr(servers, "MAX_ENTRIES", 30)
    with pytest.raises(servers.ServerError, match="over 30 entries"):
        servers.from_optimade(serve(*pages(1, 2)).url, {"Cu": 1})


def test_prototypes_find_rock_salt_without_having_seen_the_compound():
    candidates = library.decorated({"Mg": 1, "O": 1}, held_out=True)
    assert not any("Mg→Mg, O→O" in name for name in candidates)
    finalists, _ = screen(dict(list(candidates.items())[:12]), as_engine("sevennet").evaluate, 0.01)
    assert find_symmetry(standard_primitive(finalists[0].atoms, 0.05)).symbol == "Fm-3m"


def test_a_known_crystal_may_be_far_denser_than_its_rivals():
    open_cells = {f"open {a}": bulk("Cu", "diamond", a=a) for a in (9.0, 9.5)}
    candidates = {"fcc": bulk("Cu"), **open_cells}
    finalists, _ = screen(candidates, as_engine("emt").evaluate, 0.01, known=candidates)
    assert finalists[0].name == "fcc"
    assert screen(candidates, as_engine("emt").evaluate, 0.01)[1]["fcc"] is None


@pytest.mark.parametrize("formula", ["NaCl3", "MgCl"])
def test_compounds_that_do_not_exist_are_not_guessed(compute, formula):
    """One of MgCl's prototypes collapses into a false minimum, 12 eV per atom deep."""
    [row] = compute([formula], engine="sevennet")
    assert "no credible structure" in row["reason"]


def test_a_formula_with_no_credible_structure_is_reported(compute):
    salt, unbound, unknown = compute(["ClNa", "NaCl5", "Na7Cl11"], engine="sevennet")
    assert (salt["name"], salt["space_group"]) == ("ClNa", "Fm-3m")
    assert "no credible structure" in unbound["reason"]
    assert "no prototype has this stoichiometry" in unknown["reason"]
    assert unbound["volume_per_atom"] is unknown["volume_per_atom"] is None
