"""Times everything that users call, beside the peers, and prints Markdown: `python -m scripts.bench [PART...]`."""

import argparse
import compileall
import os
import platform
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from scripts.bench import backtests, commands, live, own_strategy, scans, trees, web
from scripts.bench.measure import print_table

PARTS: dict[str, Callable[[Path, bool], None]] = {
    "trees": lambda _, quick: print_table(trees.rows(quick)),
    "backtests": lambda folder, quick: print_table(backtests.rows(folder, quick)),
    "scan": lambda folder, quick: print_table(scans.rows(folder, quick)),
    "live": lambda folder, quick: print_table(live.rows(folder, quick)),
    "web": lambda folder, quick: print_table(web.rows(folder, quick)),
    "own": lambda folder, quick: print_table(own_strategy.rows(folder, quick)),
    "commands": lambda folder, quick: commands.print_table(commands.lines(folder, quick)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="leave out the largest inputs")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    libraries = ", ".join(f"{n} {version(n)}" for n in ("numba", "pandas", "scikit-learn", "lightgbm", "vectorbt"))
    print(f"{platform.system()}, {os.cpu_count()} cores, Python {platform.python_version()}, {libraries}.")
    for package in ("ea", "model", "mt5bridge"):  # as pip does on installing, and as it did for the peers
        compileall.compile_dir(Path(__file__).parents[2] / package, quiet=1)
    for part in options.parts or PARTS:
        print(f"\n## {part.capitalize()}\n")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            PARTS[part](Path(folder), options.quick)


if __name__ == "__main__":
    main()
