"""Fits again the trees that made a backtest's trades, so that each trade can be followed in its own."""

from ea.data.market_data import MarketData
from ea.research.forecast import Forecast
from ea.settings import Settings
from ea.strategy.models import Explainable, Model
from ea.strategy.pipeline import Pipeline
from mt5bridge.errors import UserError

_MOST_TREES = 20_000  # a forest counts as all of its trees


class EarlierTrees:
    """One symbol's. Nothing is fitted until it is asked for."""

    def __init__(self, settings: Settings, data: MarketData, forecast: Forecast) -> None:
        self._pipeline, self._forecast = Pipeline(settings, data), forecast
        self._rows, estimator = self._pipeline.rows(data), self._pipeline.estimator()
        estimator = getattr(estimator, "inner", estimator)  # of a filter of signals
        self._room = _MOST_TREES // getattr(estimator, "n_estimators", 1) * isinstance(estimator, Explainable)
        self._forest = hasattr(estimator, "n_estimators")
        self._fitted: dict[int, tuple[Model, str] | None] = {}

    def explain(self, bar: int) -> tuple[str, str]:
        """The path that the forecast's row `bar` took, and the tree's text. Both are empty where there is none."""
        f = self._forecast
        due = self._pipeline.due(int(f.times[bar]), int(f.times[0]))
        if due not in self._fitted and len(self._fitted) < self._room:
            self._fitted[due] = self._fit(due)
        if not (found := self._fitted.get(due)):
            return "", ""
        model, text = found
        return str(model.path(self._rows.inputs[f.first - 1 + bar]) or ""), text

    def _fit(self, due: int) -> tuple[Model, str] | None:
        try:
            model = self._pipeline.uncalibrated(self._rows, due)
        except UserError:  # the model before it stayed in force
            return None
        return model, "" if self._forest else model.text()
