"""Writes bar files."""

import gzip
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from mt5bridge.bars import Bars
from mt5bridge.errors import UserError

_WRITE_CHUNK = 100_000


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"{path}: cannot write it ({error.strerror}). Close any program that has it open, or choose another path."
        ) from None


def write_bars(path: Path, bars: Bars) -> None:
    """Gzipped if the name ends in .gz. The same bars always give the same bytes."""
    with replacing(path) as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
                packed.writelines(_csv(bars))
        else:
            file.writelines(_csv(bars))


def _csv(bars: Bars) -> Iterator[bytes]:
    yield b"time,open,high,low,close,tick_volume,spread\n"
    row = "%s" + ",%.15g" * 6 + "\n"
    for start in range(0, len(bars), _WRITE_CHUNK):
        part = bars[start : start + _WRITE_CHUNK]
        columns = (part.time.astype("datetime64[s]").astype(str), part.open, part.high, part.low, part.close)
        values = zip(*(column.tolist() for column in (*columns, part.volume, part.spread)), strict=True)
        yield "".join(map(row.__mod__, values)).replace("T", " ").encode()
