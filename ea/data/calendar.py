"""The news calendar: its events, and where they come from."""

import urllib.error
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from ea.data.calendar_file import Event, parse_events
from ea.settings import Settings
from ea.settings.limits import is_url
from mt5bridge.errors import UserError
from mt5bridge.timeframes import DAY, HOUR

MAX_BYTES = 50_000_000
_TIMEOUT = 20  # seconds
_SUNDAY_OPENING = 21 * HOUR  # in UTC, at the earliest


@dataclass(frozen=True)
class Calendar:
    """Events in order of time. With none, it blocks nothing."""

    events: tuple[Event, ...] = ()
    undated: int = 0  # rows that were left out

    @property
    def since(self) -> int:
        """When the day of its first event begins, in UTC."""
        return self.events[0].begins // DAY * DAY

    @property
    def until(self) -> int:
        """When it runs out, in UTC: at the end of its last event's day, or of the weekend that follows."""
        day = self.events[-1].begins // DAY
        to_sunday = 6 - (day + 3) % 7
        return (day + to_sunday) * DAY + _SUNDAY_OPENING if to_sunday in (1, 2) else (day + 1) * DAY


def load_calendar(settings: Settings) -> Calendar:
    """Reads `news.calendar`. No message holds any part of a URL, which may have a key in it."""
    source = settings.news.source
    try:
        content = _download(source) if is_url(source) else _read(Path(source))
        if len(content) > MAX_BYTES:
            raise UserError(f"it is over {MAX_BYTES:,} bytes, too large for a calendar.")
        events, undated = parse_events(content, settings.news.zone, settings.data.day_first)
    except UserError as error:
        raise UserError(f"news.calendar{'' if is_url(source) else f' ({source})'}: {error}") from None
    return Calendar(tuple(sorted(set(events))), undated)


def _read(path: Path) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read the file ({error.strerror}).") from None


def _download(url: str) -> bytes:
    try:
        request = urllib.request.Request(url, headers={"User-Agent": "mt5-tree-advisor"})
        with urllib.request.urlopen(request, timeout=_TIMEOUT) as answer:
            content: bytes = answer.read(MAX_BYTES + 1)
            if answer.length and len(content) <= MAX_BYTES:
                raise UserError("the download was cut short.")
            return content
    except urllib.error.HTTPError as error:
        error.close()
        raise UserError(f"the server answers with status {error.code}.") from None
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        words = getattr(cause, "strerror", None) or type(cause).__name__
        raise UserError(f"the URL cannot be fetched ({words}).") from None
