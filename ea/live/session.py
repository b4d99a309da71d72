"""What every symbol on one account shares."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from ea.live.books import Books
from ea.live.desk import Desk, MaySend
from ea.live.folder import Folder
from ea.live.guard import Guard
from ea.live.journal import Journal
from ea.live.link import Link
from ea.live.troubles import Clock, Troubles
from ea.settings import Settings


class Session:
    def __init__(
        self,
        settings: Settings,
        folder: Folder,
        link: Link,
        troubles: Troubles,
        clock: Clock,
        may_send: MaySend,
    ) -> None:
        self.folder, self.link, self.terminal, self.troubles, self.clock = folder, link, link.terminal, troubles, clock
        self.identity = str(link.identity)
        self.now = 0  # market time: that of the newest tick from our own account
        self.journal = Journal(folder.journal(self.identity), durable=folder.mode != "demo")
        try:
            self.books = Books(link, self.journal, settings, clock)
            self.guard = Guard(settings, link, self.journal, self.books, folder, clock)
        except Exception:
            self.journal.close()
            raise
        self.desk = Desk(link, self.journal, self.books, troubles, clock, may_send)
        self._trainer = ThreadPoolExecutor(1, "trainer")  # so that slow retraining does not hold up exits
        self._training: Future[Any] | None = None

    def refresh(self) -> None:
        self.books.read_positions()
        self.books.reconcile(self.now)

    def train(self, fit: Callable[[], Any], patience: float | None) -> Future[Any]:
        """Waits up to `patience` real seconds, and not at all behind another symbol's slow training."""
        queued = self._training and not self._training.done()
        self._training = self._trainer.submit(fit)
        wait([self._training], 0 if queued and patience else patience)
        return self._training

    def close(self) -> None:
        self._trainer.shutdown(wait=False, cancel_futures=True)
        self.journal.close()
