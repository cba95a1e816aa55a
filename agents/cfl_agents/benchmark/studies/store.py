"""A study's episodes, in one SQLite file. A batch is one transaction, so it is stored whole or not at all.

Rows are filed under the identity of what played them and are never deleted. A changed policy starts a new
series, and changing it back finds the old one.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cfl_agents.benchmark.episodes import CURVE_COLUMNS, Curve, Episode
from cfl_envs.core.errors import InputError

FORMAT_VERSION = 1
STORE_NAME = "study.sqlite"

_CHUNK_ROWS = 5000
_SCHEMA = f"""
BEGIN;
CREATE TABLE plan (id INTEGER PRIMARY KEY, manifest TEXT NOT NULL);
CREATE TABLE series (
    id INTEGER PRIMARY KEY, agent TEXT, settings TEXT, policy TEXT, environment TEXT, versions TEXT,
    UNIQUE (agent, settings, policy, environment)
);
CREATE TABLE episodes (
    series INTEGER, seed INTEGER, episode_return REAL, success INTEGER, energy_j REAL, time_s REAL,
    loss REAL, accuracy REAL, steps INTEGER, decision_s REAL, curve BLOB,
    PRIMARY KEY (series, seed)
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_IN_SERIES = "FROM episodes WHERE series = ? AND seed >= ? AND seed < ?"


@contextmanager
def open_store(folder: Path, create: bool = False) -> Iterator["Store"]:
    path = folder / STORE_NAME
    if not create and not path.is_file():
        raise InputError(f"{folder}: no study here ({STORE_NAME} is missing)")
    try:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            if create and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                connection.executescript(_SCHEMA)
            require_format(connection.execute("PRAGMA user_version").fetchone()[0], path)
            yield Store(connection, path)
    except sqlite3.OperationalError as error:
        raise OSError(f"{path}: {error}; the episodes stored so far are kept") from error
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path}: damaged, or not a study ({error})") from error


def require_format(version: Any, path: Path) -> None:
    if version != FORMAT_VERSION:
        raise InputError(f"{path}: has format version {version}, and this release reads {FORMAT_VERSION}")


class Store:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._db = connection
        self._path = path

    def read_plan(self) -> dict[str, Any]:
        """The manifest of the study that was last run here."""
        row = self._db.execute("SELECT manifest FROM plan").fetchone()
        if row is None:
            raise InputError(f"{self._path}: the study was stopped before it began; run it again")
        manifest: dict[str, Any] = json.loads(row[0])
        return manifest

    def has_plan(self) -> bool:
        return self._db.execute("SELECT 1 FROM plan").fetchone() is not None

    def write_plan(self, manifest: dict[str, Any]) -> None:
        with self._db:
            self._db.execute("REPLACE INTO plan VALUES (1, ?)", (json.dumps(manifest),))

    def series(self, key: tuple[str, str, str, str], versions: dict[str, str]) -> tuple[int, dict[str, str]]:
        """The series of (agent, settings, policy, environment), and the library versions it began with.

        A new one is committed with the next write.
        """
        self._db.execute(
            "INSERT OR IGNORE INTO series VALUES (NULL, ?, ?, ?, ?, ?)", (*key, json.dumps(versions))
        )
        query = "SELECT id, versions FROM series WHERE (agent, settings, policy, environment) = (?, ?, ?, ?)"
        series, first_versions = self._db.execute(query, key).fetchone()
        return series, json.loads(first_versions)

    def add(self, series: int, episodes: Sequence[Episode], curves: Sequence[Curve | None]) -> None:
        rows = [
            (series, *episode, None if curve is None else np.array(curve, "<f8").tobytes())
            for episode, curve in zip(episodes, curves, strict=True)
        ]
        with self._db:
            self._db.executemany("REPLACE INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def missing(self, series: int, seeds: range, curves: bool) -> Sequence[int]:
        query = f"SELECT seed {_IN_SERIES}" + " AND curve IS NOT NULL" * curves + " ORDER BY seed"
        holes: list[int] = []
        unbroken_from = seeds.start
        for (seed,) in self._db.execute(query, (series, seeds.start, seeds.stop)):
            holes += range(unbroken_from, seed)
            unbroken_from = seed + 1
        tail = range(unbroken_from, seeds.stop)
        return [*holes, *tail] if holes else tail

    def count(self, series: int, seeds: range) -> int:
        query = f"SELECT count(*) {_IN_SERIES}"
        return int(self._db.execute(query, (series, seeds.start, seeds.stop)).fetchone()[0])

    def episodes(self, series: int, seeds: range) -> Iterator[pd.DataFrame]:
        for rows in self._chunks(", ".join(Episode._fields), series, seeds, _CHUNK_ROWS):
            yield pd.DataFrame(rows, columns=Episode._fields).astype(Episode.__annotations__)

    def curves(self, series: int, seeds: range) -> Iterator[pd.DataFrame]:
        for rows in self._chunks("seed, curve", series, seeds, _CHUNK_ROWS // 10):
            points = [np.frombuffer(blob or b"", "<f8").reshape(-1, len(CURVE_COLUMNS)) for _, blob in rows]
            frame = pd.DataFrame(np.concatenate(points), columns=CURVE_COLUMNS).astype({"step": int})
            frame.insert(0, "seed", np.repeat([seed for seed, _ in rows], list(map(len, points))))
            yield frame

    def _chunks(self, columns: str, series: int, seeds: range, size: int) -> Iterator[list[Any]]:
        """A query for each chunk, so that a slow reader never holds up a running study."""
        query, start = f"SELECT {columns} {_IN_SERIES} ORDER BY seed LIMIT ?", seeds.start
        while rows := self._db.execute(query, (series, start, seeds.stop, size)).fetchall():
            yield rows
            start = rows[-1][0] + 1
