"""A symbol's properties, in a JSON file beside its bar file."""

import difflib
import json
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from mt5bridge.barfile.files import replacing
from mt5bridge.errors import UserError
from mt5bridge.symbol import Symbol

FORMAT = 1
_POSITIVE = ("point", "trade_tick_size", "trade_contract_size", "volume_min", "volume_step", "volume_max", "rate")
_SIGNED = ("swap_long", "swap_short")
_MOST = {"digits": 10, "swap_rollover3days": 7}
_WORDS = {str: "text in quotes", int: "a whole number", float: "a number", bool: "true or false", dict: "an object"}


class Terms(NamedTuple):
    """A symbol as one account trades it."""

    symbol: Symbol
    currency: str  # the account's, which the symbol's `rate` converts to
    hedging: bool


def symbol_path(bar_path: Path) -> Path:
    return bar_path.with_name(re.sub(r"(?i)(\.(csv|tsv|txt))?(\.gz)?$", "", bar_path.name) + ".symbol.json")


def save_symbol(bar_path: Path, terms: Terms) -> None:
    symbol, currency, hedging = terms
    content = {"format": FORMAT, "account_currency": currency, "symbol": symbol._asdict(), "hedging": hedging}
    with replacing(symbol_path(bar_path)) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


def load_symbol(bar_path: Path) -> Terms | None:
    """None where there is no file."""
    path = symbol_path(bar_path)
    try:
        return _checked(json.loads(path.read_bytes(), object_pairs_hook=_unique))
    except FileNotFoundError:
        return None
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno} is not valid JSON ({error.msg})"
    except (OSError, ValueError) as error:
        cause = str(error)
    raise UserError(f"{path}: {cause}. Correct the file, save it again with `ea fetch`, or delete it to use defaults.")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content:
            raise ValueError(f"`{key}` is given twice")
        content[key] = value
    return content


def _checked(content: Any) -> Terms:
    if not isinstance(content, dict):
        raise ValueError("it must hold a JSON object")
    if content.get("format", FORMAT) != FORMAT:
        raise ValueError(f"its format is {content['format']!r}, and this version reads format {FORMAT}")
    content = _typed(content, {"format": int, "account_currency": str, "symbol": dict, "hedging": bool})
    # Every field is required: the defaults are EURUSD's, and would misprice anything else.
    fields = _typed(content["symbol"], {name: type(value) for name, value in Symbol("")._asdict().items()})
    for name, value in fields.items():
        if isinstance(value, str) or name in _SIGNED:
            continue
        if name in _POSITIVE and value <= 0:
            raise ValueError(f"`{name}` must be above 0, not {value}")
        if value < 0 or value > _MOST.get(name, math.inf):
            raise ValueError(f"`{name}` must be from 0 {f'to {_MOST[name]}' if name in _MOST else 'up'}, not {value}")
    symbol = Symbol(**fields)
    if not math.isclose(symbol.point * 10**symbol.digits, 1.0):
        raise ValueError(f"`point` must be {10.0**-symbol.digits:.{symbol.digits}f} when `digits` is {symbol.digits}")
    if symbol.volume_min > symbol.volume_max:
        raise ValueError("`volume_min` is above `volume_max`")
    return Terms(symbol, content["account_currency"].strip().upper(), content["hedging"])


def _typed(content: dict[str, Any], types: dict[str, type]) -> dict[str, Any]:
    if unknown := [key for key in content if key not in types]:
        nearest = difflib.get_close_matches(unknown[0].lower(), types, n=1)
        hint = f" (the nearest is `{nearest[0]}`)" if nearest else ""
        raise ValueError(f"`{unknown[0]}` is not a known key{hint}")
    for key, kind in types.items():
        if key not in content:
            raise ValueError(f"`{key}` is missing")
        value = content[key]
        if kind in (int, float):
            right = type(value) in (int, float) and abs(value) < 1e18 and kind(value) == value
        else:
            right = type(value) is kind
        if not right:
            raise ValueError(f"`{key}` must be {_WORDS[kind]}, not {json.dumps(value)}")
    return {key: kind(content[key]) for key, kind in types.items()}
