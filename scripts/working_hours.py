"""examples/working_hours.py on each real pair, before and after costs. Run as `python -m scripts.working_hours`."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import ea
from ea.api.results import BacktestResult
from scripts.results import SHARED, basis_points, forex_files, print_row

EXAMPLE = Path(__file__).parents[1] / "examples" / "working_hours.py"


def backtest(pair: str, bars: Path) -> BacktestResult:
    with TemporaryDirectory() as folder:
        text = EXAMPLE.read_text(encoding="utf-8").replace('PAIR = "EURUSD"', f'PAIR = "{pair}"')
        Path(folder, EXAMPLE.name).write_text(text, encoding="utf-8")
        return ea.backtest(bars, shutil.copy(EXAMPLE.with_suffix(".yaml"), folder))


def main() -> None:
    print_row("Pair", "Years", "Trades", "Before costs", "After costs", "Net, USD", "p", "Verdict", heading=True)
    for pair, bars in ({"EURUSD": SHARED / "EURUSD_H1.csv"} | forex_files()).items():
        if pair == "USDCAD":  # both markets keep the same hours
            continue
        result = backtest(pair, bars)
        facts, trades = result.summary, result.trades
        point = result.backtest.dataset.instruments[0].symbol.point
        paid = 1e4 * facts["costs"][0]["paid"] * point / trades["open_price"].mean()
        after, error = basis_points(trades)
        print_row(
            pair,
            f"{facts['from'][:4]} to {facts['to'][:4]}",
            f"{len(trades):,}",
            f"{after + paid:+.2f} ± {error:.2f}",
            f"{after:+.2f}",
            f"{facts['net_profit']:,.2f}",
            f"{facts['p_value']:.3f}",
            "edge" if facts["edge"] else "no edge",
        )


if __name__ == "__main__":
    main()
