"""What the advisor says about itself. The supervisor imports this too, so it loads nothing heavy."""

from typing import TypedDict


class Snapshot(TypedDict, total=False):
    problems: list[str]  # empty when all is well

    # Once the advisor has seen its account.
    account: str
    currency: str
    balance: float
    equity: float
    market_time: int
    closed_today: float | None
    floating: float
    positions: list[str]
    decisions: dict[str, str]  # by symbol
    stale: dict[str, str]
