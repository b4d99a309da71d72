import json
from pathlib import Path

import numpy as np
import pytest

from mt5bridge import fills
from mt5bridge.bars import Bars
from mt5bridge.catalog import guess_symbol, name_in, typical_spread
from mt5bridge.errors import UserError
from mt5bridge.symbol import Symbol
from mt5bridge.symbolfile import Terms, load_symbol, save_symbol


def bars_near(price, digits, spread=0.0, count=1200):
    close = (price * np.exp(np.random.default_rng(0).normal(0, 0.002, count))).round(digits)
    return Bars(np.arange(count) * 3600, close, close, close, close, np.ones(count), np.full(count, spread), 3600)


@pytest.mark.parametrize(
    ("name", "price", "digits", "currency", "move", "profit"),
    [
        ("EURUSDm", 1.08, 5, "USD", 0.001, 100),
        ("EURUSD.a", 1.25, 5, "EUR", 0.001, 80),
        ("USDJPY", 125, 3, "USD", 0.1, 80),
        ("GBPJPY", 190, 3, "USD", 0.1, 69),
        ("FX_EURGBP", 0.85, 5, "USD", 0.001, 130),
        ("USDMXN", 20, 5, "USD", 0.01, 50),
        ("GOLD", 1822, 2, "USD", 1, 100),
        ("xauusd#", 4300, 2, "EUR", 1, 90),
        ("XAGUSD", 25, 3, "USD", 0.1, 500),
        ("USOIL", 70, 2, "USD", 0.1, 100),
        ("GER40.cash", 18_000, 2, "EUR", 10, 10),
        ("DEUIDXEUR", 15_000, 2, "EUR", 10, 10),
        ("BTCUSDT", 104_000, 2, "USD", 100, 100),
    ],
)
def test_known_symbols(name, price, digits, currency, move, profit):
    symbol, sentence = guess_symbol(name, bars_near(price, digits), currency)
    assert (symbol.name, symbol.digits, symbol.point) == (name, digits, float(f"1e-{digits}"))
    assert fills.profit(symbol, 1, 1.0, price, price + move) == pytest.approx(profit, rel=0.01)
    assert ("rough" in sentence) == (currency != symbol.currency_profit and not symbol.inverse)
    assert fills.swap(symbol, 1, 1.0, price, price, 1) < 0


def test_margin_follows_the_leverage():
    assert fills.margin(guess_symbol("USDJPY", bars_near(150, 3), leverage=500)[0], 1.0, 150.0) == 200


@pytest.mark.parametrize(("price", "digits", "contract"), [(1822, 2, 100), (151, 3, 1000), (38_000, 1, 10)])
@pytest.mark.parametrize(
    ("name", "named", "cause"),
    [("EURUSD", "UNKNOWN", "cannot be EURUSD"), (None, "UNKNOWN", "Nothing names"), ("ACME", "ACME", "ACME is not")],
)
def test_other_prices_are_never_taken_for_eurusd(price, digits, contract, name, named, cause):
    symbol, sentence = guess_symbol(name, bars_near(price, digits))
    assert (symbol.name, symbol.digits, symbol.trade_contract_size) == (named, digits, contract)
    assert cause in sentence


@pytest.mark.parametrize(
    ("name", "price", "decimals", "spread", "digits"),
    [
        ("XAUUSD", 1822, 2, 20, 2),
        ("XAUUSD", 1822, 3, 200, 3),
        (None, 1822, 3, 200, 3),
        ("EURUSD", 1.18, 4, 2, 4),
        ("EURUSD", 1.18, 4, 20, 5),  # old history at a five-digit broker
        ("DE40", 18_000, 1, 12, 1),
        ("EURUSD", 1.18, 6, 0, 5),
        (None, 1.18, 6, 0, 5),
        (None, 60, 2, 0, 2),
        (None, 151, 15, 10, 3),
        ("BTCUSD", 574, 6, 0, 2),
    ],
)
def test_the_point_agrees_with_the_spread_column(name, price, decimals, spread, digits):
    assert guess_symbol(name, bars_near(price, decimals, spread))[0].digits == digits


def test_zeros_that_the_terminal_writes_are_digits():
    assert guess_symbol(None, bars_near(9000, 3, 900), decimals=4)[0].digits == 4


def test_single_precision_adds_no_digits():
    bars = bars_near(1822, 2, 20)
    bars.close[:] = bars.close.astype(np.float32)
    assert guess_symbol(None, bars)[0].digits == 2


def test_later_bars_change_nothing():
    bars = bars_near(151, 2, count=5000)
    bars.close[1000:] *= 10.00001
    assert guess_symbol("USDJPY", bars) == guess_symbol("USDJPY", bars[:1000])


