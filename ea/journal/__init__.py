"""The SQLite record of a live or paper run. All the advisor's SQL is in this package."""

from ea.journal.database import JournalError
from ea.journal.reader import JournalReader, reading
from ea.journal.writer import Journal

__all__ = ["Journal", "JournalError", "JournalReader", "reading"]
