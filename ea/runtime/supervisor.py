"""`ea run`: keeps a trading process alive, and does its printing, logging and alerting.

A terminal call can hang for ever while it holds the GIL, so only another process can notice and end it.
"""

import gc
import logging
import math
import multiprocessing
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from ea import COLLECT_EVERY
from ea.live.health import Backoff, alerts, log
from ea.runtime.child_process import STOP_SIGNALS, Job, deaf_to_ctrl_c, die_with_parent
from ea.runtime.outputs import outputs
from ea.runtime.state_dir import StateDir
from ea.settings import Settings
from mt5bridge.errors import UserError

_LOOK = 0.25  # seconds between looks at the trading process
_CONNECTING = 3  # `initialize` may wait 100 s for the terminal to start and 60 s for it to be ready: 3 time-outs
_COMPUTING = 900.0  # seconds that training and the verdict may take between two terminal calls
_STEADY = 60.0  # seconds of life after which a restart is immediate again
_GRACE = 1.0  # seconds for which a stop waits on anything but an order

_NO_CALL, _READ, _CONNECT, _SEND = range(4)
_CALLS = {"initialize": _CONNECT, "order_send": _SEND}


@dataclass(frozen=True)
class Assignment:
    """What a trading process is started with."""

    settings: Settings
    mode: str
    identity: str | None  # a restart must not follow the terminal to another account
    close_all: bool  # close our positions and stop, with no entries
    pipe: Any  # carries (kind, ...) tuples to the supervisor, and the word to stop from it
    pulse: Any  # shared memory: the terminal calls begun and ended, and the kind of the one under way

    @contextmanager
    def watch(self, function: str) -> Iterator[None]:
        self.pulse[:] = self.pulse[0] + 1, _CALLS.get(function, _READ)
        try:
            yield
        finally:
            self.pulse[:] = self.pulse[0] + 1, _NO_CALL


def _work(assignment: Assignment) -> None:
    die_with_parent()
    for number in STOP_SIGNALS:  # Ctrl+C reaches both processes, and the supervisor decides when this one stops
        signal.signal(number, signal.SIG_IGN)
    gc.set_threshold(COLLECT_EVERY)
    from ea.runtime.worker import work  # pandas and numba are loaded here only

    work(assignment)


class Supervisor:
    def __init__(self, settings: Settings, mode: str) -> None:
        self._settings, self._mode = settings, mode
        self._deadline: float | None = None  # of a run that only closes positions
        self._folder = StateDir(settings, mode)
        self._identity: str | None = None
        self._stops = 0  # how often the user has asked
        self._ending: str | None = None  # from the trading process: empty for a clean stop, or the user's mistake
        self._job = Job()

    def close_all(self, seconds: float) -> bool:
        """Runs with no entries until our positions are closed, or for `seconds`. Returns whether they are."""
        self._deadline, request = time.monotonic() + seconds, self._folder.run.close_all
        request.parent.mkdir(parents=True, exist_ok=True)
        request.touch()
        try:
            self.run()
            return not request.exists()
        finally:
            request.unlink(missing_ok=True)

    def run(self) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, self._on_signal)
        run, restart = self._folder.run, Backoff(time.monotonic, 0.25, 60)
        self._folder.create()
        with run.claim(), outputs(self._folder.log, self._settings.alerts.all_urls()):
            while not self._stops and self._ending is None:
                run.beat({"state": "starting"})
                began = time.monotonic()
                failure = self._supervise()
                if self._ending is None and not self._stops:
                    alerts.error(f"{failure} Restarting it.")
                    run.beat({"state": "restarting", "problems": [failure]})
                if time.monotonic() - began > _STEADY:
                    restart.reset()
                restart.tried()
                while not (restart.due() or self._stops or self._ending is not None):
                    time.sleep(0.05)
            if self._ending is None:
                log.warning("Stopped without a last look at the account. The next start settles any order in doubt.")
                if held := run.heartbeat().get("positions"):
                    log.info(f"Left open when last seen, in the broker's care: {'; '.join(held)}.")
            run.beat(run.heartbeat() | {"state": "stopped", "problems": [self._ending] if self._ending else []})
            if self._ending:
                # The command prints it, so it goes to the log and the alerts only.
                alerts.error("Stopped: %s", self._ending, extra={"console": False})
                raise UserError(self._ending)

    def _on_signal(self, *_: object) -> None:
        self._stops += 1

    def _supervise(self) -> str:
        """Runs one trading process to its end, and says what went wrong if anything did."""
        context = multiprocessing.get_context("spawn")
        (pipe, theirs), pulse = context.Pipe(), context.RawArray("q", 2)
        assignment = Assignment(self._settings, self._mode, self._identity, bool(self._deadline), theirs, pulse)
        process = context.Process(target=_work, args=(assignment,), name="trader")
        with deaf_to_ctrl_c():
            process.start()
        theirs.close()
        self._job.add(process.sentinel)
        try:
            failure = self._watch(pipe, pulse)
            process.join(0 if failure or self._ending is not None else 2)
            return failure or f"The trading process ended unexpectedly (exit code {process.exitcode})."
        finally:
            process.kill()
            process.join()
            pipe.close()

    def _watch(self, pipe: Any, pulse: Any) -> str:
        """Returns when the process has ended, or with the reason why it must be killed."""
        calls, still, told, explained = 0, 0.0, math.inf, False
        with suppress(EOFError, OSError):
            while self._ending is None:
                before = time.monotonic()
                if self._deadline and before > self._deadline and not self._stops:
                    self._stops = 1
                if self._stops and told == math.inf:
                    told = before
                    pipe.send("stop")
                with suppress(InterruptedError):  # Ctrl+C, on Windows
                    if pipe.poll(_LOOK):
                        self._take(*pipe.recv())
                call, count = pulse[1], pulse[0]  # against the order of writing, so a new call never looks old
                # Time for which the computer slept is not time for which the call hung.
                still = still + min(time.monotonic() - before, 4 * _LOOK) if count == calls else 0.0
                calls = count
                stuck = min(still, before - told) > _GRACE
                if self._stops > 1 or (stuck and call != _SEND):
                    return "The trading process was stopped by force."
                if stuck and not explained:
                    explained = True
                    log.info("Waiting for the broker's answer to an order. Press Ctrl+C again to stop without it.")
                if failure := self._overdue(call, still):
                    return failure
        return ""

    def _overdue(self, call: int, still: float) -> str:
        """`still` is the seconds since a terminal call last began or ended."""
        timeout = self._settings.terminal.call_timeout_seconds
        if call != _NO_CALL and still > (_CONNECTING * timeout if call == _CONNECT else timeout):
            return f"A terminal call has not returned for {still:.0f} s, so the trading process was killed."
        if still > max(_COMPUTING, _CONNECTING * timeout):
            return f"The trading process has not called the terminal for {still:.0f} s, so it was killed."
        return ""

    def _take(self, kind: str, *content: Any) -> None:
        if kind == "log":
            name, level, text = content
            logging.getLogger(name if name == alerts.name else log.name).log(level, "%s", text)
        elif kind == "account":
            self._identity = content[0]
        else:
            self._ending = content[0]
