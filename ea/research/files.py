"""The CSV files that commands write."""

import io
from contextlib import nullcontext
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from mt5bridge.atomic import replacing

_MONEY = ("commission", "swap", "profit", "net")
_TRADE_COLUMNS = ("symbol", "side", "volume", "open_time", "open_price", "close_time", "close_price", "exit", *_MONEY)


def trades_table(trades: pd.DataFrame) -> pd.DataFrame:
    """The trades of a journal or of a backtest, with the columns that users get."""
    table = trades.assign(commission=trades.open_commission + trades.close_commission)
    table = table.assign(net=table.profit + table.swap + table.commission, side=np.where(table.side > 0, "buy", "sell"))
    numbers = (*_MONEY, "volume", "open_price", "close_price")
    table = table.assign(**{name: table[name].astype(float).round(8) + 0.0 for name in numbers})
    return table.sort_values(["open_time", "symbol"], kind="stable")[list(_TRADE_COLUMNS)]


def trades_text(trades: pd.DataFrame) -> str:
    table, text = trades_table(trades), io.StringIO()
    amounts = table[list(_MONEY)]
    digits = 2 if np.allclose(amounts, amounts.round(2), rtol=1e-13, atol=1e-9) else 8  # as on an account in Bitcoin
    money = {name: (amounts[name].round(digits) + 0.0).map(f"{{:.{digits}f}}".format) for name in _MONEY}
    write_csv(text, table.assign(**money))
    return text.getvalue()


def dated(table: pd.DataFrame) -> pd.DataFrame:
    """With timestamps in place of seconds."""
    times = [name for name in table.columns if name in ("time", "open_time", "close_time")]
    return table.assign(**{name: table[name].to_numpy().astype("datetime64[s]") for name in times})


def write_csv(target: Path | TextIO, table: pd.DataFrame) -> None:
    """Times become dates. A symbol's name that a spreadsheet would run as a formula is marked as text."""
    table = dated(table)
    if "symbol" in table:
        table["symbol"] = table.symbol.map({s: f"'{s}" if s[0] in "=+-@\t\r" else s for s in table.symbol.unique()})
    with replacing(target) if isinstance(target, Path) else nullcontext(target) as file:
        table.to_csv(file, index=False, lineterminator="\n", date_format="%Y-%m-%d %H:%M:%S")
