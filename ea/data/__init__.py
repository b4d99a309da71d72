"""The bars, terms and costs that research runs on."""

from pathlib import Path

DEMO_BARS = Path(__file__).with_name("EURUSD_H1.csv.gz")