def test_an_account_currency_with_no_rate_is_refused():
    with pytest.raises(UserError, match="USD to XYZ"):
        guess_symbol("EURUSD", bars_near(1.1, 5), "XYZ")


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("XAUUSD_H1.csv", "XAUUSD"),
        ("DAT_ASCII_EURUSD_M1_2017.csv", "EURUSD"),
        ("FX_EURUSD, 60.csv", "EURUSD"),
        ("EURUSD60.csv", "EURUSD"),
        ("eur_usd.csv", "EURUSD"),
        ("eurusd_m5.csv", "EURUSD"),
        ("EURUSDDaily.csv", "EURUSD"),
        ("EURUSD_processed.csv", "EURUSD"),
        ("EURUSDmH1.csv", "EURUSDm"),
        ("EURUSD.a_H1.csv.gz", "EURUSD.a"),
        ("US30.cash_H1.csv", "US30.cash"),
        ("GOLDm#_H1.csv", "GOLDm#"),
        ("goldh1.csv", "GOLD"),
        ("btcusdt-1h-2024.csv", "BTCUSDT"),
        ("DEUIDXEUR_H1.parquet", "DEUIDXEUR"),
        ("USA500.IDXUSD_Candlestick_1_Hour_BID.zip", "USA500IDXUSD"),
        ("brentcmdusd-h1-bid.csv", "BRENTCMDUSD"),
        ("goldman.csv", None),
        ("US300.csv", None),
        ("EURUSD/bars.csv", None),
    ],
)
def test_name_in(file, name):
    assert name_in(Path(file)) == name


@pytest.mark.parametrize(
    ("symbol", "price", "points"),
    [
        (Symbol("EURUSD"), 1.18, 10),
        (Symbol("Fiber"), 1.05, 10),
        (Symbol("USDJPY.r", 3, 0.001, 0.001), 150, 12),
        (Symbol("XAUUSD", 2, 0.01, 0.01), 4000, 20),
        (Symbol("GOLD", 3, 0.001, 0.001), 1800, 200),
        (Symbol("ACME", 2, 0.01, 0.01), 500, 10),
        (Symbol("ACME", 2, 0.01, 0.25), 500, 25),
    ],
)
def test_typical_spread(symbol, price, points):
    assert typical_spread(symbol, price) == points


GOLD = guess_symbol("XAUUSD", bars_near(1822, 2), "EUR")[0]


def test_the_symbol_file_serves_plain_and_gzipped_bars(tmp_path):
    assert load_symbol(tmp_path / "XAUUSD.a_H1.csv") is None
    save_symbol(tmp_path / "XAUUSD.a_H1.csv.gz", Terms(GOLD, "EUR", hedging=False))
    path = tmp_path / "XAUUSD.a_H1.symbol.json"
    path.write_text(path.read_text(encoding="utf-8").replace("100.0", "100"), encoding="utf-16")
    symbol, currency, hedging = load_symbol(tmp_path / "XAUUSD.a_H1.csv")
    assert (symbol, currency, hedging) == (GOLD, "EUR", False)
    assert list(map(type, symbol)) == list(map(type, Symbol("")))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "`format`.*should be 1"),
        ('"digits": 2', '"digits": 3', "`point` must be 0.001"),
        ('"digits": 2', '"digits": 2.5', "digits`.*integer"),
        ('"digits": 2', '"digits": 2, "digits": 3', "twice"),
        ('"digits": 2', '"digits" 2', "line 6"),
        ('"trade_contract_size": 100.0,', "", "trade_contract_size`.*required"),
        ('"swap_long"', '"swap_lng"', "swap_long`.*required.*swap_lng`.*not permitted"),
        ('"swap_long": -5.0', '"swap_long": NaN', "swap_long`.*finite"),
        ('"volume_step": 0.01', '"volume_step": 0', "volume_step`.*greater than 0"),
        ('"volume_min": 0.01', '"volume_min": 500', "above `volume_max`"),
        ('"margin_rate": 0.01', '"margin_rate": -1', "margin_rate`.*equal to 0"),
        ('"inverse": false', '"inverse": "maybe"', "inverse`.*boolean"),
    ],
)
def test_mistakes_in_the_symbol_file(tmp_path, old, new, message):
    save_symbol(tmp_path / "a.csv", Terms(GOLD, "EUR", hedging=True))
    path = tmp_path / "a.symbol.json"
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(UserError, match=rf"a\.symbol\.json: .*{message}"):
        load_symbol(tmp_path / "a.csv")


def test_real_brokers_symbols_survive_the_symbol_file(shared, tmp_path):
    for spec in json.loads((shared / "data/broker/symbol_specs.json").read_text(encoding="utf-8")):
        symbol = Symbol(**{name: spec[name] for name in Symbol._fields if spec.get(name) is not None})
        save_symbol(tmp_path / "a.csv", Terms(symbol, "USD", hedging=True))
        assert load_symbol(tmp_path / "a.csv") == (symbol, "USD", True)
