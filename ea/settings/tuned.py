"""What a search or a scan leaves in its settings file: the bars that chose the settings, which no verdict may count."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pydantic import NaiveDatetime, model_validator

from ea.settings.section import Section, setting
from mt5bridge.timeframes import DAY, stamp

HEADER = "# Written by `ea {}`"
_FOREVER = 2**62


class Tuned(Section):
    since: NaiveDatetime | None = setting(None, "The first bar that chose these settings. Set by a search or a scan.")
    until: NaiveDatetime | None = setting(None, "The first bar after those. Verdicts leave out the bars between.")
    trials: int = setting(1, "How many settings were tried on them.", ge=1, le=10**9)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and (self.until is None or self.until <= self.since):
            raise ValueError("since needs a later date as until")
        return self

    @property
    def period(self) -> tuple[int, int]:
        """In seconds on the bars' clock. It is empty if no search chose the settings."""
        since, until = (
            int(end.replace(tzinfo=UTC).timestamp()) if end else -_FOREVER for end in (self.since, self.until)
        )
        return since, until

    def overlaps(self, since: int, until: int) -> bool:
        return self.period[0] < until and since < self.period[1]

    def after(self, since: int, until: int, trials: int) -> "Tuned":
        """The record once a further search has tried `trials` settings on the bars of this period."""
        if self.until is None:
            return Tuned(since=_moment(since), until=_moment(until), trials=trials)
        first = self.since and min(self.since, _moment(since))
        return Tuned(since=first, until=max(self.until, _moment(until)), trials=self.trials + trials)


def verdict_in(path: Path) -> str | None:
    """The second line of a file that `ea tune` wrote."""
    header, verdict, *_ = [*path.read_text("utf-8-sig", "replace").splitlines(), "", ""]
    return verdict if header.startswith(HEADER.format("tune")) else None


def undated_search(path: Path, verdict: str, bar_seconds: float) -> Tuned:
    """The record of a file that `ea tune` wrote with no period in it, as version 0.1.0 did.

    Its `verdict` counts the final period's bars. They lay between the search's last bar and the writing of the file,
    so the search cannot have seen a bar later than that many before the file's date.
    """
    bars, trials = (
        int(found[1].replace(",", "")) if (found := re.search(pattern, verdict)) else 1
        for pattern in (r"of (\d[\d,]{0,8}) unseen bars", r"corrected for (\d[\d,]{0,8}) trials")
    )
    written = max(path.stat().st_mtime, path.stat().st_ctime) + DAY  # the server's clock may be ahead
    return Tuned(until=_moment(max(0, int(written - bars * bar_seconds)) // DAY * DAY + DAY), trials=max(1, trials))


def _moment(time: int) -> datetime:
    return datetime.fromisoformat(stamp(time))
