"""A run's summary as names and texts, for the console and the report."""

from ea.research.cautions import skip_words
from ea.research.statistics import statistics_lines
from ea.research.summary import Part, Summary
from ea.wording import counted
from mt5bridge.timeframes import stamp

Lines = list[tuple[str, str]]

_HEADLINES = ("Total Net Profit", "Profit Factor", "Equity Drawdown Maximal", "Total Trades", "Profit Trades")


def headline(summary: Summary) -> str:
    """What was traded, when, and on which account."""
    markets = ", ".join(f"{symbol} {timeframe}" for symbol, timeframe in summary.timeframes.items())
    account = f"{summary.deposit:,.0f} {summary.verdict.currency}, {'hedging' if summary.hedging else 'netting'}"
    return f"{markets}, {stamp(summary.since)[:16]} to {stamp(summary.until)[:16]}, {account}"


def result_lines(summary: Summary, every_statistic: bool) -> Lines:
    verdict = summary.verdict
    pairs = [pair for pair in statistics_lines(summary.statistics) if every_statistic or pair[0].startswith(_HEADLINES)]
    if verdict.accuracy_away_from_midnight is not None:
        pairs.append(("Accuracy away from the rollover", f"{verdict.accuracy_away_from_midnight:.1%}"))
    pairs.append(("Log loss", f"{verdict.log_loss:.4f} (a coin scores 0.6931)"))
    pairs.append((f"Median of {verdict.null_runs:,} null runs", f"{verdict.null_median:,.2f}"))
    return pairs


def account_lines(summary: Summary) -> Lines:
    """How sure the result is, and what became of the signals that were not traded."""
    lines = []
    if summary.ranges:
        lines.append(("Net profit, 95% range", "{:,.2f} to {:,.2f}".format(*summary.ranges.net_profit)))
        lines.append(("Drawdown, 95% range", "{:,.2f} to {:,.2f}".format(*summary.ranges.drawdown)))
    if summary.stops_assumed:
        other = f"had the targets come first, the net profit would be {summary.net_profit_if_targets:,.2f}"
        lines.append(("Stops assumed", f"{summary.stops_assumed:,}; {other}"))
    verdict = summary.verdict
    if verdict.bars and (verdict.tested_trades, verdict.tested_profit) != (verdict.trades, verdict.net_profit):
        how = "on unseen bars" if verdict.seen_bars else "with no limit to money or losses, and sized on the deposit"
        lines.append(
            ("Tested for skill", f"{verdict.tested_profit:,.2f} from {counted(verdict.tested_trades, 'trade')}, {how}")
        )
    if ended := summary.ended:
        lines.append(("Trading ended", f"{stamp(ended.time)[:16]}: {skip_words(ended.reason)}"))
    for number, (code, count) in enumerate(summary.skipped.items()):
        lines.append(("" if number else "Signals skipped", f"{count:,}: {skip_words(code)}"))
    return lines


def part_lines(parts: dict[str, Part]) -> Lines:
    """The results by symbol or by year. One part alone would only repeat the whole."""
    if len(parts) < 2:
        return []
    width = max(len(f"{part.net_profit:+,.2f}") for part in parts.values())
    return [
        (name, f"{part.net_profit:+{width},.2f} from {counted(part.trades, 'trade')}, {part.won:,} won")
        for name, part in parts.items()
    ]
