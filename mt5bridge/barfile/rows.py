"""A bar file's rows as columns of numbers, less the rows that hold no bar."""

from collections import Counter
from collections.abc import Iterator
from typing import TextIO

import numpy as np
import pandas as pd

from mt5bridge.barfile import times
from mt5bridge.barfile.layout import PRICES, Layout
from mt5bridge.barfile.numbers import denoise, floats
from mt5bridge.errors import UserError
from mt5bridge.timeframes import DAY

Columns = dict[str, np.ndarray]
_CHUNK = 100_000  # rows; bounds the memory that text takes


class Findings:
    """What the user should know about how the file was read."""

    def __init__(self, notes: list[str]) -> None:
        self._notes = dict.fromkeys(notes)
        self._dropped: Counter[str] = Counter()
        self._first: dict[str, int] = {}

    def note(self, sentence: str | None) -> None:
        if sentence:
            self._notes[sentence] = None

    def drop(self, columns: Columns, rows: np.ndarray, why: str) -> None:
        """Remove the marked rows from `columns`, one column at a time to spare memory."""
        if rows.any():
            self._dropped[why] += int(rows.sum())
            self._first.setdefault(why, int(columns["line"][rows].min()))
            select(columns, ~rows)

    def sentences(self) -> list[str]:
        return [*self._notes] + [
            f"Dropped {count:,} row{'s' * (count > 1)} {why} ({'from ' * (count > 1)}line {self._first[why]})."
            for why, count in self._dropped.items()
        ]


def select(columns: Columns, rows: np.ndarray) -> None:
    for name in columns:
        columns[name] = columns[name][rows]


def read_rows(text: TextIO, layout: Layout, findings: Findings) -> Iterator[tuple[int, Columns]]:
    """For each chunk, the lines read so far and its columns: line, date, seconds, the prices, volume and spread."""
    for _ in range(layout.skip):
        text.readline()
    chunks = pd.read_csv(
        text,
        sep=layout.separator,
        decimal=layout.decimal,
        header=None,
        names=range(layout.width),
        usecols=list(layout.columns.values()),
        index_col=False,
        dtype={layout.columns[name]: f"S{layout.longest + 12}" for name in ("date", "clock") if name in layout.columns},
        skipinitialspace=True,
        skip_blank_lines=False,  # so that rows count lines
        low_memory=False,
        chunksize=_CHUNK,
    )
    for chunk in chunks:
        lines = np.arange(len(chunk), dtype=np.int32) + int(chunk.index[0] + layout.skip + 1)
        cells = {name: chunk[column] for name, column in layout.columns.items()}
        yield int(lines[-1]), _convert(cells, lines, layout, findings)


def _convert(cells: dict[str, pd.Series], lines: np.ndarray, layout: Layout, findings: Findings) -> Columns:
    stamps = {name: np.ascontiguousarray(cells[name], dtype="S") for name in ("date", "clock") if name in cells}
    dates, seconds, zoned = times.parse(stamps["date"], times.DATES)
    undated = seconds == times.UNREADABLE
    if "clock" in stamps:
        _, clock, zoned = times.parse(stamps["clock"], layout.clocks)
        undated |= clock == times.UNREADABLE
        seconds = seconds // DAY * DAY + clock
    if zoned:
        findings.note("The times have a zone's offset, so they were converted to UTC.")
    values = {name: floats(cells[name], layout.decimal) for name in cells if name not in stamps}

    priced = np.logical_and.reduce([np.isfinite(values[name]) for name in PRICES])
    for row in np.flatnonzero(undated & priced):
        shown = b" ".join(column[row] for column in stamps.values()).decode(errors="replace").strip()
        if not stamps["date"][row].strip(b" :").isalpha():  # a word, such as Total, begins a row of text
            raise UserError(f"line {lines[row]}: cannot read the time {shown!r}. Write it like 2024-03-05 09:00:00.")
    for name, column in values.items():
        if (wrong := np.isinf(column) & ~undated).any():
            row = int(wrong.argmax())
            raise UserError(f"line {lines[row]}: the {name} {str(cells[name].iloc[row])!r} is no number. Correct it.")

    columns = {"line": lines, "date": dates, "seconds": seconds}
    columns |= {name: denoise(values[name]) for name in PRICES}
    for name in ("volume", "spread"):
        columns[name] = np.where(np.isnan(values[name]), 0.0, values[name]) if name in values else np.zeros(len(lines))
    if undated.any() or not priced.all():
        columns |= {"undated": undated, "priced": priced}
        select(columns, (stamps["date"] != b"") | ~np.isnan([values[name] for name in PRICES]).all(axis=0))
        findings.drop(columns, columns["undated"], "of text")
        findings.drop(columns, ~columns["priced"], "with missing prices")
        del columns["undated"], columns["priced"]
    return columns
