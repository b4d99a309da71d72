"""The SQLite record of a live or paper run."""
