"""One symbol's prices, and whether they are fresh enough to trade on."""

from ea.live.health import Backoff, log
from ea.live.session import Session
from ea.reasons import Reason
from ea.settings import Settings
from mt5bridge.errors import TerminalError
from mt5bridge.records import Quote
from mt5bridge.timeframes import span


class Feed:
    def __init__(self, session: Session, settings: Settings, name: str) -> None:
        self.name, self.period = name, settings.period
        self.symbol = session.terminal.symbol(name)
        self.quote = session.terminal.quote(name)
        self.forming = 0  # when the newest bar opened
        self.stale: Reason | None = None  # why the prices are not to be traded on, if they are not
        self._session, self._patience = session, settings.terminal.stale_seconds
        self._moved = session.clock()
        self._resync = Backoff(session.clock, 5, 300)

    def read_quote(self) -> Quote:
        quote = self._session.terminal.quote(self.name)
        if quote != self.quote:
            self.quote, self._moved = quote, self._session.clock()
        return quote

    def read_symbol(self) -> None:
        """Brokers change stop levels and trade modes during the day."""
        self.symbol = self._session.terminal.symbol(self.name)

    def look(self) -> None:
        """The tick is read first, so a bar that is behind it has really fallen behind."""
        try:
            quote = self.read_quote()
            self.forming = self._session.terminal.forming_bar(self.name, self.period)
            if quote.time >= self.forming + self.period:
                behind = span(quote.time - self.forming)
                raise TerminalError(f"no entries: the bars are stale; the newest opened {behind} before the last tick")
        except TerminalError as error:
            self.stale = Reason("no_price", error=str(error))
            self._resynchronise()
            raise
        quiet = self._session.clock() - self._moved
        if quiet <= self._patience:
            self.stale = None
            self._resync.reset()
            return
        # A closed market looks the same as a dead feed, so this is no alert and no cause to reconnect.
        was, self.stale = self.stale, Reason("stale_price", quiet=quiet, since=quote.time)
        if not was:
            log.info(f"{self.name}: {self.stale}. The market may be closed.")
        self._resynchronise()

    def _resynchronise(self) -> None:
        if self._resync.due():
            self._resync.tried()
            self._session.terminal.select(self.name)
