"""What every symbol on one account shares."""

from dataclasses import dataclass

from ea.journal import Journal
from ea.live.connection import Connection
from ea.live.controls import Controls
from ea.live.health import Clock, Health
from ea.live.loss_limits import LossLimits
from ea.live.orders import OrderSender
from ea.live.reconciler import Reconciler
from ea.live.trainer import Trainer


@dataclass
class Session:
    controls: Controls
    connection: Connection
    health: Health
    clock: Clock
    journal: Journal
    reconciler: Reconciler
    loss_limits: LossLimits
    sender: OrderSender
    trainer: Trainer
    replay: bool

    def __post_init__(self) -> None:
        self.terminal, self.refresh, self.train = self.connection.terminal, self.reconciler.refresh, self.trainer.run
