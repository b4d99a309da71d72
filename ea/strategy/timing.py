"""When a signal falls due: the moment from which it is acted on, and from which its life runs.

On a short bar that is when the bar before it closed, so a signal does not outlast a break in trading. On a long bar it
is when the market opens in it or, if that is at the rollover, when the rollover has passed.
"""

from typing import Any

import numpy as np

from mt5bridge.timeframes import HOUR

ROLLOVER = HOUR  # how long the widest spreads last


def is_long(period: int) -> bool:
    """Whether a bar is long enough to wait out the rollover."""
    return period > ROLLOVER


def after_rollover(times: Any, rollovers: np.ndarray) -> Any:
    """For a time or an array of them, the end of the rollover that it falls in, or else the time itself."""
    return np.maximum(times, rollovers[np.searchsorted(rollovers, times, side="right") - 1] + ROLLOVER)
