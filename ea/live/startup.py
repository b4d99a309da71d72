"""What the user is told when a symbol starts: its model, how that does on unseen bars, and the verdict."""

from ea.data.dataset import Dataset, Instrument
from ea.journal.records import Start
from ea.live.feed import Feed
from ea.live.health import log
from ea.live.predictor import Predictor
from ea.live.session import Session
from ea.reasons import Reason
from ea.research.backtest import backtest
from ea.settings import Settings
from mt5bridge.errors import UserError


def check_startup(session: Session, settings: Settings, feed: Feed, predictor: Predictor) -> Reason | None:
    """Records the start, and returns why entries are barred for want of an edge, if they are."""
    account, model = session.reconciler.account, settings.model
    required = account.kind == "real" if model.require_edge is None else model.require_edge
    judged = required or not session.replay  # the demo ends with the verdict on the bars that it traded
    history = predictor.history(model.verdict_bars if judged else 0)
    rows, pipeline, data = predictor.training_rows(history), predictor.pipeline, predictor.market_data(history[:-1])
    holdout = session.train(lambda: pipeline.holdout(pipeline.rows(data), predictor.due_at(feed.forming))).result()
    symbol, closed = session.terminal.priced_symbol(feed.name), history[:-1]

    retrained = "never retrained" if model.retrain_every == "never" else f"retrained every {model.retrain_every}"
    log.info(
        f"{feed.name} {settings.timeframe}: {model.kind} of depth {model.max_depth} on "
        f"{rows.stop - rows.start:,} bars, {retrained}; {holdout}."
    )
    edge = False
    if judged:
        funded = settings.changed({"account": {"deposit": account.balance}} if account.balance > 0 else {})
        dataset = Dataset.of(funded, [Instrument(symbol, closed, feed.period)], account.currency, account.hedging)
        try:
            verdict = session.train(
                lambda: backtest(dataset, int(closed.time[-model.verdict_bars :][0])).verdict
            ).result()
            edge = verdict.edge
            log.info(f"{feed.name} verdict. {verdict}")
        except UserError as error:
            log.info(f"{feed.name} verdict. No edge can be shown. {error}")

    session.journal.add_bars(feed.name, closed)
    start = Start(feed.quote.time, settings.model_dump(mode="json"), symbol, account)
    predictor.start = session.journal.add_start(start)
    if edge or not required:
        return None
    log.warning(f"{feed.name}: no entries will be made, because model.require_edge is on and there is no edge.")
    return Reason("no_edge")
