"""Numbers as spreadsheets show them: decimal commas, grouped thousands, currency signs, 1.5K."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from mt5bridge.errors import UserError

_BLANKS = frozenset(("", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none"))
_TRIM = " \t\xa0\u202f'\"$€£¥"
_GAP = " '\u2019\xa0\u202f"
_EXPONENTS = {"k": "e3", "m": "e6", "b": "e9"}
_NUMBER = {
    decimal: re.compile(
        rf"([+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}{_GAP}]\d{{2,3}})*[{group}{_GAP}]\d{{3}}))"
        rf"(?:[{decimal}](\d*))?(e[+-]?\d+|[kmb])?",
        re.ASCII,
    )
    for decimal, group in (".,", ",.")
}


def number(cell: str, decimal: str) -> float:
    """NaN for a cell that says there is no value, and infinity for one that is no number."""
    text = cell.strip(_TRIM).lower()
    if text in _BLANKS:
        return np.nan
    found = _NUMBER[decimal].fullmatch(text)
    if not found or not (found[1].strip("+-") or found[2]):
        return np.inf
    whole = re.sub(r"[^-\d]", "", found[1])
    return float(f"{whole}.{found[2] or 0}{_EXPONENTS.get(found[3], found[3] or '')}")


def is_number(cell: str) -> bool:
    return any(np.isfinite(number(cell, decimal)) for decimal in ".,")


def decimal_mark(prices: Iterable[str], separator: str) -> str:
    """The mark under which most of `prices` are numbers."""
    marked = [cell for cell in prices if "," in cell]
    if not marked:
        return "."
    points, commas = (sum(np.isfinite(number(cell, decimal)) for cell in marked) for decimal in ".,")
    if points == commas > 0 and separator != ";":  # spreadsheets use semicolons where the comma is the decimal mark
        raise UserError(
            f"the comma in the price {marked[0]!r} could mark decimals or thousands. "
            "Save the prices with a decimal point and no thousands separator."
        )
    return "." if points > commas else ","


def thousands_mark(prices: Iterable[str], decimal: str) -> str | None:
    """The mark that groups the digits of `prices`, if pandas can skip it."""
    return next(iter(re.findall(rf"\d([,.' ])\d{{3}}[{decimal}]", "\n".join(prices))), None)


def floats(column: pd.Series, decimal: str) -> np.ndarray:
    """As `number`, for a column that pandas has read as numbers if it could."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(np.float64)
    codes, cells = pd.factorize(column)
    return np.array([*(number(str(cell), decimal) for cell in cells), np.nan])[codes]


def denoise(prices: np.ndarray) -> np.ndarray:
    """1.0772599999999999 becomes 1.07726. No quote has as many decimals as are kept."""
    small = prices < 1000
    return prices.round(11) if small.all() else np.where(small, prices.round(11), prices.round(6))
