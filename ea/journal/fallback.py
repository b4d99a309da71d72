"""A journal that goes on in memory while its file cannot be used, so that no exit waits for the disk."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from ea.journal.database import Database, JournalError, read_only_uri
from ea.journal.reader import JournalReader
from ea.journal.records import VERSION
from ea.journal.writer import Journal
from mt5bridge.atomic import write_file
from mt5bridge.errors import UserError

T = TypeVar("T")

# Of these tables only the newest rows are copied, and of `bars` none, so that the change takes no time.
_LONG = {"starts": 2000, "models": 2000, "decisions": 2000, "intents": 2000, "bars": 0}
_MOVE_IT = "the file is {}; move it away, and a new one takes over our open positions"


class FallbackJournal(Journal):
    """The advisor's journal. No state of its file makes a method fail: `file.trouble` tells of that."""

    def __init__(self, path: Path, durable: bool) -> None:
        self.file = FallbackDatabase(path, durable)
        JournalReader.__init__(self, path, self.file)

    def remember_halt(self, key: str, value: object, standing: bool) -> None:
        """Saves a halt's record. While it is `standing` a copy lies beside the journal, so that damage lifts none."""
        self.remember(key, value)
        with suppress(OSError, UserError):
            copy = self._copy_of(key)
            write_file(copy, json.dumps(value), durable=False) if standing else copy.unlink(missing_ok=True)

    def recall_halt(self, key: str, default: T) -> T:
        """Returns what `remember_halt` saved under the key."""
        with suppress(OSError, ValueError):
            self.remember(key, json.loads(self._copy_of(key).read_bytes()))
        return self.recall(key, default)

    def _copy_of(self, key: str) -> Path:
        return self.path.with_name(f"{self.path.stem}-{key.replace(' ', '-')}.json")

    def unsettled_symbols(self) -> set[str]:
        """Lists the symbols that have an open position or a request in doubt."""
        held = self.db.column("SELECT symbol FROM positions WHERE state = 'open'")
        return {*held, *(intent.symbol for intent in self.intents_in_doubt())}


