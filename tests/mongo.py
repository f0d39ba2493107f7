"""A real mongod on loopback, with a password."""

import shutil
import socket
import subprocess
import uuid

from helpers import write_yaml
from pymongo import MongoClient

PASSWORD = "correct-horse-battery"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.login = {"host": "127.0.0.1", "port": self.port, "username": "u", "password": PASSWORD}
        self.start()
        with MongoClient("127.0.0.1", self.port) as client:
            client.admin.command("createUser", "u", pwd=PASSWORD, roles=["root"])

    def start(self):
        program = shutil.which("mongod")
        assert program, "these tests need mongod on PATH"
        options = f"--port {self.port} --bind_ip 127.0.0.1 --auth --nounixsocket --quiet".split()
        self.process = subprocess.Popen(
            [program, "--dbpath", self.folder, "--wiredTigerCacheSizeGB", "1", *options],
            stdout=subprocess.DEVNULL,
        )
        with MongoClient("127.0.0.1", self.port, serverSelectionTimeoutMS=60_000) as client:
            client.admin.command("ping")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def client(self):
        return MongoClient(**self.login)

    def write_files(self, folder):
        """Write store.yaml, launchpad.yaml and worker.yaml for a new database."""
        name = f"d{uuid.uuid4().hex}"
        place = self.login | {"database": name, "auth_source": "admin"}
        store = {
            "docs_store": place | {"type": "MongoStore", "collection_name": "jobs"},
            "additional_stores": {
                "data": place | {"type": "GridFSStore", "collection_name": "blobs"}
            },
        }
        write_yaml(folder / "store.yaml", {"JOB_STORE": store})
        launchpad = self.login | {"name": name, "authsource": "admin"}
        launchpad["mongoclient_kwargs"] = {"serverSelectionTimeoutMS": 2000}
        write_yaml(folder / "launchpad.yaml", launchpad)
        worker = {"name": "w", "category": "", "query": "{}"}
        write_yaml(folder / "worker.yaml", worker | {"env": {"store": str(folder / "store.yaml")}})
        return name
