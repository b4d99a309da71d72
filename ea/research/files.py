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


def trades_text(trades: pd.DataFrame) -> str:
    """The same for the trades of a journal and of a backtest."""
    table = trades.assign(commission=trades.open_commission + trades.close_commission)
    table = table.assign(net=table.profit + table.swap + table.commission, side=np.where(table.side > 0, "buy", "sell"))
    amounts = table[list(_MONEY)].astype(float).round(8) + 0.0
    digits = 2 if np.allclose(amounts, amounts.round(2), rtol=1e-13, atol=1e-9) else 8  # as on an account in Bitcoin
    table = table.assign(
        **{name: (amounts[name].round(digits) + 0.0).map(f"{{:.{digits}f}}".format) for name in _MONEY}
    )
    table = table.assign(
        **{name: table[name].astype(float).round(8) for name in ("volume", "open_price", "close_price")}
    )
    text = io.StringIO()
    write_csv(text, table.sort_values(["open_time", "symbol"], kind="stable")[list(_TRADE_COLUMNS)])
    return text.getvalue()


def write_csv(target: Path | TextIO, table: pd.DataFrame) -> None:
    """Times become dates. A symbol's name that a spreadsheet would run as a formula is marked as text."""
    times = [name for name in table.columns if name in ("time", "open_time", "close_time")]
    table = table.assign(**{name: table[name].to_numpy().astype("datetime64[s]") for name in times})
    if "symbol" in table:
        table["symbol"] = table.symbol.map({s: f"'{s}" if s[0] in "=+-@\t\r" else s for s in table.symbol.unique()})
    with replacing(target) if isinstance(target, Path) else nullcontext(target) as file:
        table.to_csv(file, index=False, lineterminator="\n", date_format="%Y-%m-%d %H:%M:%S")
