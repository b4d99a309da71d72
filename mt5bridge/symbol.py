"""What a broker says about a symbol."""

from typing import NamedTuple


class Symbol(NamedTuple):
    """Fields up to `currency_margin` are the terminal's `SymbolInfo` fields of the same names."""

    name: str
    digits: int = 5
    point: float = 0.00001
    trade_tick_size: float = 0.00001
    trade_contract_size: float = 100_000.0
    volume_min: float = 0.01
    volume_step: float = 0.01
    volume_max: float = 100.0
    volume_limit: float = 0.0
    trade_stops_level: int = 0
    trade_freeze_level: int = 0
    filling_mode: int = 3
    trade_exemode: int = 2
    trade_calc_mode: int = 0
    trade_mode: int = 4
    order_mode: int = 127
    swap_mode: int = 0
    swap_long: float = 0.0
    swap_short: float = 0.0
    swap_rollover3days: int = 3
    currency_base: str = "EUR"
    currency_profit: str = "USD"
    currency_margin: str = "EUR"

    # How the symbol's money becomes the account's, for simulated fills.
    rate: float = 1.0  # account currency per unit of the profit currency
    inverse: bool = False  # the account is in the base currency (USDJPY in dollars), so the rate is 1 / price
    margin_rate: float = 0.01  # margin as a share of a position's value: 0.01 is a leverage of 1:100
    currency_digits: int = 2  # the decimals of the account's money
