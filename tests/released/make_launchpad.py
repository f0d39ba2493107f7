"""Write a launchpad and store as a crash leaves them. Run it with the release to be kept."""

import lzma
from pathlib import Path
from unittest.mock import patch

import mongomock_ng.gridfs
from bson import json_util
from fireworks import FWorker, LaunchPad
from fireworks.core.rocket_launcher import launch_rocket

import thermaflow

TEMPLATES = Path(__file__).parents[2] / "stores"
CAMPAIGN = {"name": "left", "materials": ["fcc:Al", "fcc:Cu"], "properties": "bulk_modulus"}

if __name__ == "__main__":
    client = mongomock_ng.MongoClient()
    mongomock_ng.gridfs.enable_gridfs_integration()
    for module in ["fireworks.core.launchpad", "maggma.stores.mongolike", "maggma.stores.gridfs"]:
        patch(f"{module}.MongoClient", lambda *_, **__: client).start()
    launchpad = LaunchPad.from_file(str(TEMPLATES / "launchpad.yaml"))
    thermaflow.submit(CAMPAIGN, launchpad, TEMPLATES / "store.yaml")
    worker = FWorker(env={"store": str(TEMPLATES / "store.yaml")})
    for name in ("Al relaxation", "Al bulk_modulus"):
        launch_rocket(launchpad, worker, launchpad.fireworks.find_one({"name": name})["fw_id"])
    launchpad.checkout_fw(worker, "launch")
    nameless = {"host": "worker", "ip": "127.0.0.1", "launch_dir": "launch", "fworker.env": "{}"}
    launchpad.launches.update_many({}, {"$set": nameless})
    left = {
        f"{database}/{name}": documents
        for database in client.list_database_names()
        for name in client[database].list_collection_names()
        if (documents := list(client[database][name].find()))
    }
    file = Path(__file__).with_name("launchpad1.json.xz")
    file.write_bytes(lzma.compress(json_util.dumps(left).encode()))
