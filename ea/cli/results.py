"""A backtest's result, for people and as JSON."""

from dataclasses import asdict
from typing import Any

from ea.cli.common import print_pairs
from ea.research.backtest import Backtest
from ea.research.statistics import statistics_lines, tester_statistics
from mt5bridge.timeframes import NAMES, stamp

_HEADLINES = ("Total Net Profit", "Profit Factor", "Equity Drawdown Maximal", "Total Trades", "Profit Trades")


def statistics_of(result: Backtest) -> dict[str, Any]:
    return tester_statistics(result.trades, result.dataset.settings.account.deposit, result.equity, result.times)


def facts_of(result: Backtest) -> dict[str, Any]:
    verdict = result.verdict
    return {
        "verdict": str(verdict),
        "edge": verdict.edge,
        **asdict(verdict),
        "symbols": [each.symbol.name for each in result.dataset.instruments],
        "from": stamp(result.times[0]),
        "to": stamp(result.times[-1]),
        "costs": [costs._asdict() for costs in result.costs()],
        "stops_assumed": result.undecided(),
        "statistics": statistics_of(result),
        "notes": result.dataset.notes,
    }


def print_result(result: Backtest, every_statistic: bool) -> None:
    dataset, verdict = result.dataset, result.verdict
    markets = ", ".join(f"{each.symbol.name} {NAMES[each.period]}" for each in dataset.instruments)
    account = (
        f"{dataset.settings.account.deposit:,.0f} {dataset.currency}, {'hedging' if dataset.hedging else 'netting'}"
    )
    print(f"\n{markets}, {stamp(result.times[0])[:16]} to {stamp(result.times[-1])[:16]}, {account}")
    pairs = [
        pair for pair in statistics_lines(statistics_of(result)) if every_statistic or pair[0].startswith(_HEADLINES)
    ]
    if verdict.accuracy_away_from_midnight is not None:
        pairs.append(("Accuracy away from midnight", f"{verdict.accuracy_away_from_midnight:.1%}"))
    pairs.append(("Log loss", f"{verdict.log_loss:.4f} (a coin scores 0.6931)"))
    pairs.append((f"Median of {verdict.null_runs:,} null runs", f"{verdict.null_median:,.2f}"))
    print_pairs(pairs)
    print("", *result.costs(), sep="\n")
    if not verdict.trades:
        print("Every signal was blocked. `ea demo`, with the same --bars and settings, gives each one's reason.")
    if (assumed := result.undecided()) > 0.02 * verdict.trades:
        print(
            f"{assumed:,} trades met both stop and target in one bar, and count as stopped. For a truer result, give "
            "finer bars or wider levels (trade.stop_loss_atr, trade.take_profit_atr)."
        )
    print(f"\n{verdict}\n")
