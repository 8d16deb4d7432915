"""Finished pairs, kept in an SQLite file so that a run can be resumed. docs/formats.md specifies it.

SQLite makes each tile one transaction, which a kill or a full disk cannot tear, and its lock admits one run.
"""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from shapemetrics.core.spec import describe
from shapemetrics.engine.execution import Execution
from shapemetrics.engine.problem import Problem
from shapemetrics.engine.reuse import metric_difference
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.notes import Note
from shapemetrics.support.types import Array

FORMAT_VERSION = 1
FILE_NAME = "checkpoint.sqlite"

_APPLICATION_ID = int.from_bytes(b"shpm", "big")
_PAIR = np.dtype([("row", "<u4"), ("column", "<u4"), ("value", "<f8")])
_SCHEMA = f"""
    BEGIN;
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE runs (part TEXT PRIMARY KEY, header TEXT NOT NULL);
    CREATE TABLE tiles (part TEXT NOT NULL, pairs BLOB NOT NULL, checksum TEXT NOT NULL, notes TEXT NOT NULL);
    COMMIT;
"""


class Checkpoint:
    """One run's use of a checkpoint file: `resume` once the data's hashes are known, `add` each tile, `close`."""

    def __init__(self, problem: Problem, execution: Execution) -> None:
        assert execution.checkpoint is not None
        path = Path(execution.checkpoint).expanduser()
        self._path = path / FILE_NAME if path.is_dir() else path
        self._part, self._start = execution.part, time.monotonic() + execution.checkpoint_after
        self._outputs = problem.outputs
        self._header: dict[str, Any] = {
            "metric": describe(problem.metric),
            "kind": problem.kind,
            "precision": execution.precision,
            "rows": [item.label for item in problem.rows],
            "columns": problem.columns and [item.label for item in problem.columns],
        }
        self._waiting: list[tuple[Array, Array, Array, Sequence[Note]]] = []
        self._database: sqlite3.Connection | None = None
        self._stored: dict[str, Any] | None = None
        # The stored place of each of this run's rows and columns.
        self._places = [np.arange(count) for count in problem.shape]

    def __enter__(self) -> "Checkpoint":
        # What can be refused without reading the data is refused now.
        try:
            if self._path.exists():
                self._open()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._database is not None:
            self._database.close()

    def resume(self, hashes: Sequence[str]) -> Iterator[tuple[Array, Array, Array, list[Note]]]:
        """The rows, columns, values and notes of each stored tile, once the data prove unchanged."""
        self._header["hashes"] = list(hashes)
        if self._stored is None or self._database is None:
            return
        self._check_data(self._stored)
        rows, columns = map(np.argsort, self._places)
        with self._explained():
            stored = self._database.execute("SELECT pairs, checksum, notes FROM tiles WHERE part = ?", [self._part])
            for data, checksum, notes in stored:
                # A damaged tile is computed again.
                if isinstance(data, bytes) and xxhash.xxh3_64_hexdigest(data) == checksum:
                    pairs = np.frombuffer(data, _PAIR).reshape(-1, self._outputs)
                    found = [(message, label) for message, label in json.loads(notes)]
                    yield rows[pairs["row"][:, 0]], columns[pairs["column"][:, 0]], pairs["value"], found

    def add(self, rows: Array, columns: Array, values: Array, notes: Sequence[Note]) -> None:
        self._waiting.append((rows, columns, values, notes))
        if self._database is None and time.monotonic() < self._start:
            return
        database = self._database or self._open()
        with self._explained(), database:
            if self._stored is None:
                database.execute("INSERT INTO runs VALUES (?, ?)", [self._part, json.dumps(self._header)])
            database.executemany("INSERT INTO tiles VALUES (?, ?, ?, ?)", [self._record(*t) for t in self._waiting])
        self._stored = self._stored or self._header
        self._waiting.clear()

    def _record(self, rows: Array, columns: Array, values: Array, notes: Sequence[Note]) -> tuple[Any, ...]:
        pairs = np.empty((len(values), self._outputs), _PAIR)
        pairs["row"], pairs["column"] = self._places[0][rows, None], self._places[1][columns, None]
        pairs["value"] = values.reshape(pairs.shape)
        data = pairs[~np.isnan(pairs["value"][:, 0])].tobytes()
        return self._part, data, xxhash.xxh3_64_hexdigest(data), json.dumps(notes)

    def _open(self) -> sqlite3.Connection:
        with self._explained():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            database = self._database = sqlite3.connect(self._path, timeout=0.5)
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            owner, version, changes = (
                database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "schema_version")
            )
            if changes and owner != _APPLICATION_ID:
                raise sqlite3.DatabaseError("it is another program's database")
            if version > FORMAT_VERSION:
                raise InputError(
                    f"The checkpoint {str(self._path)!r} has format version {version}, but this version of "
                    f"shapemetrics reads up to {FORMAT_VERSION}. Upgrade shapemetrics."
                )
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            if not changes:
                database.executescript(_SCHEMA)
            for (header,) in database.execute("SELECT header FROM runs WHERE part = ?", [self._part]).fetchall():
                self._stored = json.loads(header)
                self._check_run(self._stored)
        return database

    def _check_run(self, stored: Any) -> None:
        ours = self._header
        if difference := metric_difference(stored["metric"], ours["metric"]):
            self._refuse(difference)
        for name in ("kind", "precision"):
            if stored[name] != ours[name]:
                self._refuse(f"its {name} is {stored[name]!r}, not {ours[name]!r}")
        for side in ("rows", "columns"):
            before, now = set(stored[side] or ()), set(ours[side] or ())
            if before != now:
                changes = (("it lacks", now - before), ("it also has", before - now))
                found = " and ".join(f"{verb} {listing(sorted(labels))}" for verb, labels in changes if labels)
                self._refuse(f"among its {side} {found} (to grow a finished result, use reuse)")
        for axis, side in enumerate(("rows", "columns" if ours["columns"] else "rows")):
            index = {label: place for place, label in enumerate(stored[side])}
            self._places[axis] = np.array([index[label] for label in ours[side]])
        if "hashes" in ours:
            self._check_data(stored)

    def _check_data(self, stored: Any) -> None:
        before, now = (
            dict(zip([(s, label) for s in ("rows", "columns") for label in h[s] or ()], h["hashes"], strict=True))
            for h in (stored, self._header)
        )
        if changed := [key[1] for key in now if now[key] != before[key]]:
            drawn = f", or {self._part} was drawn otherwise (check folds, groups and random_state)" * bool(self._part)
            self._refuse(f"the data of {listing(changed)} have changed{drawn}")

    def _refuse(self, difference: str) -> None:
        raise InputError(
            f"The checkpoint {str(self._path)!r} is of another run: {difference}. "
            "Repeat that run as it was, or delete the checkpoint, or name another."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        name = repr(str(self._path))
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise InputError(
                    f"Another run is using the checkpoint {name}. Wait for it, or name another."
                ) from error
            raise InputError(
                f"Cannot write the checkpoint {name}: {error}. What it holds is safe: make room or mend its "
                "permissions, and run again to resume."
            ) from error
        except (sqlite3.DatabaseError, json.JSONDecodeError, KeyError) as error:
            raise InputError(
                f"{name} is not a checkpoint, or is damaged ({error}). Name another, or delete it to start afresh."
            ) from error
