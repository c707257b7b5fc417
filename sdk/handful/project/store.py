"""The images' features, by content. The rows that the model reads stay on the disk."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from handful.features.rows import FEATURE_TYPE, EmbedderRecord, FeatureRow, HeldRow, row_digest
from handful.features.value import Features
from handful.images import decoder
from handful.project import thumbnails
from handful.project.database import Database

FEATURES_FILE = "features.sqlite"
VECTOR_TYPE = np.dtype("<f2")
# Apart, so that opening a project reads the small vectors without passing over the large rows.
SCHEMA = (
    (
        """CREATE TABLE vectors (
            id INTEGER PRIMARY KEY, embedder TEXT NOT NULL, digest BLOB NOT NULL, row_digest BLOB NOT NULL,
            vector BLOB NOT NULL, UNIQUE (digest, embedder)
        )""",
        "CREATE TABLE rows (id INTEGER PRIMARY KEY, row BLOB NOT NULL)",
    ),
    (thumbnails.TABLE,),
)
IF_DAMAGED = "delete it, and the images are embedded again. It holds no labels."


class FeatureStore(dict[bytes | None, "DatabaseRow"]):
    """The rows by the digest of their image's file. It only grows, through `add` and `catch_up`, in any thread."""

    def __init__(self, folder: Path, record: EmbedderRecord) -> None:
        self.database = Database(folder / FEATURES_FILE, SCHEMA, if_damaged=IF_DAMAGED)
        self.record = record
        self._embedder = f"{record.name} {decoder.VERSION}"
        self._last = 0

    def catch_up(self) -> None:
        with self.database.lock:
            query = "SELECT id, digest, row_digest, vector FROM vectors WHERE id > ? AND +embedder = ? ORDER BY id"
            for number, digest, *parts in self.database.run(query, self._last, self._embedder):
                self[digest], self._last = DatabaseRow(self, number, *parts), number

    def add(self, rows: Mapping[bytes, np.ndarray]) -> None:
        held = [HeldRow(values.astype(FEATURE_TYPE), self.record) for values in rows.values()]
        vectors = Features(self.record, [""] * len(held), held).vectors.astype(VECTOR_TYPE)
        with self.database.transaction():
            for digest, row, vector in zip(rows, held, vectors, strict=True):
                values = self._embedder, digest, row.digest(), vector.tobytes()
                self.database.run("INSERT OR IGNORE INTO vectors VALUES (NULL, ?, ?, ?, ?)", *values)
                self.database.run("INSERT INTO rows SELECT last_insert_rowid(), ? WHERE changes()", row.values().data)
        self.catch_up()


class DatabaseRow(FeatureRow):
    __slots__ = ("_digest", "_number", "_store", "vector")

    def __init__(self, store: FeatureStore, number: int, digest: bytes, vector: bytes) -> None:
        self._store, self._number, self._digest, self.vector = store, number, digest, vector

    @property
    def embedder(self) -> EmbedderRecord:
        return self._store.record

    def values(self) -> np.ndarray:
        database = self._store.database
        ((data,),) = database.run("SELECT ifnull((SELECT row FROM rows WHERE id = ?), x'')", self._number)
        if row_digest(np.frombuffer(data, np.uint8)) != self._digest:
            raise database.damaged("a row does not match its checksum")
        return np.frombuffer(data, FEATURE_TYPE)

    def digest(self) -> bytes:
        return self._digest


def vectors_of(rows: Sequence[DatabaseRow], columns: slice | None = None) -> np.ndarray:
    """float32 [rows, d], for one or more rows."""
    part = slice(columns.start * VECTOR_TYPE.itemsize, columns.stop * VECTOR_TYPE.itemsize) if columns else slice(None)
    joined = b"".join([row.vector[part] for row in rows])
    return np.frombuffer(joined, VECTOR_TYPE).reshape(len(rows), -1).astype(np.float32)
