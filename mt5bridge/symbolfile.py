"""A symbol's properties, in a JSON file beside its bar file."""

import json
import math
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import ConfigDict, Field, ValidationError, create_model

from mt5bridge.atomic import replacing
from mt5bridge.barfile import bare_name
from mt5bridge.errors import UserError
from mt5bridge.symbol import Symbol

FORMAT = 1
SYMBOL_SUFFIX = ".symbol.json"
_POSITIVE = ("point", "trade_tick_size", "trade_contract_size", "volume_min", "volume_step", "volume_max", "rate")
_SIGNED = ("swap_long", "swap_short")
_MOST = {"digits": 10, "currency_digits": 8, "swap_rollover3days": 7}
_OPTIONAL = ("currency_digits",)  # the rest are required: their defaults are EURUSD's, and would misprice others
_RULES = ConfigDict(extra="forbid", allow_inf_nan=False)


def _field(name: str, default: object) -> tuple[object, object]:
    limits = {"gt" if name in _POSITIVE else "ge": -1e18 if name in _SIGNED else 0, "le": _MOST.get(name, 10**18)}
    kind = Annotated[type(default), Field(**limits)] if type(default) in (int, float) else type(default)  # type: ignore
    return kind, default if name in _OPTIONAL else ...


_FIELDS = {name: _field(name, default) for name, default in Symbol("")._asdict().items()}
_Content = create_model(
    "Content",
    __config__=_RULES,
    format=(Literal[1], ...),
    account_currency=(str, ...),
    symbol=(create_model("Properties", __config__=_RULES, **_FIELDS), ...),  # type: ignore[call-overload]
    hedging=(bool, ...),
)


class Terms(NamedTuple):
    """A symbol as one account trades it."""

    symbol: Symbol
    currency: str  # the account's, which the symbol's `rate` converts to
    hedging: bool


def symbol_path(bar_path: Path) -> Path:
    return bar_path.with_name(bare_name(bar_path) + SYMBOL_SUFFIX)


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
    except ValidationError as error:
        cause = "; ".join(f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}" for each in error.errors()[:3])
    except (OSError, ValueError, RecursionError) as error:
        cause = str(error)
    raise UserError(f"{path}: {cause}. Correct the file, save it again with `ea fetch`, or delete it to use defaults.")


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise ValueError(f"`{max(keys, key=keys.count)}` is given twice")
    return dict(pairs)


def _checked(given: object) -> Terms:
    content = _Content.model_validate(given).model_dump()
    symbol = Symbol(**content["symbol"])
    if not math.isclose(symbol.point * 10**symbol.digits, 1.0):
        raise ValueError(f"`point` must be {10.0**-symbol.digits:.{symbol.digits}f} when `digits` is {symbol.digits}")
    if symbol.volume_min > symbol.volume_max:
        raise ValueError("`volume_min` is above `volume_max`")
    return Terms(symbol, content["account_currency"].strip().upper(), content["hedging"])
