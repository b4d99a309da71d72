"""The advisor's process, whose terminal is at the other end of a pipe."""

import logging
import os
from typing import Any

from ea.live.advisor import Advisor
from ea.live.reconciler import Reconciler
from ea.runtime.machine import SANDBOX_VARIABLE
from ea.settings import Settings
from mt5bridge.terminal import Terminal
from scripts.standin.remote import Remote

NEXT_POLL = "next poll"


def trade(pipe: Any, settings: Settings, identity: str | None, reconcile: bool) -> None:
    """`identity` is the account to hold to, which the supervisor likewise hands to each process that it restarts."""
    os.environ[SANDBOX_VARIABLE] = str(settings.state_dir)  # so that soaks can run side by side
    logging.basicConfig(filename=settings.state_dir / "soak.log", encoding="utf-8", level=logging.INFO)
    if not reconcile:
        Reconciler.reconcile = _trust_the_list  # type: ignore[method-assign]
    remote = Remote(pipe)
    advisor = Advisor(settings, Terminal(remote), clock=lambda: remote.seconds, identity=identity)
    while remote.ask(NEXT_POLL):
        advisor.on_tick()
    advisor.on_deinit()


def _trust_the_list(self: Reconciler) -> None:
    """As a robot does that looks at its positions and at nothing else."""
    self.sent.clear()
    self.current = True
