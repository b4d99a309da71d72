"""Bar files as traders keep them: `layout` finds the columns, `rows` reads them, and `series` checks the result."""

from mt5bridge.barfile.files import write_bars
from mt5bridge.barfile.reading import BarFile, bare_name, bars_of_table, read_bars

__all__ = ["BarFile", "bare_name", "bars_of_table", "read_bars", "write_bars"]
