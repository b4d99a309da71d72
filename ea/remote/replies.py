"""An advisor's state in short lines of plain text, for a phone."""

from pathlib import Path

from ea.journal import reading
from ea.journal.trades import ClosedTrade, newest_trades
from ea.reasons import SIDE_NAMES, outcome_words
from ea.runtime.control import AdvisorStatus
from ea.runtime.heartbeat import Heartbeat
from ea.runtime.registry import Listing
from ea.wording import amount, counted, first_few
from mt5bridge.errors import UserError
from mt5bridge.timeframes import date, stamp

_LISTED = 10  # trades, inputs or symbols
_UNSEEN = ["It has not seen its account yet."]


def name(advisor: Listing) -> str:
    return f"{advisor.mode} advisor on {first_few(advisor.symbols, _LISTED)} (magic {advisor.magic})"


def health(status: AdvisorStatus) -> list[str]:
    """Sums up what `ea status` shows."""
    beat = status.heartbeat
    lines = [("NOT HEALTHY" if status.problems else "Healthy") + (", and paused." if status.paused else ".")]
    lines += status.problems
    if "account" in beat:
        lines += [
            f"Account {beat['account']}: balance {amount(beat['balance'])}, equity {amount(beat['equity'])} "
            f"{beat['currency']}.",
            f"{counted(len(beat['positions']), 'position')} open, floating {amount(beat['floating'], signed=True)}.",
        ]
        for symbol, market in beat["markets"].items():
            found = (monitor for monitor in (market.get("decay"), market.get("drift")) if monitor)
            lines += [f"{symbol}: {monitor['text']}" for monitor in found if monitor["alarm"]]
            if market["barred"]:
                lines.append(f"{symbol} makes no entries: {market['barred']}.")
    return lines


def positions(status: AdvisorStatus) -> list[str]:
    if "account" not in status.heartbeat:
        return [*_UNSEEN, *status.problems]
    return [*(status.heartbeat["positions"] or ["No position is open."]), *status.problems]


def today(status: AdvisorStatus) -> list[str]:
    beat = status.heartbeat
    if "day" not in beat:
        return _UNSEEN
    trades = _closed_in(status, beat["day"])
    lines = [f"Since {stamp(beat['day'][0])[:16]}, server time: {_result(beat, trades)}"]
    lines += [
        f"{stamp(t.close_time)[11:16]} {t.symbol} {SIDE_NAMES[t.side]} {t.volume:g}: "
        f"{amount(t.net, signed=True)} ({t.exit})"
        for t in trades[-_LISTED:]
    ]
    return [*lines, f"Floating {amount(beat['floating'], signed=True)}."]


def day_summary(status: AdvisorStatus, day: list[int]) -> list[str]:
    """`day` is the resets at which it began and ended."""
    try:
        result = _result(status.heartbeat, _closed_in(status, day))
    except UserError as error:
        result = f"its trades are not known. {error}"
    return [f"{date((day[0] + day[1]) // 2)}: {result}", *health(status)]


def why(status: AdvisorStatus) -> list[str]:
    """Gives each symbol's last decision, with its inputs and its way through the tree."""
    beat, lines = status.heartbeat, []
    if "account" not in beat:
        return _UNSEEN
    with reading(_journal(status)) as journal:
        for symbol in beat["markets"]:
            if not (last := journal.last_decision(symbol)):
                lines.append(f"{symbol}: no decision yet.")
                continue
            inputs = [f"{name} {'?' if x is None else format(x, '.4g')}" for name, x in last.inputs.items()]
            lines += [
                f"{symbol}, {stamp(last.time)[:16]}: a {last.p_up:.0%} chance of a rise; "
                f"{outcome_words(last.state, last.reason)}.",
                f"Inputs: {first_few(inputs, _LISTED)}.",
                *([f"Path: {last.path}"] if last.path else []),
            ]
    return lines


def _journal(status: AdvisorStatus) -> Path:
    if "account" not in status.heartbeat:
        raise UserError("The advisor does not see its account.")
    path = status.advisor.folder.journal(status.heartbeat["account"])
    if not path.is_file():  # opening it would make an empty one
        raise UserError(f"There is no journal at {path}.")
    return path


def _closed_in(status: AdvisorStatus, day: list[int]) -> list[ClosedTrade]:
    with reading(_journal(status)) as journal:
        trades = newest_trades(journal, list(status.heartbeat["markets"]), None, day[0])
    return [trade for trade in trades if trade.close_time < day[1]]


def _result(beat: Heartbeat, trades: list[ClosedTrade]) -> str:
    if not trades:
        return "no trade closed."
    won, net = sum(trade.net > 0 for trade in trades), sum(trade.net for trade in trades)
    return (
        f"{counted(len(trades), 'trade')} closed, {won} won, {amount(net, signed=True)} {beat['currency']} after costs."
    )