class FallbackDatabase(Database):
    """Runs each statement on the file or, once that has failed, on a copy in memory, until `write_back` succeeds."""

    def __init__(self, path: Path, durable: bool) -> None:
        self.trouble: JournalError | None = None  # why it is in memory, if it is
        self._unsaved: list[Callable[[], object]] = []  # the statements of the transaction under way
        self._copied: dict[str, set[tuple]] = {}  # the file's rows, by table
        self._first_ids: dict[str, int] = {}  # by table, the first that was given out in memory
        self._whole = self._damaged = self._rejected = False
        try:
            super().__init__(path, durable, read_only=False)
        except (UserError, JournalError) as error:
            self._path, self._durable = path, durable
            self._fall_back(error.__context__ or error, _open_unwritable(path))

    def rows(self, query: str, *values: object) -> list[tuple]:
        return self._surely(partial(super().rows, query, *values))

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._surely(partial(super().run, statement, *values))

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self._surely(partial(self._run_many, statement, list(rows)))

    def insert(self, table: str, fields: Mapping[str, object]) -> int:
        id = super().insert(table, fields)
        if self.trouble:
            self._first_ids.setdefault(table, id)
        return id

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            self._db.rollback()
            self._unsaved.clear()
            raise

    def reject(self, error: Exception) -> None:
        """Gives up on a file whose contents make no sense, until it is moved away."""
        self.close()
        self._fall_back(JournalError(f"{error!r}: {_MOVE_IT.format(self._path)}"), None)
        self._rejected = True

    def check_file(self) -> None:
        """Takes the whole journal into memory if its file was deleted, which only some systems allow."""
        if not self.trouble and not os.path.exists(self._path):
            self._fall_back(JournalError(f"{self._path} was deleted, and is being written again"), self._db, {})

    def write_back(self) -> bool:
        """Saves what changed in memory and returns to the file. Raises `JournalError` while that cannot be done.

        Returns False if the file then differs from what was in memory, so that all that was read must be read again.
        """
        new = not os.path.exists(self._path)
        if self._rejected and not new:
            raise JournalError(self.trouble)
        try:
            file = Database(self._path, self._durable, read_only=False)
        except UserError as error:
            raise JournalError(error) from None
        if new:
            self._copied, self._whole, self._damaged, self._rejected = {}, True, False, False
        with closing(file):
            if self._damaged and file.column("PRAGMA quick_check(1)") != ["ok"]:
                raise JournalError(self.trouble)
            with file.transaction():
                file.run("INSERT OR REPLACE INTO state VALUES ('written back', 'true')")  # even if nothing changed
                same = self._whole and self._merge_into(file)
            self._db, file._db, self.trouble = file._db, self._db, None
        return same

    def _merge_into(self, file: Database) -> bool:
        """Writes the changed rows, but none that have ids if another advisor has given out the same ones."""
        clash = any(file.rows(f"SELECT 1 FROM {table} WHERE id >= ?", id) for table, id in self._first_ids.items())
        for table in _tables(self._db):
            if not (clash and table in self._first_ids):
                copied = self._copied.get(table, set())
                for row in self.rows(f"SELECT * FROM {table}"):
                    if row not in copied:
                        file.run(_insert(table, row), *row)
        return not clash

    def _run_many(self, statement: str, rows: list[Sequence[object]]) -> None:
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                self._db.executemany(statement, rows)
        except sqlite3.Error as error:
            raise JournalError(error) from error

    def _surely(self, step: Callable[[], T]) -> T:
        try:
            result = step()
        except JournalError as error:
            cause = error.__cause__ or error
            if self.trouble or _code(cause) in (sqlite3.SQLITE_CONSTRAINT_UNIQUE, sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY):
                raise
            self._fall_back(cause, self._db)
            for earlier in self._unsaved:
                earlier()
            result = step()
        if self._db.in_transaction:
            self._unsaved.append(step)
        else:
            self._unsaved.clear()
        return result

    def _fall_back(
        self, error: BaseException, file: sqlite3.Connection | None, limits: Mapping[str, int] = _LONG
    ) -> None:
        """Goes on in memory with what can be read of `file`, which is then closed so that it can be moved."""
        damaged = _code(error) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        self.trouble = JournalError(f"{error}: {_MOVE_IT.format(self._path)}" if damaged else str(error))
        self._db = Database(Path(":memory:"), durable=False, read_only=False)._db
        self._copied, self._first_ids, self._damaged = {}, {}, damaged
        tables = _tables(self._db)
        if file:
            with suppress(sqlite3.Error), closing(file):
                file.rollback()
                for table in tables:
                    with suppress(sqlite3.Error):
                        self._copy(file, table, limits.get(table))
        if "decisions" not in self._copied:  # their ids will be given out again, and must not seem to have an order
            self._db.execute("UPDATE intents SET decision = NULL WHERE kind = 'open'")
        self._whole = len(self._copied) == len(tables)

    def _copy(self, file: sqlite3.Connection, table: str, limit: int | None) -> None:
        newest = "" if limit is None else f"ORDER BY 1 DESC LIMIT {limit}"
        if rows := file.execute(f"SELECT * FROM {table} {newest}").fetchall():
            self._db.executemany(_insert(table, rows[0]), rows)
        self._copied[table] = set(rows)


def _open_unwritable(path: Path) -> sqlite3.Connection | None:
    """Opens a journal of this version for reading, even where SQLite cannot make its side files."""
    with suppress(OSError, sqlite3.Error):
        file = sqlite3.connect(read_only_uri(path), uri=True, timeout=1)
        with suppress(sqlite3.Error):
            if file.execute("PRAGMA user_version").fetchone() == (VERSION,):
                return file
        file.close()
    return None


def _code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0)


def _tables(db: sqlite3.Connection) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]


def _insert(table: str, row: tuple) -> str:
    return f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})"
