"""One rule says whether two names are one symbol."""

import pytest

from ea.audit.journals import named
from ea.settings import settings_from
from mt5bridge.errors import UserError
from mt5bridge.symbol_names import broker_name, same_symbol

DIFFERENT = [
    ("US30", "US300"), ("US30", "AUS30"), ("ETHUSD", "ETHUSDT"), ("ETHUSD", "ethusdt"), ("US30", "aus30"),
    ("Step Index", "Step Index 200"), ("US50", "US500.cash"),
]  # fmt: skip


@pytest.mark.parametrize("name", ["eurusd", "EURUSDm", "EURUSD.PRO", "EURUSDECN", "#EURUSD", "mEURUSD", "eurusd.r"])
def test_a_brokers_additions_leave_the_symbol_the_same(name):
    assert same_symbol("EURUSD", name) and broker_name("EURUSD", [name, "EURUSDT"]) == name == named("EURUSD", [name])


@pytest.mark.parametrize(("wanted", "other"), DIFFERENT)
def test_a_longer_name_is_another_instrument_everywhere(wanted, other):
    settings = settings_from({"overrides": {wanted: {"trade": {"lots": 2}}}})
    assert settings.for_symbol(wanted).trade.lots != settings.for_symbol(other).trade.lots == settings.trade.lots
    assert named(wanted, [other]) is None and named(other, [wanted]) is None
    with pytest.raises(UserError):
        broker_name(wanted, [other])


def test_a_symbol_that_is_listed_itself_takes_no_overrides_from_a_shorter_name():
    settings = settings_from({"symbols": ["US30", "US30.fut"], "overrides": {"US30": {"trade": {"lots": 2}}}})
    assert settings.for_symbol("US30.fut").trade.lots == settings.trade.lots != settings.for_symbol("US30.r").trade.lots
