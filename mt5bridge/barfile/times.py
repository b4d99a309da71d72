"""Dates and times of day, in the spellings that terminals, data vendors and spreadsheets use.

pandas is quick only on ISO dates. Cells that differ in their digits alone have their fields in the same places, so one
cell of each shape is matched, and the rest is arithmetic on columns of bytes.
"""

import re
from collections.abc import Sequence

import numpy as np

from mt5bridge.errors import UserError
from mt5bridge.timeframes import DAY, HOUR, MINUTE

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.]?(?P<minute>\d\d)|(?=[- ]*[ap]\.?m))"  # an hour alone needs its AM or PM
    r"(?:[:.]?(?P<second>\d\d)(?:[.,:]?(?P<tenth>\d)\d*)?)?(?:[- ]*(?P<half>[ap]\.?m\.?))?"
    r" *(?:z|utc|gmt)? *(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
)
_DATES = (
    r"(?P<year>\d{4})[-./ ](?P<month>\d\d?)[-./ ](?P<day>\d\d?)",
    r"(?P<either>\d\d?)[-./] ?(?P<other>\d\d?)[-./] ?(?P<year>\d{4}|\d\d)\.?",
    rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/, ]*(?P<year>\d{{4}}|\d\d)",
    rf"{_MONTH}[-/ ](?P<day>\d\d?)(?:st|nd|rd|th)?[-/, ]+(?P<year>\d{{4}}|\d\d)",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ](?P<day>\d\d?)",
)
_PACKED = r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)"


def _patterns(*texts: str) -> tuple[re.Pattern[str], ...]:
    return tuple(re.compile(text, re.IGNORECASE | re.ASCII) for text in texts)


Patterns = Sequence[re.Pattern[str]]
DATES = _patterns(
    *(rf"{_WEEKDAY}{date}(?:(?:[T_]|,? +){_CLOCK})?" for date in _DATES),
    rf"{_PACKED}(?:[T_ ]*{_CLOCK})?",
    r"(?P<epoch>\d{9,10})(?:\d{3}){0,3}(?:[.,]\d+)?",  # seconds to nanoseconds
    r"(?P<serial>[2-6]\d{4})(?:[.,](?P<fraction>\d{1,12})\d*)?",  # a spreadsheet's count of days
)
CLOCKS = _patterns(rf"(?=.*(?::|[ap]\.?m)){_CLOCK}")
# Times of day kept as numbers, whose leading zeros may be gone.
HHMMSS = _patterns(r"(?P<hour>\d{0,2}?)(?P<minute>\d{0,2}?)(?P<second>\d\d?)")
HHMM = _patterns(r"(?P<hour>\d{0,2}?)(?P<minute>\d\d?)")

UNREADABLE = np.iinfo(np.int64).min
_EPOCH = 1970_01_01
_EPOCH_SERIAL = 25_569


def match(cell: str, patterns: Patterns) -> re.Match[str] | None:
    text = re.sub(r"[^!-~]", " ", cell)  # spreadsheets put no-break spaces in times
    start, end = len(text) - len(text.lstrip(" '\"")), len(text.rstrip(" '\""))
    return next(filter(None, (pattern.fullmatch(text, start, end) for pattern in patterns)), None)


def parse(cells: np.ndarray, patterns: Patterns) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each byte string's date, its seconds past that date or UNREADABLE, and whether any had a zone's offset.

    A date is the number YYYYMMDD. It is negative, with the two fields in the written order, where day and month are
    not told apart; `settle` does that.
    """
    dates, seconds, zoned = np.zeros(len(cells), np.int32), np.full(len(cells), UNREADABLE), False
    letters = cells.view(np.uint8).reshape(len(cells), -1)
    for rows in _by_shape(letters):
        if found := match(cells[rows][0].decode("latin-1"), patterns):
            dates[rows], seconds[rows] = _read(letters[rows], found)
            zoned |= bool(found.groupdict().get("sign"))
    return dates, seconds, zoned


def _by_shape(letters: np.ndarray) -> list:
    shapes = letters - np.uint8(ord("0"))
    shapes *= shapes > 9  # every digit becomes 0
    if np.array_equal(shapes[1:], shapes[:-1]):
        return [slice(None)]
    keys = shapes.view(f"S{letters.shape[1]}").ravel()
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    kinds = np.repeat(np.unique(keys[starts], return_inverse=True)[1], np.diff(starts, append=len(keys)))
    return np.split(np.argsort(kinds, kind="stable"), np.cumsum(np.bincount(kinds))[:-1])


def from_epoch(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """As `parse`, for times that pandas has read as whole numbers, which is quicker."""
    for _ in range(3):  # nanoseconds to seconds
        if counts.max() >= 10**11:
            counts = np.where(counts >= 10**11, counts // 1000, counts)
    seconds = np.where((counts >= 10**8) & (counts < 10**10), counts, UNREADABLE)
    return np.full(len(counts), _EPOCH, np.int32), seconds, False


def from_datetimes(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dates and seconds of `parse`, for a table's column of times. NaT is the same number as UNREADABLE."""
    return np.full(len(moments), _EPOCH, np.int32), moments.astype("datetime64[s]").view(np.int64)


