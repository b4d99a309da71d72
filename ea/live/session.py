"""What every symbol on one account shares."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from ea.journal import Journal
from ea.live.connection import Connection
from ea.live.health import Clock, Health
from ea.live.loss_limits import LossLimits
from ea.live.orders import MaySend, OrderSender
from ea.live.reconciler import Reconciler
from ea.runtime.state_dir import StateDir
from ea.settings import Settings


class Session:
    def __init__(
        self,
        settings: Settings,
        folder: StateDir,
        connection: Connection,
        health: Health,
        clock: Clock,
        may_send: MaySend,
    ) -> None:
        self.folder, self.connection, self.terminal, self.health, self.clock = (
            folder,
            connection,
            connection.terminal,
            health,
            clock,
        )
        self.identity = str(connection.identity)
        self.now = 0  # market time: that of the newest tick from our own account
        self.journal = Journal(folder.journal(self.identity), durable=folder.mode != "demo")
        try:
            self.reconciler = Reconciler(connection, self.journal, settings, clock)
            self.loss_limits = LossLimits(settings, connection, self.journal, self.reconciler, folder, clock)
        except Exception:
            self.journal.close()
            raise
        self.sender = OrderSender(connection, self.journal, self.reconciler, health, clock, may_send)
        self._trainer = ThreadPoolExecutor(1, "trainer")  # so that slow retraining does not hold up exits
        self._training: Future[Any] | None = None

    def refresh(self) -> None:
        self.reconciler.read_positions()
        self.reconciler.reconcile(self.now)

    def train(self, fit: Callable[[], Any], patience: float | None) -> Future[Any]:
        """Waits up to `patience` real seconds, and not at all behind another symbol's slow training."""
        queued = self._training and not self._training.done()
        self._training = self._trainer.submit(fit)
        wait([self._training], 0 if queued and patience else patience)
        return self._training

    def close(self) -> None:
        self._trainer.shutdown(wait=False, cancel_futures=True)
        self.journal.close()
