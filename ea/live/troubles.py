"""Telling the user what is wrong, once, and waiting before trying again."""

import logging
import re
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass

from mt5bridge.errors import TerminalError, UserError

Clock = Callable[[], float]  # monotonic seconds, for time-outs and pacing; market time comes from the terminal

log = logging.getLogger("ea")
alerts = logging.getLogger("ea.alerts")  # what is logged here also goes to the alert URLs

PATIENCE = 3  # failures in a row before one is worth an alert


@dataclass
class _Trouble:
    text: str
    count: int = 0
    alerted: bool = False


class Troubles:
    """What is wrong now, at most one thing for each scope."""

    def __init__(self) -> None:
        self._current: dict[str, _Trouble] = {}

    def note(self, scope: str, text: str, patience: int = 1) -> bool:
        """Logs a new trouble, and alerts once it has been noted `patience` times. Returns whether it is new."""
        old = self._current.get(scope)
        new = old is None or re.sub(r"[\d.,]+", "", old.text) != re.sub(r"[\d.,]+", "", text)
        trouble = self._current[scope] = _Trouble(text, old.count + 1 if old else 1, bool(old and old.alerted))
        if trouble.count >= patience and (not trouble.alerted or (new and patience == 1)):
            trouble.alerted = True
            alerts.warning(text)
        elif new:
            log.warning(text)
        return new

    def failure(self, scope: str, error: Exception) -> None:
        prefix = f"{scope}: " if scope != "terminal" else ""
        if isinstance(error, sqlite3.Error):
            self.note(scope, f"{prefix}No entries: the journal is damaged or cannot be written ({error}).")
        elif isinstance(error, TerminalError | UserError):
            self.note(scope, f"{prefix}{error}", PATIENCE)
        elif self.note(scope, f"{prefix}A poll failed with {error!r}; polling goes on.", PATIENCE):
            log.debug("The failure in full:", exc_info=error)

    def clear(self, scope: str) -> None:
        trouble = self._current.pop(scope, None)
        if trouble and trouble.alerted:
            alerts.info("No longer so: %s", trouble.text)

    def lasting(self) -> list[str]:
        return [trouble.text for trouble in self._current.values() if trouble.alerted]


class Backoff:
    """Waits twice as long after each try. As a context, it counts a failure as a try and forgets them on success."""

    def __init__(self, clock: Clock, first: float = 0.5, most: float = 30.0) -> None:
        self._clock, self._first, self._most = clock, first, most
        self.reset()

    def reset(self) -> None:
        self.tries, self._next = 0, float("-inf")

    def due(self) -> bool:
        return self._clock() >= self._next

    def tried(self) -> None:
        self._next = self._clock() + min(self._most, self._first * 2 ** min(self.tries, 20))
        self.tries += 1

    def __enter__(self) -> None:
        pass

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self.tried()
        else:
            self.reset()
