"""The data that the page's script draws: curves, candles, trees and the rows of its tables."""

import json
from contextlib import suppress

import numpy as np
import pandas as pd

from ea.journal.tables import in_words
from ea.reasons import SIDE_NAMES
from ea.report import thinning
from ea.report.page import ChartedMarket, Page
from ea.report.rows import DecisionRow, OpeningDeal, TradeRow, rows_of
from ea.report.thinning import Budget
from ea.research.training import Training
from ea.wording import counted, first_few
from mt5bridge.bars import Bars
from mt5bridge.timeframes import stamp

_INPUTS = 24  # shown for each trade or decision
_IMPORTANCES = 12
_BAND = (2.5, 50, 97.5)  # percentiles of the null runs
_SMALL_PICTURE, _LARGE_PICTURE = 14_000, 400_000  # characters of SVG: about 20 leaves, and 500
_SMALL_LEVELS = 4  # more are wider than a laptop
_BINS = 10


def payload(page: Page, budget: Budget) -> tuple[dict[str, object], dict[str, str]]:
    """The data and, for each section that was thinned, a sentence that says how."""
    trades = page.trades.assign(net=page.net, number=np.arange(len(page.trades)) + 1, first=-1, last=-1)
    listed = thinning.listed(trades.net.to_numpy(), budget.trades)
    trades, left_out = trades.iloc[listed].copy(), trades.drop(trades.index[listed])
    markets, thinned = [], {}
    every_bar = sum(len(market.bars) for market in page.markets)
    for number, market in enumerate(page.markets):
        bars, own = market.bars, trades.market == number
        for column, times in (("first", trades.open_time[own]), ("last", trades.close_time[own])):
            trades.loc[own, column] = np.searchsorted(bars.time, times, side="right") - 1
        wanted = trades.loc[own, ["first", "last"]].to_numpy().ravel()
        rows = thinning.candle_rows(len(bars), wanted, max(100, budget.candles * len(bars) // every_bar))
        if len(rows) < len(bars):
            thinned["candles"] = (
                f"To keep the file small, {every_bar:,} bars are thinned. They are whole around each listed trade and "
                "at the end. The pale candles are merged, and keep their highs and lows."
            )
        markets.append(
            {"name": market.symbol.name, "digits": market.symbol.digits, "bars": len(bars)}
            | {"oscillators": market.settings.features.oscillators}
            | {"candles": thinning.candles(bars, market.lines, rows, market.symbol.digits)}
            | {"thinned": bars.index(left_out.close_time[left_out.market == number].to_numpy().max(initial=0))}
            | {"open": [_open(bars, deal) for deal in page.held if deal.symbol == market.symbol.name]}
            | {"model": _model(market, min(_LARGE_PICTURE, budget.picture // len(page.markets)))}
        )
    if len(trades) < len(page.trades):
        thinned["trades"] = (
            f"To keep the file small, {len(trades):,} of {len(page.trades):,} trades are listed and drawn: the latest, "
            "an even sample of the earlier ones, and the largest win and loss. Every figure counts them all."
        )
    if len(page.equity) > thinning.CURVE_POINTS:
        thinned["equity"] = (
            f"The curves are thinned from {len(page.equity):,} points, keeping every stretch's extremes."
        )

    decisions = page.decisions if page.decisions is not None else pd.DataFrame()
    differences = page.audit.differences if page.audit else []
    latest = in_words(decisions.tail(budget.rows)) if len(decisions) else decisions
    if len(decisions) > budget.rows:
        thinned["decisions"] = (
            f"These are the latest {budget.rows:,} of {len(decisions):,}. The command ea explain shows any other."
        )
    if len(differences) > budget.rows:
        thinned["differences"] = f"These are the latest {budget.rows:,}. With --json, the command lists them all."
    trees = _Trees(budget.trees)
    data: dict[str, object] = {
        "equity": _curves(page),
        "calibration": _calibration(page),
        "markets": markets,
        "trades": [_trade(page, trade, trees) for trade in rows_of(trades, TradeRow)],
        "decisions": [_decision(decision, page, trees) for decision in rows_of(latest, DecisionRow)],
        "differences": [each._asdict() for each in differences[-budget.rows :]],
        "trees": list(trees.numbers),
    }
    if trees.full:
        thinned["trees"] = "To keep the file small, later rows give their path but not their whole tree."
    return data, thinned


class _Trees:
    """Numbers the trees' texts, so that each is in the page once."""

    def __init__(self, room: int) -> None:
        self.numbers: dict[str, int] = {}
        self.full, self._room = False, room

    def number(self, text: str) -> int | None:
        if text and text not in self.numbers:
            self._room -= len(text)
            self.full = self._room < 0
            if not self.full:
                self.numbers[text] = len(self.numbers)
        return self.numbers.get(text)


def _drawdown(equity: np.ndarray, deposit: float) -> np.ndarray:
    """Percent below the peak, along the last axis."""
    peaks = np.maximum(np.maximum.accumulate(equity, axis=-1), deposit)
    return 100 * np.divide(equity - peaks, peaks, out=np.zeros(peaks.shape), where=peaks > 0)


def _curves(page: Page) -> dict[str, object]:
    curves: dict[str, object] = {"deposit": page.deposit}
    for name, values, digits in (
        ("equity", page.equity, page.digits),
        ("drawdown", _drawdown(page.equity, page.deposit), 4),
    ):
        rows = thinning.extremes(values)
        curves[name] = {"time": page.times[rows].tolist(), "value": values[rows].round(digits).tolist()}
    if page.null:
        curves["band"] = {
            "time": [*page.null.times.tolist(), int(page.times[-1])],
            "equity": np.percentile(page.null.equity, _BAND, axis=0).round(page.digits).tolist(),
            "drawdown": np.percentile(_drawdown(page.null.equity, page.deposit), _BAND, axis=0).round(4).tolist(),
        }
    return curves


def _calibration(page: Page) -> list[dict[str, float]]:
    """Bars in groups of about equal size, since a forest's chances all lie close to a half."""
    edges = np.quantile(page.p_up, np.arange(1, _BINS) / _BINS) if len(page.p_up) else []
    bins = np.searchsorted(edges, page.p_up)
    counts, said, rose = (np.bincount(bins, weights, _BINS) for weights in (None, page.p_up, page.outcomes > 0))
    return [{"bars": int(n), "said": p / n, "rose": up / n} for n, p, up in zip(counts, said, rose, strict=True) if n]


def _model(market: ChartedMarket, room: int) -> dict[str, object] | None:
    if not (training := market.training):
        about = "The journal's bars no longer give this model, so here it is as the journal has it."
        return {"about": about, "text": market.model_text[:room]} if market.model_text else None
    every = market.settings.model.retrain_every
    retraining = "It is never retrained."
    if every != "never":
        retraining = f"It is retrained every {every}, so earlier trades came from earlier models."
    importances = list(training.model.importances().items())
    if rest := importances[_IMPORTANCES:]:
        importances = [*importances[:_IMPORTANCES], (f"{len(rest)} others", sum(share for _, share in rest))]
    return {
        "about": (
            f"The {training.kind} model in force at the end, trained on {len(training.times):,} bars from "
            f"{stamp(training.times[0])[:16]} to {stamp(training.times[-1])[:16]}. {retraining}"
        ),
        "importances": importances,
        "pictures": _pictures(training, room),
    }


def _pictures(training: Training, room: int) -> list[tuple[str, str]]:
    """The top of the tree, which can be taken in at a glance, and as much of the rest as there is room for."""
    drawn: list[tuple[str, str]] = []
    with suppress(ValueError):  # more nodes than a picture holds
        while not drawn or len(drawn[-1][1]) <= room:
            depth = len(drawn) + 1
            if not (svg := training.model.picture(depth)):
                return []
            if drawn and svg == drawn[-1][1]:
                drawn[-1] = "Whole tree", svg
                break
            drawn.append((f"Top {counted(depth, 'level')}", svg))
    choices = (drawn[:_SMALL_LEVELS], min(_SMALL_PICTURE, room)), (drawn, room)
    chosen = (next((each for each in reversed(some) if len(each[1]) <= size), drawn[0]) for some, size in choices)
    return list(dict.fromkeys(chosen))


def _inputs(inputs: dict[str, float | None]) -> str:
    shown = [f"{name} {'missing' if pd.isna(x) else format(x, '.4g')}" for name, x in inputs.items()]
    return first_few(shown, _INPUTS)


def _trade(page: Page, t: TradeRow, trees: _Trees) -> dict[str, object]:
    inputs, path, tree = page.explain(t.number - 1)
    return {
        "number": t.number,
        "market": t.market,
        "symbol": t.symbol,
        "side": SIDE_NAMES[t.side],
        "lots": round(t.volume, 8),
        "opened": t.open_time,
        "held": t.close_time - t.open_time,
        "entry": t.open_price,
        "left": t.close_price,
        "exit": t.exit,
        "stop": t.sl,
        "target": t.tp,
        "gap": _gap(page, t),
        "net": t.net,
        "swap": round(t.swap, page.digits),
        "commission": round(t.open_commission + t.close_commission, page.digits),
        "first": t.first,
        "span": t.last - t.first,
        "chance": None if pd.isna(t.p_up) else round(t.p_up, 3),
        "expects": _expectation(page, t.symbol, t.side * t.gain),
        "inputs": _inputs(inputs),
        "path": path,
        "tree": trees.number(tree),
        "comment": t.comment,
    }


def _gap(page: Page, t: TradeRow) -> int:
    """The points by which a stop was filled beyond its level, if that is more than slippage."""
    if t.exit != "stop" or t.market < 0 or not t.sl:
        return 0
    market = page.markets[t.market]
    beyond = round(t.side * (t.sl - t.close_price) / market.symbol.point)
    return beyond if beyond > market.settings.costs.slippage_points + 1 else 0


def _open(bars: Bars, deal: OpeningDeal) -> dict[str, object]:
    return {"row": bars.index(deal.time + 1) - 1, "side": SIDE_NAMES[deal.side], "price": deal.price}


def _expectation(page: Page, symbol: str, gain: float) -> str:
    """Words a signal's expected gain, which is given in price, if it has one."""
    market = next((each for each in page.markets if each.symbol.name == symbol), None)
    if market is None or not gain > 0:
        return ""
    return f"{gain / market.symbol.point:+.0f} points over {counted(market.settings.label.bars, 'bar')}"


def _decision(d: DecisionRow, page: Page, trees: _Trees) -> dict[str, object]:
    return {
        "time": d.time,
        "symbol": d.symbol,
        "side": SIDE_NAMES.get(d.signal, "none"),
        "chance": round(d.p_up, 3),
        "expects": _expectation(page, d.symbol, d.signal * (d.gain or 0)),
        "state": d.state,
        "reason": d.outcome,
        "inputs": _inputs(json.loads(d.inputs)),
        "path": d.path,
        "tree": trees.number(page.trees.get(d.model, "")),
    }
