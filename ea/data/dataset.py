"""The bars, symbol properties and costs that research runs on, from files or from the terminal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ea.data.clock import Clock
from ea.data.findings import Finding
from ea.settings import Settings
from ea.settings.schema import CostSettings
from mt5bridge.barfile import read_bars
from mt5bridge.bars import Bars
from mt5bridge.catalog import guess_symbol, name_in, typical_spread, typical_spreads
from mt5bridge.errors import UserError
from mt5bridge.fills import Costs
from mt5bridge.symbol import Symbol
from mt5bridge.symbolfile import Terms, load_symbol
from mt5bridge.timeframes import DAY, NAMES


@dataclass(frozen=True)
class Instrument:
    symbol: Symbol
    bars: Bars  # they may be finer than the timeframe that is traded
    period: int  # of the timeframe that is traded
    clock: Clock = field(default_factory=Clock)
    findings: tuple[Finding, ...] = ()

    def until(self, time: int | None) -> "Instrument":
        """Without the bars that open at or after `time`."""
        if time is None:
            return self
        if time <= self.bars.time[0]:
            raise UserError(f"{self.symbol.name} has no bars before --to. Choose a later date.")
        return replace(self, bars=self.bars[: self.bars.index(time)])


@dataclass(frozen=True)
class Dataset:
    """What research runs on. Build one with `Dataset.of`."""

    settings: Settings
    instruments: tuple[Instrument, ...]
    currency: str
    hedging: bool
    notes: list[str] = field(default_factory=list)  # what was assumed or dropped, for the user

    @classmethod
    def of(
        cls, settings: Settings, given: Iterable[Instrument], currency: str, hedging: bool, notes: Sequence[str] = ()
    ) -> "Dataset":
        """Examines and mends the bars of each instrument, finds their clock, and sets the spread that each pays."""
        dataset = cls(settings, (), currency, hedging, list(notes))
        return replace(dataset, instruments=tuple(map(dataset._completed, given)))

    def settings_of(self, instrument: Instrument) -> Settings:
        own = self.settings.for_symbol(instrument.symbol.name)
        return own if own.period == instrument.period else own.changed({"timeframe": NAMES[instrument.period]})

    def costs_of(self, instrument: Instrument) -> Costs:
        return costs_for(self.settings_of(instrument).costs, instrument.symbol, float(instrument.bars.close[0]))

    def until(self, time: int | None) -> "Dataset":
        """Without the bars that open at or after `time`."""
        return replace(self, instruments=tuple(each.until(time) for each in self.instruments))

    def _completed(self, given: Instrument) -> Instrument:
        """The floor in `costs_of` suits the first price, and would be nearly free after a hundredfold rise."""
        symbol, bars, floor = given.symbol, given.bars, self.costs_of(given).min_spread
        typical = typical_spreads(symbol, bars.open)
        if self.settings_of(given).costs.min_spread_points is None and (most := typical.max()) > floor:
            bars = replace(bars, spread=np.maximum(bars.spread, typical))
            if most > 1.5 * floor:
                self.notes.append(f"{symbol.name}'s least spread rises with its price: {floor:g} to {most:g} points.")
        return replace(given, bars=bars)


def costs_for(settings: CostSettings, symbol: Symbol, price: float) -> Costs:
    floor = typical_spread(symbol, price) if settings.min_spread_points is None else settings.min_spread_points
    charges = floor, floor * settings.midnight_spread_factor, settings.commission_per_lot, settings.slippage_points
    return Costs(*(float(charge) for charge in charges))


def dataset_of_files(settings: Settings, paths: Sequence[Path], end: int | None = None) -> Dataset:
    """One symbol for each file, without the bars from `end` on."""
    instruments, currencies, hedging, notes = [], set(), True, []
    listed = settings.symbols if len(settings.symbols) == len(paths) else [None] * len(paths)
    for path, wanted in zip(paths, listed, strict=True):
        file = read_bars(path, settings.data.day_first)
        notes += [f"{path.name}: {note}" for note in file.notes]
        if not (terms := load_symbol(path)):
            terms, note = _usual_terms(settings, path, file.bars, wanted)
            notes.append(note)
        currencies.add(terms.currency)
        hedging &= terms.hedging
        own = settings.for_symbol(terms.symbol.name)
        period = _traded_period(own, file.bars, path)
        if period != file.bars.period:
            notes.append(f"{path.name}: {NAMES[file.bars.period]} bars settle the fills of {NAMES[period]} trading.")
        elif period != own.period:
            notes.append(
                f"{path.name}: its {NAMES[period]} bars are used as they are, but `ea run` would trade "
                f"{own.timeframe}. Set `timeframe` to make them agree; finer bars then settle the fills."
            )
        instruments.append(Instrument(terms.symbol, file.bars, period).until(end))
    names = [each.symbol.name for each in instruments]
    if len(set(names)) < len(names):
        raise UserError(f"Two files hold the same symbol ({', '.join(names)}). Name each file after its own symbol.")
    if len(currencies) > 1:
        raise UserError(
            f"The files are priced for accounts in {' and '.join(sorted(currencies))}. Fetch them all from one "
            "account, or set account.currency."
        )
    if settings.account.hedging is not None:
        hedging = settings.account.hedging
    return Dataset.of(settings, instruments, currencies.pop(), hedging, notes)


def _usual_terms(settings: Settings, path: Path, bars: Bars, wanted: str | None) -> tuple[Terms, str]:
    """For a bare bar file. `wanted` is the symbol that the settings list in its place."""
    name, currency = name_in(path), settings.account.currency.upper()
    symbol, note = guess_symbol(name or wanted, bars, currency, settings.account.leverage)
    if not name and symbol.name == wanted:
        note = f"{path.name} names no symbol, so it is taken for {wanted}, the one under `symbols`. {note}"
    return Terms(symbol, currency, hedging=True), note


def _traded_period(settings: Settings, bars: Bars, path: Path) -> int:
    if "timeframe" not in settings.model_fields_set:
        return bars.period
    if settings.period % bars.period or (bars.period == DAY < settings.period and bars.time[0] % DAY):
        raise UserError(
            f"{path.name} holds {NAMES[bars.period]} bars, which cannot make the {settings.timeframe} bars that the "
            f"settings ask for. Set `timeframe: {NAMES[bars.period]}`, or give finer bars."
        )
    return settings.period
