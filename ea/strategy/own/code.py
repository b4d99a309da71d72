"""Runs a strategy file in this process. Every call into the user's code is made here."""

import linecache
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ea.data.market_data import MarketData, Table, frame_of
from ea.settings.strategy_file import FUNCTIONS, StrategyFile
from ea.strategy.own.errors import StrategyError, failure, fault
from mt5bridge.errors import UserError
from mt5bridge.symbol_names import listed_as, same_symbol
from mt5bridge.timeframes import NAMES, PERIODS

MAX_COLUMNS = 2000


class Fitted(NamedTuple):
    estimator: Any  # or its pickle, to cross between processes
    importances: np.ndarray
    classifies: bool


class Code:
    def __init__(self, file: StrategyFile) -> None:
        self.file = file

    @cached_property
    def _module(self) -> ModuleType:
        file, path = self.file, str(self.file.path)
        if file.refusal:
            raise StrategyError(file.refusal)
        module = ModuleType(f"strategy_{zlib.crc32(file.text.encode()):08x}")
        module.__file__, sys.modules[module.__name__] = path, module
        linecache.cache[path] = len(file.text), None, file.text.splitlines(True), path  # the file may have changed
        if file.path.is_absolute() and str(file.path.parent) not in sys.path:
            sys.path.append(str(file.path.parent))  # for modules beside it; last, so that none hides one of ours
        with self._theirs("", "Loading the file"):
            exec(compile(file.text, path, "exec"), module.__dict__)
        return module

    def functions(self) -> list[str]:
        """Loads the file, and says which of FUNCTIONS it has."""
        found = {name: value for name, value in vars(self._module).items() if name in FUNCTIONS}
        found = {name: value for name, value in found.items() if not isinstance(value, ModuleType)}
        for name, value in found.items():
            if not callable(value) or name not in self.file.lines:
                raise fault(self.file, name, f"`{name}` must be a function of this file: write `def {name}(...):`.")
        if not found:
            raise fault(self.file, "", f"it defines none of these functions: {', '.join(FUNCTIONS)}.")
        return list(found)

    def table(self, function: str, data: MarketData) -> Table:
        """Calls `features`, `signal` or `label` on a copy of the bars, and checks the form of what it returns."""
        call, bars = getattr(self._module, function), frame_of(data.bars)
        index = bars.index.copy()
        with self._theirs(function, f"{function}()"), np.errstate(all="ignore"):
            result = call(bars) if function == "label" else call(bars, partial(_market, data))
        try:
            return _table_of(function, result, index)
        except (ValueError, TypeError) as error:
            raise fault(self.file, function, f"{function}() {error}.") from None

    def classifies(self) -> bool:
        return _classifies(self._estimator(0))

    def fit(self, X: np.ndarray, y: np.ndarray, names: list[str] | None, seed: int, packed: bool) -> Fitted:
        """Fits a new estimator, on a data frame if there are `names`. A classifier's classes are 0 and 1."""
        estimator = self._estimator(seed)
        classifies = _classifies(estimator)
        with self._theirs("model", "The model's fit()"):
            estimator.fit(_given(X, names), (y > 0).astype(int) if classifies else y.astype(float))
            last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
            keeps_columns = last is estimator or all(hasattr(step, "scale_") for _, step in estimator.steps[:-1])
            importances = np.asarray(getattr(last, "feature_importances_", ()) if keeps_columns else (), float)
        if packed:
            import cloudpickle

            with self._theirs("model", "Pickling the fitted model, as live trading must,"):
                estimator = cloudpickle.dumps(estimator)
        return Fitted(estimator, importances, classifies)

    def scores(self, fitted: Fitted, X: np.ndarray, names: list[str] | None) -> np.ndarray:
        """One number for each row, which is above 0 for a rise."""
        self.functions()
        with self._theirs("model", "The model's prediction"):
            estimator = _unpacked(fitted.estimator) if isinstance(fitted.estimator, bytes) else fitted.estimator
            shares = hasattr(estimator, "predict_proba")
            said = np.asarray((estimator.predict_proba if shares else estimator.predict)(_given(X, names)), float)
        if said.shape not in ((len(X),), (len(X), 1), (len(X), 1 + shares)):
            raise fault(self.file, "model", f"the model gave an array of shape {said.shape} for {len(X)} rows.")
        said = said.reshape(len(X), -1)[:, -1]
        if (wrong := ~np.isfinite(said) | (fitted.classifies & (np.abs(said - 0.5) > 0.5 + 1e-6))).any():
            kind = "chance" if fitted.classifies else "gain"
            raise fault(self.file, "model", f"the model predicted {said[wrong][0]}, which is no {kind}.")
        # A batch's sums may round otherwise than a single row's.
        return np.round(2 * said - 1 if fitted.classifies else said, 9)

    def _estimator(self, seed: int) -> Any:
        make = self._module.model
        with self._theirs("model", "model()"):
            estimator = make()
            usable = hasattr(estimator, "fit") and any(hasattr(estimator, n) for n in ("predict", "predict_proba"))
            if usable and hasattr(estimator, "get_params") and hasattr(estimator, "set_params"):
                unset = [name for name, value in estimator.get_params().items() if value is None]
                if seeds := {name: seed for name in unset if name.endswith("random_state")}:
                    estimator.set_params(**seeds)
        if not usable:
            text = f"model() must return an estimator with fit, and predict or predict_proba, not {_kind(estimator)}."
            raise fault(self.file, "model", text)
        return estimator

    @contextmanager
    def _theirs(self, function: str, doing: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise failure(self.file, function, doing, error) from None


def _market(data: MarketData, symbol: str | None = None, timeframe: str | None = None) -> pd.DataFrame:
    """The last bar of `symbol` and `timeframe` that had closed when each row of `bars` closed."""
    own = data.bars
    period = PERIODS.get(str(timeframe).upper()) if timeframe else own.period
    if not period or period % own.period:
        raise UserError(f"market() cannot make {timeframe} bars from the {NAMES[own.period]} bars that are traded.")
    if symbol is None or same_symbol(symbol, data.symbol.name):
        return frame_of(data.known(None, period), own.time)
    if not (listed := symbol if symbol in data.others else listed_as(symbol, data.others)):
        raise UserError(f"market() has no bars of {symbol}. List it under features.symbols.")
    return frame_of(data.within_span().known(listed, period), own.time)


def _table_of(function: str, result: object, index: pd.DatetimeIndex) -> Table:
    """Raises a ValueError that says what is wrong with the result."""
    if not isinstance(result, pd.DataFrame | pd.Series | np.ndarray | Mapping | list):
        raise ValueError(f"must return a {'data frame' if function == 'features' else 'series'}, not {_kind(result)}")
    frame = pd.DataFrame(result)
    names = tuple(str(name) for name in frame.columns) if function == "features" else (function,)
    if len(names) != frame.shape[1] or not 0 < len(names) <= MAX_COLUMNS:
        wanted = f"from 1 to {MAX_COLUMNS:,} columns" if function == "features" else "one column"
        raise ValueError(f"must return {wanted}, not {frame.shape[1]:,}")
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.tz is None and not frame.index.equals(index):
        if not (frame.index.is_unique and frame.index.isin(index).all()):
            raise ValueError("must return rows on the index of `bars`. Use market(timeframe=...) for longer bars")
        frame = frame.reindex(index)  # as after dropna()
    if len(frame) != len(index):
        raise ValueError(f"must return a row for each of the {len(index):,} bars, not {len(frame):,}")
    for position, kind in enumerate(frame.dtypes):
        if kind.kind not in "biuf" and not _holds_numbers(frame.iloc[:, position]):
            raise ValueError(f"gives `{names[position]}` values of type {kind}, which are not numbers")
    values = frame.to_numpy(float, na_value=np.nan)
    if function == "signal":
        values = np.where(np.isnan(values), 0.0, values)
        if (wrong := np.flatnonzero(values != np.sign(values))).size:
            raise ValueError(f"must give +1, -1 or 0, but gives {values[wrong[-1], 0]:g} for {index[wrong[-1]]}")
    return Table(names, np.where(np.abs(values) < 1e38, values, np.nan))


def _holds_numbers(column: pd.Series) -> bool:
    numbers = "boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"
    return pd.api.types.infer_dtype(column.dropna().astype(object)) in numbers


def _classifies(estimator: Any) -> bool:
    if hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function"):
        return True
    return any(kind.__name__ == "ClassifierMixin" for kind in type(estimator).__mro__)


def _given(X: np.ndarray, names: list[str] | None) -> np.ndarray | pd.DataFrame:
    """A copy, since some estimators scale in place."""
    return pd.DataFrame(X.copy(), columns=names) if names else X.copy()


def _kind(value: object) -> str:
    return "None" if value is None else type(value).__name__


@lru_cache(64)
def _unpacked(packed: bytes) -> Any:
    import cloudpickle

    loads: Callable[[bytes], Any] = cloudpickle.loads
    return loads(packed)
