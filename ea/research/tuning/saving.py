"""The settings file that a search or a scan writes."""

import zlib
from pathlib import Path

from ea.data.dataset import Dataset
from ea.settings import Settings
from ea.settings.limits import is_url
from ea.settings.load import MAX_BYTES
from ea.settings.schema import merged
from ea.settings.section import Given
from ea.settings.template import settings_text
from ea.settings.tuned import HEADER
from mt5bridge.atomic import write_file
from mt5bridge.catalog import UNNAMED
from mt5bridge.errors import UserError
from mt5bridge.symbol_names import listed_as, same_symbol
from mt5bridge.timeframes import NAMES


def check_target(path: Path, command: str) -> None:
    """Only an earlier file of the same command may be replaced, and only while nobody has edited it."""
    if not path.is_file() or not (size := path.stat().st_size):
        return
    first, _, rest = (path.read_text("utf-8", "replace") if size <= MAX_BYTES else "").partition("\n")
    if first != _seal(command, rest):
        raise UserError(f"{path} is not as `ea {command}` wrote it, and is not overwritten. Name another with --out.")


def save(path: Path, dataset: Dataset, verdict: str) -> None:
    settings = dataset.settings.model_copy(update={"symbols": tuple(symbols_of(dataset))})
    write(path, "tune", settings, {each.symbol.name: NAMES[each.period] for each in dataset.instruments}, verdict)


def write(path: Path, command: str, settings: Settings, timeframes: dict[str, str], verdict: str) -> None:
    """`timeframes` has the one that each symbol was tried on."""
    check_target(path, command)
    given = _given(settings, timeframes, path.absolute().parent)
    body = f"# {verdict}\n\n{settings_text(given)}"
    write_file(path, f"{_seal(command, body)}\n{body}", private="alerts" in given or is_url(settings.news.source))


def symbols_of(dataset: Dataset) -> list[str]:
    """What the file trades: the user's list if it covers the bars that were searched, else those bars' symbols."""
    names = [each.symbol.name for each in dataset.instruments if each.symbol.name != UNNAMED]
    listed = dataset.settings.symbols
    covered = all(any(same_symbol(wanted, name) for wanted in listed) for name in names)
    return list(listed) if covered else names


def _given(settings: Settings, timeframes: dict[str, str], folder: Path) -> Given:
    """What was set, and all that a file elsewhere, or one used without these bars, would otherwise lose."""
    symbols = settings.symbols
    given = settings.model_dump(exclude_unset=True, exclude={"overrides"})
    given["state_dir"] = _from(folder, settings.state_dir)
    if settings.strategy:
        given["strategy"] = _from(folder, settings.strategy.path)
    given.setdefault("timeframe", next(iter(timeframes.values())))
    named = settings.with_strategies(lambda file: _from(folder, file.path)).overrides
    overrides = {key: own for key, own in named.items() if any(same_symbol(key, s) for s in symbols)}
    for name, timeframe in timeframes.items():
        key = listed_as(name, overrides) or listed_as(name, symbols) or symbols[0]
        if timeframe != overrides.get(key, {}).get("timeframe", given["timeframe"]):
            overrides = merged(overrides, {key: {"timeframe": timeframe}})
    if overrides:
        given["overrides"] = overrides
    if indicators := settings.features.indicators:
        given["features"]["indicators"] = [{"name": each.name, **dict(each.parameters)} for each in indicators]
    if calendar := settings.news.source:
        given["news"]["calendar"] = calendar if is_url(calendar) else _from(folder, Path(calendar))
    if alerts := settings.alerts.revealed():  # what is in the environment stays there
        given["alerts"] = alerts
    return given


def _from(folder: Path, path: Path) -> Path:
    path = path.absolute()
    return path.relative_to(folder) if path.is_relative_to(folder) else path


def _seal(command: str, body: str) -> str:
    return f"{HEADER.format(command)}, which replaces this file unless you edit it ({zlib.crc32(body.encode()):08x})."
