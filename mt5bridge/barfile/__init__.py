"""Bar files as traders keep them: `layout` finds the columns, `rows` reads them, and `series` checks the result."""

from mt5bridge.barfile.files import BarFile, read_bars, write_bars

__all__ = ["BarFile", "read_bars", "write_bars"]
