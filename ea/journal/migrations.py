"""Creates a journal's tables, and brings those of an earlier version up to date."""

import json
import re
import sqlite3
from pathlib import Path

from ea.journal import encoding
from ea.journal.records import VERSION

# The two tables that differ, as queries that give version 1's rows in today's columns.
_FROM_VERSION_1 = {
    "starts": "SELECT id, symbol, time, settings, properties, v1_account(account) AS account, NULL AS strategy, "
    "1 AS version",
    "decisions": "SELECT id, symbol, time, model, inputs, p_up, signal, v1_path(path) AS tree_path, seen, bid, ask, "
    "balance, equity, NULL AS gain, NULL AS cost, NULL AS raw_p_up, state, v1_code(reason, signal) AS reason, "
    "v1_values(reason, signal) AS reason_values, v1_checks(checks) AS checks",
}


def version_of(db: sqlite3.Connection) -> int:
    """Returns the file's version, which is 0 while it has no tables."""
    return db.execute("PRAGMA user_version").fetchone()[0]


def upgrade(db: sqlite3.Connection) -> None:
    """Makes the file the current version in one transaction, so that an interruption leaves it as it was."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        # Read under the lock, because an advisor on another symbol may just have done the same.
        changed = _converters(db)
        for table in changed:
            db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
        schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
        for statement in re.sub(r"--.*", "", schema).split(";"):
            db.execute(statement)
        for table, query in changed.items():
            db.execute(f"INSERT INTO {table} {query} FROM old_{table}")
            db.execute(f"DROP TABLE old_{table}")
        db.execute(f"PRAGMA user_version = {VERSION}")


def read_as_current(db: sqlite3.Connection) -> None:
    """Shows an older file to this connection as the current version, row by row as it is read. Nothing is written."""
    for table, query in _converters(db).items():
        db.execute(f"CREATE TEMP VIEW {table} AS {query} FROM main.{table}")


def _converters(db: sqlite3.Connection) -> dict[str, str]:
    """Returns the query for each table that is out of date, and gives the connection the functions that they call."""
    if version_of(db) != 1:
        return {}
    from ea.journal import version1  # only an old file is worth compiling its patterns for

    def code(sentence: str, side: int) -> str | None:
        return version1.reason_of(sentence, side).code if sentence else None

    def values(sentence: str, side: int) -> str | None:
        return encoding.dump_values(version1.reason_of(sentence, side)) if sentence else None

    db.create_function("v1_code", 2, code)
    db.create_function("v1_values", 2, values)
    db.create_function("v1_checks", 1, lambda text: json.dumps(version1.checks_of(text)))
    db.create_function("v1_path", 1, lambda sentence: encoding.dump_path(version1.path_of(sentence or "")))
    db.create_function("v1_account", 1, lambda text: json.dumps(version1.account_of(text)))
    return _FROM_VERSION_1
