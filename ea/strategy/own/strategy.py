"""A strategy file's functions, vetted on one symbol's bars."""

from dataclasses import dataclass, field
from functools import lru_cache

from ea.data.market_data import MarketData
from ea.settings import Settings
from ea.settings.strategy_file import StrategyFile
from ea.strategy.own.code import Code
from ea.strategy.own.columns import OwnColumns, OwnLabel
from ea.strategy.own.estimators import OwnClassifier, OwnRegressor

_KEPT = 32  # vettings


@dataclass
class OwnStrategy:
    """Each part is None where the file leaves it to the settings."""

    features: OwnColumns | None = None
    signal: OwnColumns | None = None
    label: OwnLabel | None = None
    model: OwnRegressor | None = None  # not yet vetted: that takes the pipeline's rows
    vetted_models: dict[object, OwnRegressor] = field(default_factory=dict)


_vetted: dict[object, OwnStrategy] = {}


def own_strategy(settings: Settings, data: MarketData | None) -> OwnStrategy:
    """Refuses a file that fails or leaks on these bars. Asking again for the same bars costs next to nothing."""
    if not (file := settings.strategy):
        return OwnStrategy()
    if data is None:
        raise ValueError("A strategy file is vetted on the bars, so they must be given.")
    code, ahead = _code_of(file, str(file.path), file.refusal, file.apart), settings.label.bars
    key = code, ahead, settings.model.seed, data.fingerprint()
    if (own := _vetted.pop(key, None)) is None:
        own, functions = OwnStrategy(), code.functions()
        own.features = OwnColumns(code, "features", data) if "features" in functions else None
        own.signal = OwnColumns(code, "signal", data) if "signal" in functions else None
        own.label = OwnLabel(ahead, OwnColumns(code, "label", data, ahead)) if "label" in functions else None
        if "model" in functions:
            own.model = (OwnClassifier if code.classifies() else OwnRegressor)(code, settings.model.seed)
    _vetted[key] = own
    for oldest in list(_vetted)[:-_KEPT]:
        _vetted.pop(oldest, None)
    return own


@lru_cache(_KEPT)
def _code_of(file: StrategyFile, path: str, refusal: str, apart: bool) -> Code:
    """Files are equal if their texts are, so the rest is part of the key."""
    if apart:
        from ea.strategy.own.processes import CodeApart

        return CodeApart(file)
    return Code(file)
