"""Ties the trading process to its supervisor: Ctrl+C is left to the supervisor, and the process dies with it.

The trading process cannot see to its own end: a terminal call that hangs holds the GIL, and with it every thread.
"""

import ctypes
import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker

from ea import COLLECT_EVERY

STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP")]

_PR_SET_PDEATHSIG = 1
_EXTENDED_LIMITS, _LIMITS_SIZE, _FLAGS_OFFSET = 9, 144, 16  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64-bit Windows
_KILL_ON_JOB_CLOSE, _SILENT_BREAKAWAY = 0x2000, 0x1000  # a terminal that the process starts must outlive it


@contextmanager
def deaf_to_ctrl_c() -> Iterator[None]:
    """Ignores Ctrl+C. A process that is started meanwhile inherits this, from before its first line runs."""
    if sys.platform == "win32":
        ctypes.WinDLL("kernel32").SetConsoleCtrlHandler(None, True)
    else:
        resource_tracker.ensure_running()  # or it starts along with the process, and unblocks the signals
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        if sys.platform == "win32":
            ctypes.WinDLL("kernel32").SetConsoleCtrlHandler(None, False)
        else:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def enter_child() -> None:
    """Prepares the child: it leaves every signal to its parent and, on Linux, dies with it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    gc.set_threshold(COLLECT_EVERY)


class ProcessGroup:
    """Kills the processes added to it when this one ends, however it ends. It acts only on Windows."""

    def __init__(self) -> None:
        if sys.platform == "win32":
            self._kernel = ctypes.WinDLL("kernel32")
            self._kernel.CreateJobObjectW.restype = ctypes.c_void_p
            self._job = ctypes.c_void_p(self._kernel.CreateJobObjectW(None, None))
            limits = ctypes.create_string_buffer(_LIMITS_SIZE)
            ctypes.c_uint32.from_buffer(limits, _FLAGS_OFFSET).value = _KILL_ON_JOB_CLOSE | _SILENT_BREAKAWAY
            self._kernel.SetInformationJobObject(self._job, _EXTENDED_LIMITS, limits, _LIMITS_SIZE)

    def add(self, process_handle: int) -> None:
        if sys.platform == "win32":
            self._kernel.AssignProcessToJobObject(self._job, ctypes.c_void_p(process_handle))
