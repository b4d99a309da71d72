"""The settings file that a search writes."""

import zlib
from pathlib import Path
from typing import Any

from ea.data.dataset import Dataset
from ea.settings.load import MAX_BYTES
from ea.settings.schema import merged
from ea.settings.template import settings_text
from ea.settings.tuned import HEADER
from mt5bridge.atomic import write_file
from mt5bridge.catalog import UNNAMED
from mt5bridge.errors import UserError
from mt5bridge.symbol_names import listed_as, same_symbol
from mt5bridge.timeframes import NAMES


def check_target(path: Path) -> None:
    """Only an earlier search's file may be replaced, and only while nobody has edited it."""
    if not path.is_file() or not (size := path.stat().st_size):
        return
    first, _, rest = (path.read_text("utf-8", "replace") if size <= MAX_BYTES else "").partition("\n")
    if first != _seal(rest):
        raise UserError(f"{path} was written or edited by hand, and is not overwritten. Name another file with --out.")


def save(path: Path, dataset: Dataset, verdict: str) -> None:
    check_target(path)
    given = _given(dataset, path.absolute().parent)
    body = f"# {verdict}\n\n{settings_text(given)}"
    write_file(path, f"{_seal(body)}\n{body}", private="alerts" in given)


def symbols_of(dataset: Dataset) -> list[str]:
    """What the file trades: the user's list if it covers the bars that were searched, else those bars' symbols."""
    names = [each.symbol.name for each in dataset.instruments if each.symbol.name != UNNAMED]
    listed = dataset.settings.symbols
    covered = all(any(same_symbol(wanted, name) for wanted in listed) for name in names)
    return list(listed) if covered else names


def _given(dataset: Dataset, folder: Path) -> dict[str, Any]:
    """What was set, and all that a file elsewhere, or one used without these bars, would otherwise lose."""
    settings, symbols = dataset.settings, symbols_of(dataset)
    given = settings.model_dump(exclude_unset=True, exclude={"overrides"})
    given["state_dir"] = _from(folder, settings.state_dir)
    if settings.strategy:
        given["strategy"] = _from(folder, settings.strategy.path)
    given["symbols"] = symbols
    if "timeframe" not in given:
        given["timeframe"] = NAMES[dataset.instruments[0].period]
    named = settings.with_strategies(lambda file: _from(folder, file.path)).overrides
    overrides = {key: own for key, own in named.items() if any(same_symbol(key, s) for s in symbols)}
    for each in dataset.instruments:
        if NAMES[each.period] != given["timeframe"]:
            key = listed_as(each.symbol.name, overrides) or listed_as(each.symbol.name, symbols) or symbols[0]
            overrides = merged(overrides, {key: {"timeframe": NAMES[each.period]}})
    if overrides:
        given["overrides"] = overrides
    if indicators := settings.features.indicators:
        given["features"]["indicators"] = [{"name": each.name, **dict(each.parameters)} for each in indicators]
    if urls := settings.alerts.urls:  # those in the environment stay there
        given["alerts"] = {"urls": [url.get_secret_value() for url in urls]}
    return given


def _from(folder: Path, path: Path) -> Path:
    path = path.absolute()
    return path.relative_to(folder) if path.is_relative_to(folder) else path


def _seal(body: str) -> str:
    return f"{HEADER}, which replaces this file unless you edit it ({zlib.crc32(body.encode()):08x})."
