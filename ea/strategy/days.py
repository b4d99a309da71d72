"""When the trading day begins, on the server's clock."""

from datetime import UTC, datetime, timedelta

import numpy as np

from ea.settings import Settings
from ea.settings.values import time_of_day, zone
from mt5bridge.timeframes import DAY


def resets(settings: Settings, since: int, until: int) -> np.ndarray:
    """Every reset from before `since` to after `until`."""
    days = np.arange(since // DAY - 3, until // DAY + 4) * DAY + time_of_day(settings.risk.reset_time)
    if settings.risk.reset_zone == "server" or not settings.terminal.server_zone:
        return days
    (here, added_here), (server, added_server) = zone(settings.risk.reset_zone), zone(settings.terminal.server_zone)

    def on_server(wall: int) -> int:
        instant = (datetime(1970, 1, 1) + timedelta(seconds=wall - added_here)).replace(tzinfo=here)
        return int(instant.astimezone(server).replace(tzinfo=UTC).timestamp()) + added_server

    return np.array([on_server(int(day)) for day in days])


def day_of(settings: Settings, time: int) -> tuple[int, int]:
    """The resets before and after `time`."""
    around = resets(settings, time, time)
    after = int(np.searchsorted(around, time, side="right"))
    return int(around[after - 1]), int(around[after])
