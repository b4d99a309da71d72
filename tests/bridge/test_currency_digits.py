"""An account whose money has more than two decimals."""

import json

from mt5bridge.paper import PaperTerminal
from mt5bridge.simulator import Costs, Market, SimulatedTerminal
from mt5bridge.symbol import Symbol
from mt5bridge.symbolfile import Terms, load_symbol, save_symbol, symbol_path
from mt5bridge.terminal import Terminal
from tests.markets import EURUSD, walk

IN_BITCOIN = Symbol("EURUSD", rate=1e-5, currency_digits=8)


def test_a_bitcoin_account_keeps_its_decimals():
    mt5 = SimulatedTerminal([Market(IN_BITCOIN, walk(5))], deposit=0.0451, currency="BTC")
    terminal = Terminal(mt5)
    terminal.connect()
    terminal.select("EURUSD")
    assert terminal.account().balance == 0.0451 and terminal.priced_symbol("EURUSD").currency_digits == 8
    ticket = mt5.open_position("EURUSD", 1, 0.01)
    mt5.tick("EURUSD", mt5.account.positions[ticket].price_open + 0.001)
    mt5.close_position(ticket)
    assert terminal.account().balance == 0.04511


def test_a_paper_account_has_them_before_its_first_trade(tmp_path):
    mt5 = SimulatedTerminal([Market(IN_BITCOIN, walk(5))], currency="BTC")
    paper = PaperTerminal(mt5, tmp_path, deposit=0.1, costs=lambda _: Costs(), describe=Terminal(mt5).priced_symbol)
    assert paper.initialize() and paper.account_info().currency_digits == 8
    paper.shutdown()


def test_a_symbol_file_keeps_them_and_one_without_them_has_two(tmp_path):
    bars = tmp_path / "EURUSD.csv"
    save_symbol(bars, Terms(IN_BITCOIN, "BTC", True))
    assert load_symbol(bars).symbol == IN_BITCOIN
    save_symbol(bars, Terms(EURUSD, "USD", True))
    content = json.loads(symbol_path(bars).read_text())
    del content["symbol"]["currency_digits"]
    symbol_path(bars).write_text(json.dumps(content))
    assert load_symbol(bars).symbol == EURUSD
