"""A maggma store in one crash-safe SQLite file."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
import pydash
from maggma.core import Sort, Store
from maggma.stores import MemoryStore
from mongomock_ng.filtering import filter_applies, resolve_sort_key
from monty.json import jsanitize

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
IN_MEMORY = ":memory:"
_PAGE = 500  # rows per read: no lock is held while the caller works through them


class Database:
    """One connection, shared by the collections of a file so that they commit together."""

    def __init__(self, path: str, read_only: bool) -> None:
        if not read_only:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        self.connection = sqlite3.connect(
            path, timeout=120, isolation_level=None, check_same_thread=False
        )
        # Not WAL: it needs shared memory, which the network file systems of clusters lack.
        self.connection.execute("PRAGMA journal_mode = PERSIST")
        self.connection.execute("PRAGMA journal_size_limit = 1000000")
        # Not mode=ro, which could not roll back what a killed writer left half done.
        self.connection.execute(f"PRAGMA query_only = {read_only}")
        self.read_only, self.deferring, self.is_closed = read_only, False, False

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All or nothing. While `deferring`, the change waits for the next `commit`."""
        if not self.connection.in_transaction:
            self.connection.execute("BEGIN IMMEDIATE")
        self.connection.execute("SAVEPOINT change")
        try:
            yield self.connection
        except BaseException:
            if self.connection.in_transaction:  # a full disk has rolled it back already
                self.connection.execute("ROLLBACK TO change")
            raise
        finally:
            if self.connection.in_transaction:
                self.connection.execute("RELEASE change")
            if not self.deferring:
                self.commit()

    def define(self, statement: str) -> None:
        """Create a table or index if it is missing, unless this is a reader."""
        if not self.read_only:
            with self.writing() if self.deferring else nullcontext():
                self.connection.execute(statement)

    def has_table(self, name: str) -> bool:
        listed = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?"
        return not self.read_only or bool(self.connection.execute(listed, [name]).fetchall())

    def commit(self) -> None:
        self.connection.commit()

    def close(self) -> None:
        if not self.is_closed:
            self.commit()
            self.connection.close()
        self.is_closed = True


