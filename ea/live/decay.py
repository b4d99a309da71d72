"""A sequential test of whether live trades still earn what the start-up backtest promised.

It is an e-process, which bets before each trade that the result will be under the promise. While the promise holds the
bets are fair, so by Ville's inequality their capital reaches 1 / FALSE_ALARMS with a chance of at most FALSE_ALARMS,
however long it runs and however often it is looked at. That is exact for a known mean, and approximate for one that is
estimated, as here; scripts/decay.py measures it.
"""

from dataclasses import dataclass, field
from math import sqrt

from ea.live.promise import Promise

FALSE_ALARMS = 0.05
_FALLS = (0.0, 0.06, 0.2)  # the bets are on a mean of no gain, less these many deviations of a trade
_BOLDEST = 0.25  # of the capital, for each deviation; a win of four deviations then loses it all
_AT_ONCE = 0.25  # of the capital, the part that bets on a promise that never held. The rest joins trade by trade
_MEMORY = 50  # trades, over which the deviation follows the market's


@dataclass
class DecayTest:
    """Amounts are for one lot. Its fields pass through JSON."""

    mean: float  # the promise, as the trades so far have refined it
    uncertainty: float  # the variance of that mean
    least: float  # it is never refined to less, so that steady losses cannot become the promise
    gone: float  # the mean once the edge has gone
    variance: float  # of a trade
    horizon: int  # trades, within which half of the reserve has joined
    trades: int = 0
    total: float = 0.0
    capitals: list[float] = field(default_factory=lambda: [_AT_ONCE / len(_FALLS)] * len(_FALLS))
    alarm: bool = False  # once it has sounded, it stays

    @classmethod
    def of(cls, promise: Promise, edge: bool) -> "DecayTest":
        """Starts a standard error under the promise, because a backtest that is traded on has had some luck."""
        mean, error = promise["mean"] - promise["error"], promise["error"]
        least = max(mean - 3 * error, 0.0) if edge else mean - 3 * error
        return cls(mean, error**2, least, 0.0 if edge else min(mean, 0.0), promise["deviation"] ** 2, promise["trades"])

    @property
    def evidence(self) -> float:
        """How far it is on the way to the alarm, which sounds at 1."""
        return sum(self.capitals) * FALSE_ALARMS

    def add(self, result: float) -> None:
        """Takes the next closed trade's net result."""
        surprise = result - self.mean
        if spread := self.variance + self.uncertainty:
            expected, deviation, later = max(self.mean, self.least), sqrt(spread), self.horizon + self.trades
            joining = (1 - _AT_ONCE) / len(_FALLS) * self.horizon / (later * (later + 1))
            for number, fall in enumerate(_FALLS):
                stake = min(max((expected - self.gone) / deviation + fall, 0.0), _BOLDEST)
                won = stake * (expected - result) / deviation
                self.capitals[number] = (self.capitals[number] + joining) * max(1 + won, 0.0)
            self.mean += surprise * self.uncertainty / spread
            self.uncertainty *= self.variance / spread
        self.variance += (surprise**2 - self.variance) / _MEMORY
        self.trades, self.total = self.trades + 1, self.total + result
        if self.evidence >= 1:  # it is held there, or years of losses would overflow
            self.alarm, self.capitals = True, [capital / self.evidence for capital in self.capitals]
