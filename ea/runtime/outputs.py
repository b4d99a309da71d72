"""The console, the log file and alerts. Each has its own thread, so that none can hold up trading or another."""

import logging
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from ea.live.health import alerts, log
from mt5bridge.errors import UserError

LOG_BYTES, LOG_FILES = 5_000_000, 5
_BACKLOG = 10_000  # lines that an output may fall behind before it drops new ones
_QUIET = 600.0  # seconds for which an alert that was just sent is not sent again
_PAUSES = (0, 1, 10, 60, 300, 600)  # seconds before each try to deliver an alert

Batch = list[logging.LogRecord]

log.addHandler(logging.NullHandler())  # or a late line goes to standard error, which may be blocked


class _Background(logging.Handler):
    """Hands records to `deliver` on another thread, in batches of whatever has piled up."""

    def __init__(self, deliver: Callable[[Batch], None], level: int) -> None:
        super().__init__(level)
        self._queue: queue.Queue[logging.LogRecord | None] = queue.Queue(_BACKLOG)
        self._thread = threading.Thread(target=self._work, args=(deliver,), daemon=True)
        self._thread.start()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self._queue.put_nowait(record)

    def finish(self, deadline: float) -> None:
        with suppress(queue.Full):
            self._queue.put_nowait(None)
        self._thread.join(max(0.2, deadline - time.monotonic()))

    def _work(self, deliver: Callable[[Batch], None]) -> None:
        while True:
            batch = [self._queue.get()]
            batch += [self._queue.get() for _ in range(self._queue.qsize())]
            with suppress(Exception):  # there is nowhere left to report it, and the next batch may fare better
                deliver([record for record in batch if record])
            if None in batch:
                return


class LogFile(RotatingFileHandler):
    def __init__(self, path: Path, size: int = LOG_BYTES) -> None:
        super().__init__(path, maxBytes=size, backupCount=LOG_FILES, encoding="utf-8", errors="backslashreplace")
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s"))

    def doRollover(self) -> None:
        """On Windows a viewer can hold the file. Writing then goes on in it, and the old logs stay as they are."""
        if self.stream:
            self.stream.close()
        try:
            os.replace(self.baseFilename, self.baseFilename + ".0")
            os.replace(self.baseFilename + ".0", self.baseFilename)
            super().doRollover()
        except OSError:
            self.stream = self._open()

    def write(self, batch: Batch) -> None:
        for record in batch:
            self.handle(record)


def _console(batch: Batch) -> None:
    """Selecting text in a console blocks the write. With a stream of its own, that holds up nothing else."""
    with open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, errors="replace", closefd=False) as stream:
        for record in batch:
            if getattr(record, "console", True):
                mark = "! " if record.levelno >= logging.WARNING else ""
                print(mark + record.getMessage(), file=stream)


class Channel:
    """Sends alerts to one URL through Apprise, whose log is cut off because it holds the URL."""

    def __init__(self, url: str, number: int) -> None:
        import apprise

        logging.getLogger("apprise").disabled = True
        self.name = f"Alert URL number {number}"
        self._apprise, self._sent, self._failing = apprise.Apprise(), dict[str, float](), False
        if not self._apprise.add(url):
            raise UserError(f"{self.name} is not one that Apprise knows. Check alerts.urls.")

    def notify(self, text: str) -> bool:
        return bool(self._apprise.notify(body=text, title="Expert Advisor", body_format="text"))

    def __call__(self, batch: Batch) -> None:
        """The outage that an alert is about may be the network's, so it is tried again for a while."""
        now = time.monotonic()
        self._sent = {text: at for text, at in self._sent.items() if now - at < _QUIET}
        texts = [text for text in dict.fromkeys(record.getMessage() for record in batch) if text not in self._sent]
        for pause in _PAUSES if texts else ():
            time.sleep(pause)
            if self.notify("\n".join(texts)):
                self._sent |= dict.fromkeys(texts, now)
                self._failing = False
                return
            if not self._failing:
                log.warning(f"{self.name} is not taking alerts. `ea doctor --alert` tests it.")
            self._failing = True


def channels(urls: list[str]) -> list[Channel]:
    return [Channel(url, number) for number, url in enumerate(urls, 1)]


@contextmanager
def outputs(log_file: Path, urls: list[str]) -> Iterator[None]:
    routes = [(alerts, _Background(channel, logging.INFO)) for channel in channels(urls)]
    log_file.parent.mkdir(parents=True, exist_ok=True)
    file = LogFile(log_file)
    routes += [(log, _Background(file.write, logging.DEBUG)), (log, _Background(_console, logging.INFO))]
    log.setLevel(logging.DEBUG)
    for logger, handler in routes:
        logger.addHandler(handler)
    try:
        yield
    finally:
        deadline = time.monotonic() + 3
        for logger, handler in routes:
            handler.finish(deadline)
            logger.removeHandler(handler)
        file.close()