class SQLiteStore(Store):
    """JSON documents, found through indexes where it can and by MongoDB's rules in any case.

    path: of the database file.
    collection_name: the table in it.
    read_only: refuse every write.
    """

    def __init__(
        self, path: str, collection_name: str = "jobs", read_only: bool = False, **kwargs: Any
    ) -> None:
        if not _NAME.fullmatch(collection_name):
            raise ValueError(f"{collection_name!r} is not a valid collection name")
        self.path = path if path == IN_MEMORY else str(Path(path).expanduser().resolve())
        self.read_only = read_only
        self.collection_name = collection_name
        self.kwargs = kwargs
        self._database: Database | None = None
        self._parent: SQLiteStore | None = None
        self._indexed: set[str] = set()
        super().__init__(**kwargs)

    @property
    def name(self) -> str:
        return f"sqlite://{self.path}/{self.collection_name}"

    @property
    def database(self) -> Database:
        if self._database is None or self._database.is_closed:
            # Siblings open again together, since a second connection would wait for the first.
            self._attach(
                self._parent.database
                if self._parent is not None
                else Database(self.path, self.read_only)
            )
        assert self._database is not None
        return self._database

    @property
    def _collection(self) -> sqlite3.Connection:
        return self.database.connection

    def connect(self, force_reset: bool = False) -> None:
        if force_reset:
            self.close()
        self.ensure_index(self.key)

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def sibling(self, collection_name: str) -> "SQLiteStore":
        """Another collection in the same file, on the same connection."""
        store = SQLiteStore(self.path, collection_name, self.read_only)
        store._parent = self
        store._attach(self.database)
        return store

    def ensure_index(self, key: str, unique: bool = False) -> bool:
        """Index a top-level field. `update` is what keeps keys unique."""
        if not _NAME.fullmatch(key):
            return False
        if key not in self._indexed:
            self.database.define(
                f'CREATE INDEX IF NOT EXISTS "{self.collection_name}:{key}" '
                f'ON "{self.collection_name}" ({_index_expression(key)})'
            )
            self._indexed.add(key)
        return True

    def count(self, criteria: dict | None = None) -> int:
        return sum(1 for _ in self._matches(criteria or {}))

    def query(
        self,
        criteria: dict | None = None,
        properties: dict | list | None = None,
        sort: dict[str, Sort | int] | None = None,
        skip: int = 0,
        limit: int = 0,
    ) -> Iterator[dict]:
        documents: Any = (document for _, document in self._matches(criteria or {}))
        for field, order in reversed((sort or {}).items()):
            documents = sorted(
                documents,
                key=lambda document: resolve_sort_key(field, document),
                reverse=Sort(order) is Sort.Descending,
            )
        for document in islice(documents, skip, skip + limit if limit else None):
            yield _projected(document, properties)

    groupby = MemoryStore.groupby

    def update(self, docs: list[dict] | dict, key: list | str | None = None) -> None:
        fields = key if isinstance(key, list) else [key or self.key]
        self.ensure_index(fields[0])
        with self.database.writing() as connection:
            for document in docs if isinstance(docs, list) else [docs]:
                text = orjson.dumps(
                    document,
                    default=_plain,
                    option=orjson.OPT_SERIALIZE_NUMPY
                    | orjson.OPT_NON_STR_KEYS
                    | orjson.OPT_PASSTHROUGH_DATACLASS,
                ).decode()
                row_id = self._row_id({field: document[field] for field in fields})
                connection.execute(
                    f'REPLACE INTO "{self.collection_name}" VALUES (?, ?)', (row_id, text)
                )

    def remove_docs(self, criteria: dict) -> None:
        with self.database.writing() as connection:
            found = [(row_id,) for row_id, _ in self._matches(criteria)]
            connection.executemany(f'DELETE FROM "{self.collection_name}" WHERE id = ?', found)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SQLiteStore) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def _attach(self, database: Database) -> None:
        self._database = database
        database.define(
            f'CREATE TABLE IF NOT EXISTS "{self.collection_name}" '
            f"(id INTEGER PRIMARY KEY, doc TEXT)"
        )

    def _row_id(self, key: dict) -> int | None:
        """Most writes are of a new key or a plain one, for which no document need be read."""
        field, value = next(iter(key.items()))
        if field in self._indexed and isinstance(value, str):
            query = (
                f'SELECT min(id) FROM "{self.collection_name}" WHERE {_index_expression(field)} = ?'
            )
            [row_id] = self._collection.execute(query, [value]).fetchone()
            if row_id is None or len(key) == 1:
                return row_id
        return next(self._matches(key), (None,))[0]

    def _matches(self, criteria: dict) -> Iterator[tuple[int, dict]]:
        if not self.database.has_table(self.collection_name):
            return
        table = f'"{self.collection_name}"'
        condition, values, rest = self._narrowing(criteria)
        found = self._collection.execute(f"SELECT id FROM {table} {condition}", values)
        row_ids = sorted(row_id for (row_id,) in found)
        # Blobs are large, so they are read one at a time.
        page = 1 if self.key == "blob_uuid" else _PAGE
        for start in range(0, len(row_ids), page):
            rows = self._collection.execute(
                f"SELECT id, doc FROM {table} WHERE id IN (SELECT value FROM json_each(?))",
                (str(row_ids[start : start + page]),),
            ).fetchall()
            for row_id, text in rows:
                document = orjson.loads(text)
                holds_list = any(isinstance(document.get(f), list) for f in criteria.keys() - rest)
                if filter_applies(criteria if holds_list else rest, document):
                    yield row_id, document

    def _narrowing(self, criteria: dict) -> tuple[str, list[str], dict]:
        """SQL for one indexed equality or `$in` on text, and the criteria that it leaves open."""
        for field, wanted in criteria.items():
            is_in = isinstance(wanted, dict) and list(wanted) == ["$in"]
            choices = wanted["$in"] if is_in else [wanted]
            is_text = isinstance(choices, list) and all(isinstance(c, str) for c in choices)
            if field in self._indexed and is_text:
                condition = (
                    f"WHERE {_index_expression(field)} IN "
                    "(SELECT value FROM json_each(?) UNION ALL SELECT x'00')"
                )
                rest = {other: value for other, value in criteria.items() if other != field}
                return condition, [orjson.dumps(choices).decode()], rest
        return "", [], criteria


def _plain(value: Any) -> Any:
    # jsanitize leaves a float's subclass as it is, and atomate2's documents hold some.
    return float(value) if isinstance(value, float) else jsanitize(value, strict=True)


def _index_expression(field: str) -> str:
    # A list matches by any of its items, so lists share one marker and are checked one by one.
    path = f"doc, '$.{field}'"
    cases = f"WHEN 'array' THEN x'00' WHEN 'text' THEN json_extract({path})"
    return f"CASE json_type({path}) {cases} END"


def _projected(document: dict, properties: dict | list | None) -> dict:
    if not properties:
        return document
    chosen = properties if isinstance(properties, dict) else dict.fromkeys(properties, 1)
    if not any(chosen.values()):
        return pydash.omit(document, *chosen)
    kept = [field for field in chosen if chosen[field]]
    if any("." in field for field in kept):
        return pydash.pick(document, *kept)
    return {field: document[field] for field in kept if field in document}
