"""Writes bar files."""

import gzip
from collections.abc import Iterator
from pathlib import Path

from mt5bridge.atomic import replacing
from mt5bridge.bars import Bars

_WRITE_CHUNK = 100_000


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
