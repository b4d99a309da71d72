"""The one rule by which two names are one symbol, whatever a broker has added to the name."""

import re
from collections.abc import Iterable

from mt5bridge.errors import UserError

ACCOUNT_TYPES = "micro|mini|pro|ecn|raw|std|stp|cash|spot|sb"  # words that brokers append, in any letter case
_AFFIX = 7  # the most characters that a broker adds


def same_symbol(wanted: str, name: str) -> bool:
    """Whether `name` is `wanted`, in any letter case, with at most a broker's prefix and suffix.

    Those are set apart by a mark or a change of case: EURUSD.pro, #AAPL, EURUSDm. Anything that runs on from the name
    makes another instrument: US30 is not US300 or AUS30, nor is ETHUSD ETHUSDT, nor Step Index Step Index 200.
    """
    if not 0 <= len(name) - len(wanted) <= _AFFIX:
        return False
    found = re.fullmatch(rf"(\S*?)({re.escape(wanted)})(?:{ACCOUNT_TYPES})?(\S*)", name, re.IGNORECASE)
    if not found:
        return False
    prefix, core, suffix = found.groups()
    return all(not each.isalnum() or (each.islower() and core.isupper()) for each in prefix[-1:] + suffix[:1])


def names_for(wanted: str, names: Iterable[str]) -> list[str]:
    """Those of `names` that `wanted` means: its own spelling, else in another case, else with a broker's additions."""
    alike = [name for name in names if same_symbol(wanted, name)]
    return [name for name in alike if name == wanted] or [name for name in alike if len(name) == len(wanted)] or alike


def listed_as(name: str, listed: Iterable[str]) -> str | None:
    """The closest of the user's names that means the broker's `name`."""
    return max((wanted for wanted in listed if same_symbol(wanted, name)), key=len, default=None)


def broker_name(wanted: str, names: list[str]) -> str:
    """The one of a broker's `names` that `wanted` means."""
    same = names_for(wanted, names)
    if len(same) == 1:
        return same[0]
    near = [name for name in names if wanted.casefold() in name.casefold() and len(name) <= len(wanted) + _AFFIX]
    if near:
        raise UserError(f"{wanted} could be any of {', '.join(same or near)}. Put the one you mean under `symbols`.")
    raise UserError(f"The broker has no symbol {wanted}. Put the name from Market Watch under `symbols`.")


def listed_twice(name: str, listed: Iterable[str]) -> UserError:
    """The error for two of the user's names that both turn out to mean the broker's `name`."""
    twins = " and ".join(wanted for wanted in listed if same_symbol(wanted, name))
    return UserError(f"symbols: {twins} are both the broker's {name}. List it once.")
