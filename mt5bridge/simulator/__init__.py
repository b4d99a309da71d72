"""A simulated MetaTrader 5 terminal that stands where the `MetaTrader5` module stands. See docs/simulator.md."""

from mt5bridge.fills import Costs
from mt5bridge.simulator.faults import Fault, Faults
from mt5bridge.simulator.market import Market
from mt5bridge.simulator.quirks import Quirks
from mt5bridge.simulator.script import installed, run_script
from mt5bridge.simulator.terminal import SimulatedTerminal

__all__ = ["Costs", "Fault", "Faults", "Market", "Quirks", "SimulatedTerminal", "installed", "run_script"]
