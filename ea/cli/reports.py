"""Commands that show what the advisor did, and take its model elsewhere."""


def report() -> None:
    """Draw a live or paper run, and audit it against a backtest."""


def explain() -> None:
    """Show the reasons for one live decision."""


def export() -> None:
    """Write the model as an MQL5 Expert Advisor or as ONNX."""
