"""The journal: a SQLite file for one account, mode and magic number. schema.sql describes its tables."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt5bridge.errors import UserError
from mt5bridge.records import Deal, Position

if TYPE_CHECKING:
    from mt5bridge.bars import Bars

VERSION = 1
IN_DOUBT = "state IN ('sending', 'accepted', 'unknown')"


class Journal:
    def __init__(self, path: Path, durable: bool = True, read_only: bool = False) -> None:
        """Only a journal that is thrown away, as the demo's is, need not be `durable`."""
        self.path, self._durable = path, durable
        try:
            if not read_only:
                path.parent.mkdir(parents=True, exist_ok=True)
            self.db = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from None
        try:
            self.db.row_factory = sqlite3.Row
            self._prepare(read_only)
        except UserError:
            self.db.close()
            raise
        except sqlite3.Error as error:
            self.db.close()
            # Another program has the file for now, or another advisor is just creating the tables.
            if not read_only and error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_ERROR):
                raise
            raise self._unusable(error) from None

    def _prepare(self, read_only: bool) -> None:
        version = self.value("PRAGMA user_version")
        if version > VERSION:
            raise UserError(f"{self.path} was written by a later release (version {version}). Upgrade to open it.")
        if read_only:
            self.db.execute("PRAGMA query_only = ON")
            return
        self.db.execute("PRAGMA journal_mode = WAL")
        self.db.execute(f"PRAGMA synchronous = {'NORMAL' if self._durable else 'OFF'}")
        if version == 0:
            schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
            self.db.executescript(f"BEGIN IMMEDIATE;\n{schema}\nPRAGMA user_version = {VERSION}; COMMIT;")

    def _unusable(self, error: Exception) -> UserError:
        return UserError(
            f"The journal {self.path} cannot be used ({error}), so no trade is made. Check that its folder can be "
            "written. If the file is damaged, move it away: a new one adopts our open positions from the broker."
        )

    def close(self) -> None:
        self.db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def rows(self, query: str, *values: Any) -> list[sqlite3.Row]:
        return self.db.execute(query, values).fetchall()

    def row(self, query: str, *values: Any) -> sqlite3.Row | None:
        return next(iter(self.rows(query, *values)), None)

    def value(self, query: str, *values: Any) -> Any:
        row = self.row(query, *values)
        return row[0] if row else None

    def add(self, table: str, **fields: Any) -> int:
        query = f"INSERT INTO {table} ({', '.join(fields)}) VALUES ({', '.join('?' * len(fields))})"
        return self.db.execute(query, tuple(fields.values())).lastrowid or 0

    def update(self, table: str, id: int, **fields: Any) -> None:
        changes = ", ".join(f"{name} = ?" for name in fields)
        self.db.execute(f"UPDATE {table} SET {changes} WHERE id = ?", (*fields.values(), id))

    def recall(self, key: str, default: Any = None) -> Any:
        text = self.value("SELECT value FROM state WHERE key = ?", key)
        return default if text is None else json.loads(text)

    def remember(self, key: str, value: Any) -> None:
        self.db.execute("INSERT OR REPLACE INTO state VALUES (?, ?)", (key, json.dumps(value)))

    def add_intent(self, **fields: Any) -> int:
        """Returns once the row, and all before it, would survive a power cut. Other writes survive only a crash."""
        if not self._durable:
            return self.add("intents", **fields)
        self.db.execute("PRAGMA synchronous = FULL")
        try:
            return self.add("intents", **fields)
        finally:
            self.db.execute("PRAGMA synchronous = NORMAL")

    def add_deal(self, deal: Deal) -> bool:
        """Whether it is new."""
        return self.db.execute(f"INSERT OR IGNORE INTO deals VALUES ({', '.join('?' * len(deal))})", deal).rowcount > 0

    def deals_of(self, position: int) -> list[Deal]:
        return [Deal(*row) for row in self.rows("SELECT * FROM deals WHERE position = ? ORDER BY ticket", position)]

    def want_closed(self, position: Position, why: str) -> None:
        query = (
            "INSERT INTO positions (id, symbol, closing) VALUES (?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET closing = excluded.closing WHERE closing = ''"
        )
        self.db.execute(query, (position.id, position.symbol, why))

    def newest_bar(self, symbol: str, period: int) -> int | None:
        return self.value("SELECT max(time) FROM bars WHERE symbol = ? AND period = ?", symbol, period)

    def add_bars(self, symbol: str, bars: "Bars") -> None:
        columns = bars.time, bars.open, bars.high, bars.low, bars.close, bars.volume, bars.spread
        rows = ((symbol, bars.period, *row) for row in zip(*(column.tolist() for column in columns), strict=True))
        with self.transaction():
            self.db.executemany("INSERT OR IGNORE INTO bars VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
