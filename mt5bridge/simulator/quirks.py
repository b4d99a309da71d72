"""Behaviour that differs by broker, or that nobody has confirmed. A robot must be right either way."""

import random
from dataclasses import dataclass, fields
from typing import Any

from mt5bridge import constants as c


@dataclass(frozen=True, slots=True)
class Quirks:
    """docs/simulator.md explains each switch."""

    # Reads
    offline_reads_fail: bool = False
    unknown_is_none: bool = False
    deals_by_order_ticket: bool = False
    list_delay: int = 0  # market seconds
    cold_reads: int = 0
    bar_while_closed: bool = False
    tick_value_factor: float = 1.0
    # Replies and refusals
    zero_price_reply: bool = False
    zero_deal_reply: bool = False
    python_ban_is_error: bool = False
    vague_refusals: bool = False
    no_stops_on_open: bool = False
    hidden_stops_level: float = 0.0  # spreads
    off_grid_retcode: int = c.TRADE_RETCODE_INVALID_STOPS  # 0: the price is rounded
    exact_volume: bool = False
    algo_trading_resets: bool = False
    # Positions and deals
    comment_length: int = 29
    stop_deal_magic_zero: bool = False
    blank_stop_comments: bool = False
    netting_keeps_magic: bool = False
    netting_keeps_stops: bool = False
    commission_on_entry: bool = False
    weekend_swap: bool = False
    tester_path: bool = False
    gap_fills_at_level: bool = False
    # Exchanges, and accounts under other rules
    reopening: int = 0  # the deals' reason: DEAL_REASON_VMARGIN or DEAL_REASON_ROLLOVER
    reopening_magic_zero: bool = False
    daily_stops: bool = False
    hedging_prohibited: bool = False
    fifo: bool = False
    bars_on_last: int = 0  # market seconds from a bar's first quote to its first trade
    auction: int = 0  # market seconds at the start of each day
    # After a start or a log-in
    deals_load: int = 0  # market seconds
    bars_load: int = 0  # market seconds

    @classmethod
    def random(cls, seed: int, unusual: bool = False) -> "Quirks":
        """Draws a set, with each switch on half the time.

        Those of exchanges, of accounts under other rules and of slow loading need `unusual`.
        `algo_trading_resets` is never on, because only a person can resume after it.
        """
        draw = random.Random(seed)
        choices: dict[str, tuple[Any, ...]] = {
            "list_delay": (0, 2),
            "cold_reads": (0, 3),
            "tick_value_factor": (1.0, 1.0, 1.0, 0.0, 0.1, 10.0),
            "hidden_stops_level": (0.0, 2.0),
            "off_grid_retcode": (c.TRADE_RETCODE_INVALID_STOPS, c.TRADE_RETCODE_INVALID_PRICE, 0),
            "algo_trading_resets": (False,),
            "comment_length": (29, 29, 16, 0),
            "reopening": (0, 0, c.DEAL_REASON_VMARGIN, c.DEAL_REASON_ROLLOVER) if unusual else (0,),
            **dict.fromkeys(("bars_on_last", "auction", "deals_load", "bars_load"), (0, 0, 10 * unusual)),
            **dict.fromkeys(("daily_stops", "hedging_prohibited", "fifo"), (False, False, False, unusual)),
        }
        switches: dict[str, Any] = {f.name: draw.choice(choices.get(f.name, (False, True))) for f in fields(cls)}
        return cls(**switches)
