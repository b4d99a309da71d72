"""Bar files that are inputs to another symbol's model: which they are, and what they lack."""

from collections.abc import Iterator

import numpy as np

from ea.data.market_data import MarketData
from ea.settings import Settings
from mt5bridge.errors import UserError
from mt5bridge.symbol_names import listed_as


def only_read(settings: Settings, names: list[str]) -> list[str]:
    """Those of the files' symbols that are inputs, and not listed under `symbols`."""
    inputs = [wanted for name in names for wanted in settings.for_symbol(name).input_symbols]
    read = [name for name in names if listed_as(name, inputs)]
    if "symbols" in settings.model_fields_set or read == names:
        read = [name for name in read if not listed_as(name, settings.symbols)]
    if read == names:
        raise UserError("Every file holds a symbol of features.symbols. List the ones to trade under `symbols`.")
    return read


def check_inputs(data: MarketData) -> Iterator[str]:
    """Refuses other symbols' bars that have nothing in common with those traded, and notes any that are lacking."""
    name, own = data.symbol.name, data.bars
    for wanted, other in data.others.items():
        lacking = int(np.isin(own.time, other.time, assume_unique=True, invert=True).sum())
        if lacking == len(own):
            raise UserError(f"{wanted} has no bar at the times of {name}'s. Give files of the same dates and clock.")
        if lacking:
            yield f"{name}: {wanted} lacks {lacking:,} of its {len(own):,} bars, which therefore give no signal."
