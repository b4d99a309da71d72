"""A scan in words, as the console and the report both give it."""

from collections import Counter

from ea.research.scanning.scan import Scan, Tested
from ea.research.verdict import LEVEL
from ea.wording import amount

HEADS = ("Symbol", "Timeframe", "Trades", "Net profit", "Called right", "p alone", "p in the scan", "Verdict")
NUMBERS = range(2, 7)  # the columns that are set to the right


def labels(scan: Scan) -> list[str]:
    """Each result's symbol. Where two files give the same market, every result of those files names its file."""
    markets = [each.market for each in scan.results]
    counts = Counter((each.symbol, each.timeframe) for each in markets)
    twins = {each.files[0] for each in markets if each.files and counts[each.symbol, each.timeframe] > 1}
    names = Counter(path.name for path in twins)
    told = {path: f" ({path.name if names[path.name] == 1 else path})" for path in twins}
    return [each.symbol + (told.get(each.files[0], "") if each.files else "") for each in markets]


def cells(scan: Scan) -> list[tuple[str, ...]]:
    """A row under HEADS for each result."""
    return [
        (
            label,
            each.market.timeframe,
            f"{each.verdict.trades:,}",
            f"{amount(each.verdict.net_profit)} {each.verdict.currency}",
            f"{each.verdict.accuracy:.1%}",
            f"{each.alone:.3f}",
            f"{each.verdict.p_value:.3f}",
            outcome(each),
        )
        for label, each in zip(labels(scan), scan.results, strict=True)
    ]


def outcome(tested: Tested) -> str:
    """The verdict in a few words."""
    verdict = tested.verdict
    outcomes = (
        (verdict.edge, "edge"),
        (verdict.flaws, "flawed bars"),
        (not verdict.bars, "no unseen bars"),
        (not verdict.tested_trades, "no trades"),
        (verdict.p_value <= LEVEL and min(verdict.net_profit, verdict.tested_profit) <= 0, "skill, but no profit"),
        (verdict.p_value <= LEVEL, "too few bars"),
        (tested.alone <= LEVEL, "could be luck"),
    )
    return next((words for holds, words in outcomes if holds), "no edge")


def remarks(scan: Scan) -> list[str]:
    """What bars any market from an edge or from trading, and what a reader must know about those that passed."""
    return [
        f"{label} {each.market.timeframe}: {caution}"
        for label, each in zip(labels(scan), scan.results, strict=True)
        for caution in (*each.stoppages, *(each.verdict.cautions if each.verdict.edge else each.verdict.flaws))
        if caution.values.get("reason") != "gain"  # on most markets the gate is meant to refuse every signal
    ]
