"""A strategy for use outside Python: the model in force as MQL5 or ONNX, or the backtest's signals as MQL5."""

from ea.export.fixed import Export
from ea.export.replay import ReplayExport

__all__ = ["Export", "ReplayExport"]
