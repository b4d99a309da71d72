"""Ends a command whose terminal call never returns.

Such a call holds the GIL, so no Python thread can act. `faulthandler`'s timer needs none: it writes a traceback and
ends the process. The traceback goes to a small process that prints a plain message in its place.
"""

import faulthandler
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

CONNECTING = 3  # `initialize` may wait 100 s for the terminal to start and 60 s for it to be ready: 3 time-outs
_SPEAKER = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
if os.read(0, 1):
    print(sys.argv[1], file=sys.stderr, flush=True)
    sys.stdin.buffer.read()
"""
_MESSAGE = (
    "Error: A terminal call has not returned within terminal.call_timeout_seconds. The terminal may be waiting on a "
    "dialog or an update: look at it, or restart it, and try again."
)


@contextmanager
def time_limit(timeout: float) -> Iterator[Callable[[str], AbstractContextManager[None]]]:
    """Gives a watch for `Terminal`, under which a call that is overdue ends this process with exit code 1."""
    with subprocess.Popen([sys.executable, "-IS", "-c", _SPEAKER, _MESSAGE], stdin=subprocess.PIPE) as speaker:
        assert speaker.stdin
        descriptor = speaker.stdin.fileno()

        @contextmanager
        def watch(function: str) -> Iterator[None]:
            seconds = CONNECTING * timeout if function in ("initialize", "login") else timeout
            faulthandler.dump_traceback_later(seconds, file=descriptor, exit=True)
            try:
                yield
            finally:
                faulthandler.cancel_dump_traceback_later()

        yield watch
