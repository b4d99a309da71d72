"""Hears every way in which the user or the system asks `ea run` to stop."""

import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ea.runtime.child_process import STOP_SIGNALS

_CLOSED = "its console was closed"
_BY_SIGNAL = {"SIGHUP": _CLOSED, "SIGTERM": "the system asked it to end"}
_BY_CONSOLE_EVENT = {2: _CLOSED, 5: "the user is logging off", 6: "Windows is shutting down"}


class StopRequests:
    def __init__(self) -> None:
        self.count = 0  # the first asks for a clean stop, and the second for one at once
        self._cause = ""

    def take_cause(self) -> str:
        """Gives, once, the cause of a stop that its owner may not know of: any but Ctrl+C."""
        cause = self._cause
        if cause:
            self._cause = ""
        return cause

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Only the main thread can hear signals. On another, the program around it decides when to stop."""
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in STOP_SIGNALS:
                    if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                        stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
                stack.enter_context(self._console_events())
            yield

    def _on_signal(self, number: int, _: object) -> None:
        self._ask(_BY_SIGNAL.get(signal.Signals(number).name, ""))

    def _ask(self, cause: str) -> None:
        if not self.count:
            self._cause = cause
        self.count = max(self.count, 1) if cause == _CLOSED else self.count + 1  # a closing console signals twice

    @contextmanager
    def _console_events(self) -> Iterator[None]:
        """Windows ends the process when the handler returns, or after five seconds, so the handler waits for us."""
        if sys.platform != "win32":
            yield
        else:
            finished, kernel = threading.Event(), ctypes.WinDLL("kernel32")

            @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)
            def handler(event: int) -> bool:
                if event in _BY_CONSOLE_EVENT:
                    self._ask(_BY_CONSOLE_EVENT[event])
                    finished.wait()
                return event in _BY_CONSOLE_EVENT

            kernel.SetConsoleCtrlHandler(handler, True)
            try:
                yield
            finally:
                finished.set()
                kernel.SetConsoleCtrlHandler(handler, False)
