"""The page of a backtest, or of the demo."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ea.audit.run_history import RunHistory
from ea.report.earlier_trees import EarlierTrees
from ea.report.page import BY_LUCK, CONTEXT, ChartedMarket, Page, TradeReasons, VerdictSummary, oscillators
from ea.research.backtest import Backtest
from ea.research.files import trades_text
from ea.research.training import Training
from ea.strategy.features import Features
from mt5bridge.errors import UserError


def page_of(result: Backtest, demo_journal: Path | None) -> Page:
    dataset, forecasts, notes = result.dataset, result.forecasts, list(result.dataset.notes)
    start = min(int(f.times[0]) for f in forecasts)
    trades = result.trades.assign(p_up=np.nan, gain=np.nan, comment="")
    markets, inputs, trees = [], [], []
    for number, (instrument, f) in enumerate(zip(dataset.instruments, forecasts, strict=True)):
        settings, own = dataset.settings_of(instrument), trades.market == number
        data = dataset.market_data(instrument)
        features, rows = Features(settings, data), trades.bar[own].to_numpy()
        table, shown = features.table(data), slice(max(0, f.first - CONTEXT), None)
        trades.loc[own, "p_up"] = f.p_up[rows]
        if f.gain is not None:
            trades.loc[own, "gain"] = f.gain[rows]
        trees.append(EarlierTrees(settings, data, f))
        inputs.append((features.names, rows, table[f.first - 1 + rows]))
        try:  # a model that is never retrained dates from the bar that was forming at the start
            training = Training.on(settings, data, int(f.bars.time[f.bars.index(start + 1) - 1]))
        except UserError as error:
            training = None
            notes.append(f"{instrument.symbol.name}'s last model is not drawn. {error}")
        markets.append(
            ChartedMarket(instrument.symbol, settings, f.bars[shown], oscillators(settings, data)[shown], training)
        )

    entries = trades[["market", "bar"]].to_numpy()

    def explain(row: int) -> TradeReasons:
        market, bar = entries[row]
        names, bars, values = inputs[market]
        own = dict(zip(names, values[np.searchsorted(bars, bar)].tolist(), strict=True))
        return TradeReasons(own, *trees[market].explain(bar))

    p_up, outcomes = np.concatenate([f.p_up for f in forecasts]), np.concatenate([f.outcomes for f in forecasts])
    scored = ~np.isnan(p_up) & (outcomes != 0)
    page = Page(
        title="Backtest",
        account="hedging account" if dataset.hedging else "netting account",
        currency=dataset.currency,
        deposit=dataset.settings.account.deposit,
        verdict=VerdictSummary.of(result.verdict),
        markets=markets,
        trades=trades,
        explain=explain,
        times=result.times,
        equity=result.equity,
        p_up=p_up[scored],
        outcomes=outcomes[scored],
        null=result.null,
        remarks=[BY_LUCK] if result.verdict.edge else [],
        notes=notes,
        summary=result.summary,
    )
    return _with_journal(page, RunHistory.read(demo_journal)) if demo_journal else page


def _with_journal(page: Page, history: RunHistory) -> Page:
    page = replace(page, decisions=history.decisions, trees=history.model_texts)
    if trades_text(history.trades) == trades_text(page.trades):
        notes = ["The live advisor, on the simulated terminal, made exactly the backtest's trades.", *page.notes]
        return replace(page, title="Demo", notes=notes)
    remark = (
        f"The verdict and the trades here are the backtest's. The demo's advisor made {len(history.trades):,} trades, "
        "and not the same ones: its decisions, below, say why."
    )
    return replace(page, remarks=[remark, *page.remarks])
