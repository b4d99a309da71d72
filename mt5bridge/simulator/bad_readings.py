"""Answers that look like any other and are wrong. The broker's books are not touched."""

from typing import Any

import numpy as np

from mt5bridge.simulator.faults import Fault

_PRICES = ("open", "high", "low", "close")


def distorted(function: str, result: Any, fault: Fault) -> Any:
    """What `function` answers in place of `result`."""
    if function == "symbol_info_tick" and result.bid:
        bid, ask = (result.ask, result.bid) if fault.crossed else (result.bid, result.ask)
        times = {"time": result.time + fault.ahead, "time_msc": result.time_msc + 1000 * fault.ahead}
        return _changed(result, bid=bid * fault.spike, ask=ask * fault.spike, **times)
    if function == "account_info":
        profit = result.profit + (fault.spike - 1) * result.equity
        return _changed(result, profit=profit, equity=result.equity * fault.spike * fault.equity)
    if function == "history_deals_get":
        return result[: fault.short]
    if function.startswith("copy_rates") and len(result):
        return _bars(result, fault)
    return result


def _changed(record: Any, **fields: float) -> Any:
    return type(record)((record._asdict() | fields).values())


def _bars(rates: np.ndarray, fault: Fault) -> np.ndarray:
    changed = rates.copy()
    if len(rates) > 1:
        for price in _PRICES:
            changed[price][-2] *= 0.0 if fault.zero else fault.spike
    if fault.ahead:
        changed = np.concatenate([changed[1:], changed[-1:]])
        changed["time"][-1] += fault.ahead
    return np.frombuffer(changed.tobytes(), rates.dtype)
