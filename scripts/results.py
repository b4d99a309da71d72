"""Each kind of model, and each preset, on real bars. Run as `python -m scripts.results`."""

import argparse
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from ea.data.dataset import dataset_of_files
from ea.research.backtest import backtest
from ea.settings import settings_from
from ea.settings.presets import PRESETS
from mt5bridge.errors import UserError
from mt5bridge.timeframes import stamp

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data" / "bars"
UNSEEN_FROM = int(datetime(2025, 1, 1, tzinfo=UTC).timestamp())  # no preset was chosen on later bars
SETTINGS = {kind: {"model": {"kind": kind}} for kind in ("tree", "forest", "id3", "c45", "verb")} | PRESETS


def print_row(*cells: str, heading: bool = False) -> None:
    """A row of a Markdown table."""
    print("|", " | ".join(cells), "|", flush=True)
    if heading:
        print("|" + "---|" * len(cells))


def forex_files() -> dict[str, Path]:
    """The eight pairs with ten years of bars."""
    return {path.name[:6]: path for path in sorted(SHARED.glob("many/*.csv.gz")) if not path.name.startswith("XAU")}


def basis_points(trades: pd.DataFrame) -> tuple[float, float]:
    """The mean trade after spread and slippage, and half its 95% interval, in which a day's trades count as one."""
    gains = (trades["close_price"] / trades["open_price"] - 1) * np.where(trades["side"] == "buy", 1e4, -1e4)
    days = (gains - gains.mean()).groupby(trades["open_time"].dt.date).sum()
    return float(gains.mean()), float(1.96 * np.sqrt((days**2).sum()) / len(gains))


def print_results(path: Path) -> None:
    for number, (name, given) in enumerate(SETTINGS.items()):
        result = backtest(dataset_of_files(settings_from(given), [path]), UNSEEN_FROM)
        v = result.verdict
        if not number:
            period = f"{stamp(result.times[0])[:10]} to {stamp(result.times[-1])[:10]}"
            print(f"\n{path.stem}, {period}: {v.bars:,} bars, majority class {v.majority:.1%}.\n")
            accuracies = "Accuracy (95% interval)", "Away from the rollover", "Log loss"
            print_row("Model", *accuracies, "Trades", f"Net, {v.currency}", "p", "Verdict", heading=True)
        print_row(
            name,
            f"{v.accuracy:.1%} ({v.accuracy_low:.1%} to {v.accuracy_high:.1%})",
            "" if v.accuracy_away_from_midnight is None else f"{v.accuracy_away_from_midnight:.1%}",
            f"{v.log_loss:.4f}",
            f"{v.trades:,}",
            f"{v.net_profit:,.2f}",
            f"{v.p_value:.3f}",
            "edge" if v.edge else "no edge",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=[SHARED / "EURUSD_H1.csv", SHARED / "XAUUSD_H1.csv"])
    try:
        for path in parser.parse_args().files:
            print_results(path)
    except UserError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
