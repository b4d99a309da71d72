"""Opening and writing bar files."""

import csv
import gzip
import io
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import charset_normalizer
import numpy as np
import pandas as pd

from mt5bridge.barfile import times
from mt5bridge.barfile.layout import find_layout
from mt5bridge.barfile.rows import Columns, Findings, read_rows
from mt5bridge.barfile.series import check_count, to_bars
from mt5bridge.bars import Bars
from mt5bridge.errors import UserError

MAX_BARS = 20_000_000  # over 50 years of M1
_HEAD = 65_536  # the start of the file, from which its layout is worked out
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx, .ods and .zip; .xls
_WRITE_CHUNK = 100_000


class BarFile(NamedTuple):
    bars: Bars
    notes: list[str]  # sentences for the user: what was dropped, reordered or assumed


def read_bars(path: Path, day_first: bool | None = None) -> BarFile:
    """`day_first` says how to read 01/02/2024, for the files whose bars leave that open."""
    try:
        with open(path, "rb") as file:
            columns, findings = _read_columns(file)
        check_count(len(columns["line"]))
        midnights, note = times.settle(columns.pop("date"), columns["line"], day_first)
        findings.note(note)
        columns["time"] = np.add(midnights, columns.pop("seconds"), out=midnights)
        return BarFile(to_bars(columns, findings), findings.sentences())
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise UserError(f"{path}: no such file. Check the path, or save history with `ea fetch`.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error, csv.Error, pd.errors.ParserError) as error:
        raise UserError(f"{path}: the file is damaged ({str(error).strip()}). Export it again.") from None
    except OSError as error:
        raise UserError(f"{path}: cannot read it ({error.strerror}). Name a CSV file that you may open.") from None


def _read_columns(file: io.BufferedReader) -> tuple[Columns, Findings]:
    size = os.fstat(file.fileno()).st_size
    stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    head = stream.read(_HEAD) + stream.readline(_HEAD)
    head += stream.read(len(head) % 2)  # whole lines and an even length, so that no character is cut in two
    stream.seek(0)
    if head.startswith(_WORKBOOKS):
        raise UserError("it is a spreadsheet or a zip archive. Save the sheet as CSV, or unpack the archive.")
    guess = charset_normalizer.from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if guess is None:
        raise UserError("it is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8.")

    with io.TextIOWrapper(stream, "utf-8-sig" if guess.encoding == "utf_8" else guess.encoding, "replace") as text:
        sample = text.read(_HEAD)
        text.seek(0)
        layout = find_layout(sample.split("\n")[: -1 if len(sample) == _HEAD else None])
        findings = Findings(layout.notes)
        buffers: dict[tuple[str, np.dtype], bytearray] = defaultdict(bytearray)  # grow in place, unlike arrays
        for lines, chunk in read_rows(text, layout, findings):
            # The share of the file read so far foretells its length, roughly.
            if lines > MAX_BARS or lines * size / file.tell() > 1.25 * MAX_BARS:
                raise UserError(f"it has more than {MAX_BARS:,} rows. Export a shorter period or a longer timeframe.")
            for name, column in chunk.items():
                buffers[name, column.dtype].extend(column.data)
    return {name: np.frombuffer(buffer, dtype) for (name, dtype), buffer in buffers.items()}, findings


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
