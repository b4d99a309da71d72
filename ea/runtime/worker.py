"""The trading process. This is the one place that chooses between the real terminal and a paper account."""

import gc
import logging
import multiprocessing
import os
import threading
from contextlib import suppress
from typing import Any, NoReturn

from ea.compiling import announce_compiling
from ea.data.dataset import costs_for
from ea.live.advisor import Advisor
from ea.live.health import log
from ea.runtime.polling import poll_until
from ea.runtime.state_dir import StateDir
from ea.runtime.supervisor import Assignment
from ea.settings import Settings
from mt5bridge.errors import UserError
from mt5bridge.terminal import Terminal, real_module

_BEAT = 1.0  # seconds
_COLLECT_EVERY = 2000  # new objects: often, so that each collection is short


class _Upstream(logging.Handler):
    """The pipe to the supervisor."""

    def __init__(self, pipe: Any) -> None:
        super().__init__()
        self._pipe, self._sending = pipe, threading.Lock()

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", record.name, record.levelno, self.format(record))

    def send(self, *message: object) -> None:
        with self._sending, suppress(OSError):
            self._pipe.send(message)

    def end(self, mistake: str = "") -> NoReturn:
        self.send("end", mistake)
        os._exit(0)  # everything is already saved, and a training thread must not be waited for


def work(assignment: Assignment) -> None:
    upstream = _Upstream(assignment.pipe)
    logging.getLogger().addHandler(upstream)
    logging.captureWarnings(True)
    log.setLevel(logging.DEBUG)
    announce_compiling(log.info)
    try:
        _Worker(assignment, upstream).run()
    except UserError as error:
        upstream.end(str(error))
    except Exception:
        log.exception("The trading process failed:")
        os._exit(1)
    upstream.end()


class _Worker:
    def __init__(self, assignment: Assignment, upstream: _Upstream) -> None:
        self._assignment, self._upstream = assignment, upstream
        settings, module = assignment.settings, real_module()
        self._advisor = Advisor(
            settings,
            Terminal(_paper(module, settings) if assignment.mode == "paper" else module, assignment.watch),
            assignment.mode,
            identity=assignment.identity,
            may_send=self._may_send,
            entries=not assignment.close_all,
        )
        self._identity = assignment.identity
        self._stop = threading.Event()
        self._mistake: UserError | None = None

    def run(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        self._advisor.on_init()
        gc.freeze()  # a full collection of what the libraries loaded would cost tens of milliseconds at a new bar
        gc.set_threshold(_COLLECT_EVERY)
        poll_until(self._stop.wait, {self._poll: self._assignment.settings.poll_seconds, self._beat: _BEAT})
        self._advisor.on_deinit()
        if self._mistake:
            raise self._mistake

    def _listen(self) -> None:
        """The supervisor's word to stop, or the end of the pipe if it has died."""
        with suppress(EOFError, OSError):
            self._assignment.pipe.poll(None)
        self._stop.set()

    def _may_send(self, kind: str) -> bool:
        """A stop bars only entries: the poll under way may still have to give a new position its stop."""
        self._name_account()
        supervisor = multiprocessing.parent_process()
        return bool(supervisor and supervisor.is_alive()) and not (kind == "open" and self._stop.is_set())

    def _name_account(self) -> None:
        if self._identity != self._advisor.connection.identity:
            self._identity = self._advisor.connection.identity
            self._upstream.send("account", self._identity)

    def _poll(self) -> None:
        try:
            self._advisor.on_tick()
        except UserError as error:
            self._mistake = error
            self._stop.set()
        self._name_account()
        if self._assignment.close_all and not self._advisor.folder.run.close_all.exists():
            self._stop.set()

    def _beat(self) -> None:
        """It shares the polls' thread, so it stops when they do."""
        self._advisor.folder.run.beat({"state": "running", **self._advisor.snapshot()})


def _paper(module: Any, settings: Settings) -> Any:
    from mt5bridge.paper import PaperTerminal

    real = Terminal(module)

    def costs(name: str) -> Any:
        return costs_for(settings.for_symbol(name).costs, real.symbol(name), real.quote(name).bid)

    folder = StateDir(settings, "paper").paper
    return PaperTerminal(module, folder, deposit=settings.account.deposit, costs=costs, describe=real.priced_symbol)
