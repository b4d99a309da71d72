"""A backtest's summary, for people."""

from ea.cli.common import print_pairs
from ea.research.account_text import account_lines, part_lines
from ea.research.statistics import statistics_lines
from ea.research.summary import Summary
from mt5bridge.timeframes import stamp

_HEADLINES = ("Total Net Profit", "Profit Factor", "Equity Drawdown Maximal", "Total Trades", "Profit Trades")


def print_result(summary: Summary, every_statistic: bool) -> None:
    verdict = summary.verdict
    markets = ", ".join(f"{symbol} {timeframe}" for symbol, timeframe in summary.timeframes.items())
    account = f"{summary.deposit:,.0f} {verdict.currency}, {'hedging' if summary.hedging else 'netting'}"
    print(f"\n{markets}, {stamp(summary.since)[:16]} to {stamp(summary.until)[:16]}, {account}")
    pairs = [pair for pair in statistics_lines(summary.statistics) if every_statistic or pair[0].startswith(_HEADLINES)]
    if verdict.accuracy_away_from_midnight is not None:
        pairs.append(("Accuracy away from the rollover", f"{verdict.accuracy_away_from_midnight:.1%}"))
    pairs.append(("Log loss", f"{verdict.log_loss:.4f} (a coin scores 0.6931)"))
    pairs.append((f"Median of {verdict.null_runs:,} null runs", f"{verdict.null_median:,.2f}"))
    print_pairs(pairs)
    print_account(summary)
    print(f"\n{verdict}\n")


def print_account(summary: Summary) -> None:
    """Why the result is what it is."""
    for lines in (part_lines(summary.by_symbol), part_lines(summary.by_year), account_lines(summary)):
        if lines:
            print()
            print_pairs(lines)
    print("", *summary.costs, sep="\n")
    for warning in summary.warnings:
        print(f"\nWarning: {warning}")
