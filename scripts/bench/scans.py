"""`ea scan` of nine symbols on two timeframes, beside a LightGBM and vectorbt script."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from ea.settings import settings_from
from ea.settings.presets import PRESETS
from ea.strategy.features import Features
from mt5bridge.barfile import write_bars
from scripts.bench.backtests import ENGINES, NAN
from scripts.bench.inputs import random_bars
from scripts.bench.measure import Row
from scripts.bench.processes import cost, ea, python, quickest

_REAL = Path(__file__).parents[3] / "shared/data/bars/many"
_PEER = Path(__file__).with_name("scan_peer.py")


def rows(folder: Path, quick: bool) -> Iterator[Row]:
    bars, kind = (_REAL, "real") if _REAL.is_dir() else (folder / "bars", "made-up")
    if kind == "made-up":
        bars.mkdir()
        for seed in range(9):
            write_bars(bars / f"PAIR{seed}_H1.csv.gz", random_bars(57_600, seed=seed))
    ours = ea("scan", "--preset", "selective", "--timeframes", "H1,H4", "--bars")
    times = {engine: quickest(python(_PEER, bars, engine, peer_settings()), folder, 2) for engine in ENGINES}
    engine, job = min(times, key=times.__getitem__), f"`ea scan --preset selective`: 9 {kind} symbols, H1 and H4"
    spent = quickest([*ours, str(bars)], folder)
    yield Row(f"{job}, verdicts", spent, f"LightGBM + vectorbt ({engine})", times[engine], "s")
    yield Row(f"{job}, peak memory", cost([*ours, str(bars)], folder).megabytes, "", NAN, "MB")
    if not quick:
        for copy in range(10):
            shutil.copytree(bars, folder / "copies" / str(copy))
        large = cost([*ours, "copies"], folder)
        yield Row("The same, ten times the files", large.seconds, "", NAN, "s")
        yield Row("The same, ten times the files, peak memory", large.megabytes, "", NAN, "MB")


def peer_settings() -> str:
    """The preset's figures, so that the peer does the same work."""
    settings = settings_from(PRESETS["selective"])
    model, sizes = settings.model, {"trees", "max_depth", "min_samples_leaf", "input_share", "train_bars"}
    derived = {
        "least_train_bars": model.least_train_bars,
        "months": int(model.retrain_every.removesuffix("mo")),
        "ahead": settings.label.bars,
        "inputs": len(Features(settings).names),
    }
    return json.dumps(model.model_dump(include=sizes) | derived)
