"""The state folder: where things are kept, and the files through which commands talk to a running advisor."""

import json
import os
import re
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from ea.runtime.machine import MachineLock, machine_name
from ea.settings import Settings
from mt5bridge.atomic import write_file
from mt5bridge.errors import UserError
from mt5bridge.symbol_names import listed_twice


def file_name(*parts: object) -> str:
    """A name that any file system takes. The checksum keeps apart names that differ only in what was replaced."""
    text = "-".join(map(str, parts))
    return f"{re.sub(r'[^A-Za-z0-9-]', '_', text)[:80]}-{zlib.crc32(text.encode()):08x}"


def hold(path: Path, refusal: str, wait: float = 2.0) -> BaseFileLock:
    """The system frees a lock when its process dies. The wait covers a process that is dying, and `ea status`."""
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=wait)
    except Timeout:
        raise UserError(refusal) from None
    return lock


class Run:
    """The files of one `ea run`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.close_all = path / "close-all"  # while it exists, the advisor closes our positions; then it removes it

    def claim(self) -> BaseFileLock:
        self.path.mkdir(parents=True, exist_ok=True)
        return hold(self.path / "lock", "An advisor with these settings is already running. See `ea status`.")

    def running(self) -> bool:
        if not self.path.is_dir():
            return False
        try:
            hold(self.path / "lock", "", wait=0).release()
        except UserError:
            return True
        return False

    def beat(self, facts: dict[str, Any]) -> None:
        """On Windows a reader can block the replacement. The old file then stands until the next beat."""
        with suppress(UserError):
            write_file(
                self.path / "heartbeat.json",
                json.dumps({"time": time.time(), "pid": os.getpid(), **facts}),
                durable=False,
            )

    def heartbeat(self) -> dict[str, Any]:
        for _ in range(5):
            with suppress(OSError, ValueError):
                return json.loads((self.path / "heartbeat.json").read_text(encoding="utf-8"))
            time.sleep(0.01)
        return {}


class StateDir:
    def __init__(self, settings: Settings, mode: str = "live") -> None:
        """`mode` is live, paper or demo."""
        self.root, self.mode, self._magic = settings.state_dir, mode, settings.magic
        self.log = self.root / f"{mode}-{self._magic}.log"
        self.paper = self.root / f"paper-account-{self._magic}"
        self.run = Run(self.root / "runs" / file_name(mode, self._magic, *sorted(settings.symbols)))
        self._symbols, self._claims = settings.symbols, dict[str, MachineLock]()
        self._paused = self.root / f"paused-{self._magic}"
        self._resumed = self.root / f"resumed-{self._magic}"

    def create(self) -> None:
        """Also refuses one that is there but cannot be written."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.root).close()
        except OSError as error:
            raise UserError(
                f"The state folder {self.root} cannot be written ({error.strerror}). Make it a folder that you may "
                "write to, or set state_dir."
            ) from None

    def runs(self) -> list[Run]:
        """Those with our magic number, in any mode and on any symbols."""
        return [Run(path) for path in sorted(self.root.glob(f"runs/*-{self._magic}-*"))]

    def journal(self, identity: str) -> Path:
        return self.root / file_name(identity) / f"{self.mode}-{self._magic}.sqlite"

    def journals(self, mode: str = "*") -> list[Path]:
        """Those of every account, the last written first."""

        def written(path: Path) -> float:
            return max(file.stat().st_mtime for file in (path, path.with_name(f"{path.name}-wal")) if file.exists())

        return sorted(self.root.glob(f"*/{mode}-{self._magic}.sqlite"), key=written, reverse=True)

    def other_magics(self, identity: str) -> list[int]:
        """The other magic numbers that have a journal of this account and mode."""
        numbers = (path.stem.partition("-")[2] for path in self.journal(identity).parent.glob(f"{self.mode}-*.sqlite"))
        return sorted({int(number) for number in numbers if number.isdecimal()} - {self._magic})

    def claim_symbol(self, identity: str, symbol: str, wait: float = 2.0, magic: int | None = None) -> MachineLock:
        """Locks a symbol of an account against other advisors. The wait covers one that is dying."""
        magic = magic or self._magic
        place = "" if self.mode == "live" else self.root.resolve()  # a live account is the same from any folder
        ours = self._claims.get(name := machine_name(self.mode, place, identity, symbol, magic))
        if ours and ours.held:
            raise listed_twice(symbol, self._symbols)
        if not (lock := MachineLock.take(name, wait)):
            raise UserError(
                f"Another advisor is already running on {symbol}, account {identity}, with magic number {magic}. "
                "Stop it, or give this one its own `magic`."
            )
        self._claims[name] = lock
        return lock

    @property
    def close_all_asked(self) -> bool:
        return self.run.close_all.exists()

    def closed_all(self, closed: list[str]) -> None:
        """Ends the request, once none of our positions is open. `closed` describes those that were."""
        self.run.close_all.unlink(missing_ok=True)

    @property
    def paused(self) -> bool:
        return self._paused.exists()

    def pause(self) -> None:
        self.create()
        self._paused.touch()

    def resume(self) -> None:
        self.create()
        write_file(self._resumed, str(time.time_ns()))
        self._paused.unlink(missing_ok=True)

    def last_resume(self) -> str:
        """Changes with each `ea resume`."""
        return self._resumed.read_text(encoding="utf-8") if self._resumed.exists() else ""