def _read(letters: np.ndarray, found: re.Match[str]) -> tuple[np.ndarray | int, np.ndarray]:
    has = {name: text.lower() for name, text in found.groupdict().items() if text}

    def number(name: str) -> np.ndarray:
        value: np.ndarray = np.zeros(len(letters), np.int64 if len(has.get(name, "")) > 4 else np.int32)
        for place in range(*found.span(name)) if name in has else ():
            value *= 10
            value += letters[:, place] & 15
        return value

    if "epoch" in has:
        return _EPOCH, number("epoch")
    if "serial" in has:
        minutes = np.rint(number("fraction") / 10 ** len(has.get("fraction", "")) * (DAY // MINUTE)).astype(np.int64)
        return _EPOCH, (number("serial") - _EPOCH_SERIAL) * DAY + minutes * MINUTE

    hour, minute, second = number("hour"), number("minute"), number("second")
    valid = (hour <= (12 if "half" in has else 23)) & (minute < 60) & (second < 60)
    if "half" in has:
        hour = hour % 12 + 12 * has["half"].startswith("p")
    seconds = hour * HOUR + minute * MINUTE + second
    if "tenth" in has:
        seconds += number("tenth") >= 5
    if "sign" in has:
        seconds -= int(has["sign"] + "1") * (number("zone_hour") * HOUR + number("zone_minute") * MINUTE)

    year = number("year")
    if len(has.get("year", "")) == 2:
        year += np.where(year < 70, 2000, 1900)
    if "either" in has:
        date = -(year * 10_000 + number("either") * 100 + number("other"))
    else:
        month = _MONTHS.index(has["name"]) + 1 if "name" in has else number("month")
        date = year * 10_000 + month * 100 + number("day")
    return date, np.where(valid, seconds, np.int64(UNREADABLE))


def settle(dates: np.ndarray, lines: np.ndarray, day_first: bool | None) -> tuple[np.ndarray, str | None]:
    """The midnights of `parse`'s dates, and a note if the order of day and month was worked out from the bars."""
    starts = np.flatnonzero(np.append(True, dates[1:] != dates[:-1]))
    written, unsure = np.abs(dates[starts]).astype(np.int64), dates[starts] < 0
    year, either, other = written // 10_000, written // 100 % 100, written % 100
    if unsure.all() and len(year) > 2 and np.mean(year[1:] != year[:-1]) > 0.5:
        raise UserError(f"line {lines[0]}: the dates seem to begin with the year. Write it with four digits.")
    orders = (True, False) if day_first is None and unsure.any() else (bool(day_first),)
    readings = {
        order: _days(year, np.where(unsure & order, other, either), np.where(unsure & order, either, other))
        for order in orders
    }

    def place(run: int) -> str:
        fields = (either[run], other[run], year[run]) if unsure[run] else (year[run], either[run], other[run])
        return f"line {lines[starts[run]]}: {'/'.join(f'{field:02}' for field in fields)}"

    possible = {order: days for order, days in readings.items() if days.min() != UNREADABLE}
    if not possible:
        run = max(int(days.argmin()) for days in readings.values())
        if unsure[run] and day_first is not None:
            raise UserError(f"{place(run)} is no date with `data.day_first: {str(day_first).lower()}`. Remove that.")
        raise UserError(f"{place(run)} is no date, or not in the order of the dates above it. Correct that line.")

    order, *rival = sorted(possible, key=lambda order: _holes(possible[order]))
    if rival and _holes(possible[order]) == _holes(possible[rival[0]]) and (unsure & (either != other)).any():
        raise UserError(
            f"{place(int(np.argmax(unsure & (either != other))))} could have the day or the month first. "
            "Set `data.day_first: true` or `false`."
        )
    note = f"Read the dates with the {'day' if order else 'month'} first: the other order does not fit the bars."
    return np.repeat(possible[order] * DAY, np.diff(starts, append=len(dates))), note if len(orders) > 1 else None


def _days(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    next_months = months + np.timedelta64(1, "M")
    first, following = (start.astype("datetime64[D]").astype(np.int64) for start in (months, next_months))
    valid = (year >= 1800) & (year < 2200) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(valid, first + day - 1, UNREADABLE)


def _holes(days: np.ndarray) -> int:
    """The gaps that no weekend or holiday explains. Monthly bars have none."""
    gaps = np.diff(np.unique(days))
    monthly = len(gaps) >= 12 and 28 <= gaps.min() <= gaps.max() <= 31
    return 0 if monthly else int((gaps > 14).sum())
