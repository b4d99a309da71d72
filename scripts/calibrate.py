"""Is the verdict right as often as it claims? Run as `python -m scripts.calibrate`; docs/results.md has the output."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import kstest

from ea.research.backtest import backtest
from ea.research.tuning.search import tune
from ea.research.verdict import LEVEL, Verdict
from ea.settings import settings_from
from ea.settings.presets import PRESETS
from mt5bridge.bars import Bars
from scripts.results import print_row
from tests.markets import EURUSD, dataset_of, walk

FREE = {"costs": {"min_spread_points": 0, "slippage_points": 0}}
REVERSE = {"trade": {"on_opposite": "reverse"}}
FOLLOW = {"trade": {"on_opposite": "reverse", "stop_loss_atr": 5, "take_profit_atr": 5}}
ROBUST = PRESETS["robust"]
DRIFT = 5e-5  # a bar: a twentieth of its volatility, and about 35% a year

LAST_BAR, RANGE, TREND = "against the last bar", "back into the 5-bar range", "with the 20-bar trend"
# Which way each planted edge leans, given the bars so far as a table of open, high, low and close.
LEANS: dict[str, Callable[[np.ndarray], float]] = {
    LAST_BAR: lambda past: past[-1, 0] - past[-1, 3],
    RANGE: lambda past: past[-5:, 1].max() + past[-5:, 2].min() - 2 * past[-2:, 3].mean(),
    TREND: lambda past: past[-1, 3] - past[-20:, 3].mean(),
}


class Case(NamedTuple):
    name: str
    bars: int
    settings: dict[str, Any]
    drift: float = 0.0
    trials: int = 0  # of `ea tune`; 0 for `ea backtest`
    lean: str | None = None
    chance: float = 0.5  # that a bar goes the way of the lean
    volatility: float = 0.001  # of a bar; at twice this, an edge pays for a trade on every other bar

    def verdict(self, seed: int) -> Verdict:
        bars = walk(self.bars, seed, volatility=self.volatility)
        bars = planted(bars, LEANS[self.lean], self.chance, seed) if self.lean else drifting(bars, self.drift)
        symbol = EURUSD
        if "costs" in self.settings:
            symbol, bars = EURUSD._replace(swap_mode=0), replace(bars, spread=np.zeros(len(bars)))
        dataset = dataset_of(settings_from(self.settings), (symbol, bars))
        return tune(dataset, None, self.trials, seed).verdict if self.trials else backtest(dataset, jobs=1).verdict


WALKS = [
    *(
        Case(f"{rule}, {costs}{', drift' * bool(drift)}", 4300, trade | charges, drift)
        for rule, trade in (("hold", {}), ("reverse", REVERSE))
        for costs, charges in (("costs", {}), ("no costs", FREE))
        for drift in (0.0, DRIFT)
    ),
    Case("reverse, no costs, 100 bars traded", 1372, REVERSE | FREE),
    Case("robust, hold, costs", 6500, ROBUST),
    Case("robust, reverse, no costs, drift", 6500, ROBUST | REVERSE | FREE, DRIFT),
    Case("tune, costs", 4300, {}, trials=20),
    Case("tune, no costs, drift", 4300, FREE, DRIFT, trials=20),
]
# A model learns only part of an edge, so each is planted at a strength that is worth about 54% to that model.
EDGES = [
    Case("defaults", 8272, {}, lean=TREND, chance=0.585),
    *(Case("defaults, reverse", 8272, FOLLOW, lean=lean, chance=0.59, volatility=0.002) for lean in (RANGE, TREND)),
    *(
        Case(name, bars, settings, trials=trials, lean=lean, chance=chance, volatility=0.002)
        for name, bars, settings, trials in (("robust, reverse", 10_670, ROBUST | FOLLOW, 0), ("tune", 8272, {}, 50))
        for lean, chance in ((LAST_BAR, 0.545), (RANGE, 0.555), (TREND, 0.55))
    ),
]


def drifting(bars: Bars, rate: float) -> Bars:
    before, after = np.exp(rate * np.arange(len(bars))), np.exp(rate * np.arange(1, len(bars) + 1))
    return _priced(
        bars, np.column_stack([bars.open * before, bars.high * after, bars.low * before, bars.close * after])
    )


def planted(bars: Bars, lean: Callable[[np.ndarray], float], chance: float, seed: int) -> Bars:
    """The same bars, each turned upside down if need be so that it goes the way of the lean with this chance."""
    prices = np.log(np.column_stack([bars.open, bars.high, bars.low, bars.close]))
    shapes, gaps = prices - prices[:, :1], prices[1:, 0] - prices[:-1, 3]
    obeys = np.random.default_rng([seed, 1]).random(len(bars)) < chance
    for row in range(1, len(bars)):
        up = (lean(prices[:row]) > 0) == obeys[row]
        shape = shapes[row] if up == (shapes[row, 3] > 0) else -shapes[row, [0, 2, 1, 3]]
        prices[row] = prices[row - 1, 3] + gaps[row - 1] + shape
    return _priced(bars, np.exp(prices))


def _priced(bars: Bars, prices: np.ndarray) -> Bars:
    opened, high, low, close = prices.round(EURUSD.digits).T.copy()
    return replace(bars, open=opened, high=high, low=low, close=close)


def _verdicts(case: Case, count: int) -> list[Verdict]:
    return Parallel(-1)(delayed(case.verdict)(seed) for seed in range(count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--walks", type=int, default=200, help="random walks in each case")
    parser.add_argument("--edges", type=int, default=20, help="planted edges in each case")
    parser.add_argument("--only", default="", help="only the cases whose name holds this text")
    options, failed = parser.parse_args(), False

    print_row("Random walks", "Called an edge", f"p at most {LEVEL}", "Mean p", "Kolmogorov-Smirnov p", heading=True)
    for case in (case for case in WALKS if options.only in case.name and options.walks):
        verdicts = _verdicts(case, options.walks)
        p, edges = np.array([v.p_value for v in verdicts]), np.mean([v.edge for v in verdicts])
        uniform = kstest(p, "uniform").pvalue
        failed |= bool(edges > 0.05 or uniform < 0.05 / len(WALKS))
        print_row(case.name, f"{edges:.1%}", f"{np.mean(p <= LEVEL):.1%}", f"{p.mean():.2f}", f"{uniform:.2f}")

    print()
    print_row("Planted edge", "Worth", "Settings", "Accuracy reached", "Profitable", "Found", heading=True)
    for case in (case for case in EDGES if options.only in case.name and options.edges):
        verdicts = _verdicts(case, options.edges)
        accuracy, found = np.mean([v.accuracy for v in verdicts]), sum(v.edge for v in verdicts)
        paid = sum(v.net_profit > 0 for v in verdicts)
        failed |= not case.trials and found < 0.9 * paid  # `ea tune` has only a third of the bars to judge on
        counts = (f"{count} of {len(verdicts)}" for count in (paid, found))
        print_row(str(case.lean), f"{case.chance:.1%}", case.name, f"{accuracy:.1%}", *counts)
    sys.exit("The verdict is not calibrated." if failed else 0)


if __name__ == "__main__":
    main()
