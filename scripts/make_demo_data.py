"""Rebuild the demo's bars and their notice from the pyeventbt wheel, which is only read, never installed.

pip download --no-deps --only-binary :all: --python-version 3.12 pyeventbt==0.0.14
python scripts/make_demo_data.py pyeventbt-0.0.14-py3-none-any.whl
"""

import argparse
import hashlib
import tempfile
import zipfile
from pathlib import Path

from mt5bridge.barfile import read_bars, write_bars
from mt5bridge.timeframes import HOUR

SHA256 = "3063d50fcfdda1b7768cf660bc1b654d59a4148eefb9de858fd28d34004ed746"
BARS = "pyeventbt/data_provider/connectors/historical_csv_data/EURUSD.csv"
LICENSE = "pyeventbt-0.0.14.dist-info/licenses/LICENSE"
FOLDER = Path(__file__).resolve().parents[1] / "ea" / "data"
NOTICE = f"""\
EURUSD_H1.csv.gz is derived from the EURUSD one-minute bars for 2023 and 2024 in PyEventBT 0.0.14
(https://github.com/marticastany/pyeventbt), in the file
{BARS}.

Copyright 2025 Marti Castany, Alain Porto, Jaume Antoli. Licensed under the Apache License, Version 2.0, given below.

Changes: the bars were resampled to one hour, each with the spread of its first minute; the real volume was left out;
the date and time were merged; a header was added; and the file was compressed. scripts/make_demo_data.py does this.

"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheel", type=Path)
    wheel = parser.parse_args().wheel
    if not wheel.is_file() or hashlib.sha256(wheel.read_bytes()).hexdigest() != SHA256:
        parser.error(f"{wheel} is not the pyeventbt 0.0.14 wheel. --help shows how to download it.")
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as scratch:
        minutes, notes, _ = read_bars(Path(archive.extract(BARS, scratch)))
        (FOLDER / "NOTICE").write_bytes(NOTICE.encode() + archive.read(LICENSE))
    hours = minutes.resample(HOUR)
    write_bars(FOLDER / "EURUSD_H1.csv.gz", hours)
    print(*notes, f"Wrote {len(hours):,} H1 bars from {len(minutes):,} M1 bars.", sep="\n")


if __name__ == "__main__":
    main()
