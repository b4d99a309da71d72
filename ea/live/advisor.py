"""The Expert Advisor. It is the same against a real terminal, a paper account and the simulator."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from ea.live.connection import Connection, Offline, WrongAccount
from ea.live.feed import Feed
from ea.live.health import PATIENCE, Backoff, Clock, Health, alerts, log
from ea.live.orders import MaySend
from ea.live.session import Session
from ea.live.trader import Trader
from ea.reasons import SIDE_NAMES
from ea.runtime.state_dir import StateDir
from ea.settings import Settings
from ea.strategy.days import day_of
from ea.strategy.features import Features
from mt5bridge.errors import LinkLost, TerminalError, UserError
from mt5bridge.records import Position
from mt5bridge.terminal import Terminal


class Advisor:
    """Call `on_init` once and `on_tick` again and again. They raise only `UserError`, which means: stop."""

    def __init__(
        self,
        settings: Settings,
        terminal: Terminal,
        mode: str = "live",
        *,
        clock: Clock = time.monotonic,
        identity: str | None = None,
        may_send: MaySend = lambda kind: True,
        entries: bool = True,
    ) -> None:
        """`identity` holds it to an account."""
        self.folder = StateDir(settings, mode)
        self.connection = Connection(terminal, settings.terminal, clock, identity)
        self.health = Health(clock)
        self.session: Session | None = None
        self.traders: dict[str, Trader] = {}  # by the names in the settings
        self._settings, self._clock, self._may_send, self._entries = settings, clock, may_send, entries
        self._retries = {wanted: Backoff(clock) for wanted in settings.symbols}
        self._unknown: dict[str, str] = {}  # symbols that the broker does not have, and why
        self._connections = 0
        self._held = ExitStack()
        for wanted in settings.symbols:
            Features(settings.for_symbol(wanted))  # refuses a bad indicator before anything connects

    def on_init(self) -> None:
        """Connects, settles what an earlier run left in doubt, and trains. Later polls try again what fails here."""
        self.on_tick()
        self.on_tick()  # training takes time, so the first decision is made on prices read after it

    def on_tick(self) -> None:
        try:
            if self._connect():
                self._poll()
                self.connection.retry.reset()
                self.health.clear("terminal")
        except UserError:
            raise
        except Exception as error:
            self._failed(error)
        self.health.review()

    def on_deinit(self) -> None:
        if self.session:
            with suppress(Exception):
                self.session.refresh()
            held = [describe(position) for position in self.positions()]
            log.info(
                "Stopped. "
                + (f"Left open, in the broker's care: {'; '.join(held)}." if held else "No position is open.")
            )
            for position in self.positions():
                if not position.sl:
                    alerts.warning(f"{position.symbol}: position {position.id} has no stop. Set one in the terminal.")
            for trader in self.traders.values():
                if doubt := self.session.reconciler.doubt(trader.name):
                    log.warning(f"{trader.name}: {doubt}. The next start settles this; until then, see the terminal.")
        self._held.close()
        self.connection.terminal.disconnect()

    def positions(self) -> list[Position]:
        return [p for t in self.traders.values() for p in self.session.reconciler.ours(t.name)] if self.session else []

    def snapshot(self) -> dict[str, Any]:
        """The heartbeat's contents."""
        facts: dict[str, Any] = {"problems": self.health.lasting()}
        if self.session and self.session.now:
            account, held, today = self.session.reconciler.account, self.positions(), None
            with suppress(Exception):  # a damaged journal is among the problems
                today = round(self.session.journal.profit_since(day_of(self._settings, self.session.now)[0]), 2)
            facts |= {
                "account": account.identity,
                "currency": account.currency,
                "balance": account.balance,
                "equity": account.equity,
                "market_time": self.session.now,
                "closed_today": today,
                "floating": round(sum(position.profit for position in held), 2),
                "positions": [describe(position) for position in held],
                "decisions": {t.name: t.entry.line() for t in self.traders.values() if t.entry},
                "stale": {t.name: str(t.feed.stale) for t in self.traders.values() if t.feed.stale},
            }
        return facts

    def _connect(self) -> bool:
        try:
            return self.connection.ready()
        except (LinkLost, WrongAccount) as error:
            # Settings that have worked before are waited for without end. New ones are more likely wrong.
            hopeless = isinstance(error, WrongAccount) or self.connection.retry.tries >= PATIENCE
            if hopeless and not self.connection.identity and not self.folder.journals(self.folder.mode):
                raise UserError(str(error)) from None
            raise

    def _failed(self, error: Exception) -> None:
        if isinstance(error, LinkLost):
            self.connection.drop()
        if self.session:
            self.session.reconciler.missed_read()
            if isinstance(error, Offline | WrongAccount):
                self.session.reconciler.cut_off()
        self.health.failure("terminal", error, 1 if isinstance(error, WrongAccount) else PATIENCE)

    def _poll(self) -> None:
        session, failed = self.session or self._open_session(), set[str]()
        switch = self.connection.trading_disabled
        self.health.state("switch", switch, f"Nothing can be sent, because {switch}.")
        for wanted, retry in self._retries.items():
            if wanted not in self.traders and retry.due():
                retry.tried()
                self._add_trader(session, wanted)
        traders = list(self.traders.values())
        if not (traders and self._read(session, traders, failed)):
            return

        loss_limits, asked = session.loss_limits, self.folder.run.close_all.exists()
        close_all = (
            "close-all" if asked else "halt" if loss_limits.breached and loss_limits.limits.close_on_halt else ""
        )
        for trader in traders:
            with self._apart(f"{trader.name} exits", failed):
                trader.keep(close_all)
        if asked and self._flat(session):
            self.folder.run.close_all.unlink(missing_ok=True)
            alerts.info("close-all: none of our positions is open.")

        # Those yet to start come last, because what was read above is out of date after their training.
        paused = asked or self.folder.paused
        for trader in sorted(traders, key=lambda trader: not trader.started) if self._entries else ():
            if trader.name not in failed and trader.retry.due():
                with self._apart(f"{trader.name} entries", failed), trader.retry:
                    if trader.started:
                        trader.decide(paused)
                    else:
                        trader.start()
        for trader in traders:
            trader.predictor.write_model()

    def _read(self, session: Session, traders: list[Trader], failed: set[str]) -> bool:
        """Prices come first, so that a new bar is never judged on positions from before it. False without positions."""
        for trader in traders:
            with self._apart(trader.name, failed):
                if self._connections != self.connection.connections:
                    session.terminal.select(trader.name)
                trader.feed.look()
        self._connections = self.connection.connections
        with self._apart("positions", failed):
            session.reconciler.read_positions()
        if "positions" in failed:
            session.reconciler.missed_read()
            return False
        session.now = max([session.now, *(t.feed.quote.time for t in traders if t.name not in failed)])
        with self._apart("history", failed):
            session.reconciler.reconcile(session.now)
        with self._apart("limits", failed):
            session.loss_limits.update(session.now)
        halt = session.loss_limits.halt
        self.health.state("halt", halt and halt.code, f"Entries are {halt}.")
        return True

    def _flat(self, session: Session) -> bool:
        reconciler, all_followed = session.reconciler, len(self.traders) + len(self._unknown) == len(self._retries)
        doubts = any(reconciler.doubt(trader.name) for trader in self.traders.values())
        return all_followed and reconciler.current and not doubts and not self.positions()

    @contextmanager
    def _apart(self, scope: str, failed: set[str]) -> Iterator[None]:
        """Trouble with one part does not stop the others. Trouble with the terminal ends the poll."""
        try:
            yield
        except (LinkLost, WrongAccount):
            raise
        except Exception as error:
            failed.add(scope)
            self.health.failure(scope, error)
        else:
            self.health.clear(scope)

    def _open_session(self) -> Session:
        self.session = Session(self._settings, self.folder, self.connection, self.health, self._clock, self._may_send)
        self._held.callback(self.session.close)
        a = self.session.reconciler.account
        log.info(
            f"Account {a.identity} ({'paper' if self.folder.mode == 'paper' else a.kind}, "
            f"{'hedging' if a.hedging else 'netting'}): balance {a.balance:,.2f} {a.currency}, leverage 1:{a.leverage}."
        )
        return self.session

    def _add_trader(self, session: Session, wanted: str) -> None:
        """A symbol that cannot be had is tried again, unless the broker has none of ours or another advisor has it."""
        try:
            settings = self._settings.for_symbol(wanted)
            feed = Feed(session, settings, self._find(wanted))
            self.connection.account()
            with ExitStack() as claim:
                claim.callback(self.folder.claim_symbol(session.identity, feed.name).release)
                trader = Trader(session, settings, feed)
                session.reconciler.follow(feed.name, feed.quote.time, settings.period)
                self._held.push(claim.pop_all())
        except (LinkLost, WrongAccount, UserError):
            raise
        except Exception as error:
            self.health.failure(wanted, error)
            return
        session.now = max(session.now, feed.quote.time)
        self.traders[wanted] = trader
        self._unknown.pop(wanted, None)
        self.health.clear(wanted)

    def _find(self, wanted: str) -> str:
        try:
            return self.connection.terminal.find(wanted)
        except UserError as error:
            self.connection.account()  # it may only be another account that lacks it
            self._unknown[wanted] = str(error)
            if len(self._unknown) == len(self._retries):
                raise UserError(" ".join(self._unknown.values())) from None
            raise TerminalError(str(error)) from None


def describe(p: Position) -> str:
    return f"{p.symbol} {SIDE_NAMES[p.side]} {p.volume:g} at {p.price}, stop {p.sl}, {p.profit:+.2f} (position {p.id})"
