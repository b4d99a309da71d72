"""The model in force, for use outside Python: as an MQL5 Expert Advisor, or as ONNX."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template

from ea.data.market_data import MarketData
from ea.research.training import Training
from ea.settings import Settings
from ea.strategy.features import Features
from ea.strategy.models import CLASS_NAMES, classifies
from ea.strategy.plan import Plan
from model import export
from mt5bridge.errors import UserError
from mt5bridge.timeframes import stamp

_KINDS = ("tree", "forest")
# What the MQL5 advisor has code for, or has no need of. Any other setting of these sections must be at its default.
_FOLLOWED: dict[str, set[str]] = {
    "features": {"rsi_period", "stochastic"},
    "label": set(),
    "trade": {
        *("lots", "stop_loss_points", "take_profit_points", "stop_loss_atr", "take_profit_atr", "atr_period"),
        *("min_confidence", "max_spread_points", "signal_life", "deviation_points"),
    },
    "risk": {"max_lots", "daily_anchor", "reset_time", "reset_zone", "close_on_halt"},
}


class Export:
    def __init__(self, settings: Settings, data: MarketData) -> None:
        if settings.strategy:
            raise UserError(f"{settings.strategy.name} is Python, which an exported model cannot run.")
        if settings.model.kind not in _KINDS:
            raise UserError(f"model.kind {settings.model.kind} cannot be exported. Set it to {' or '.join(_KINDS)}.")
        self._settings, self._data, self._symbol = settings, data, data.symbol.name

    @cached_property
    def training(self) -> Training:
        return Training.on(self._settings, self._data)

    @property
    def unseen_from(self) -> int:
        """The end of the bar that labels the last training row."""
        bars = self._data.bars
        return int(bars.time[bars.index(self.training.times[-1]) + self._settings.label.bars]) + bars.period

    @property
    def file_name(self) -> str:
        symbol, day = re.sub(r"[^A-Za-z0-9]", "_", self._symbol), stamp(self.unseen_from)[:10].replace("-", "")
        return f"TreeAdvisor_{symbol}_{self._settings.timeframe}_{day}.mq5"

    def facts(self) -> dict[str, Any]:
        return {
            "kind": self.training.kind,
            "symbol": self._symbol,
            "timeframe": self._settings.timeframe,
            "inputs": self.training.model.names,
            "classes": list(CLASS_NAMES) if classifies(self.training.model.estimator) else [],
            **{f"{name}_slope": slope for name, slope in self.training.model.calibration.facts().items()},
            "rows": len(self.training.times),
            "trained_from": stamp(self.training.times[0]),
            "unseen_from": stamp(self.unseen_from),
        }

    def mql5(self) -> str:
        """The source is ASCII, which MetaEditor reads alike under any code page."""
        settings, plan = self._settings, Plan.of(self._settings)
        refusals = []
        if extra := self._unfollowed("features"):
            refusals.append(f"compute the inputs of {', '.join(extra)}")
        unfollowed = ["trade.lots as a percentage"] if plan.risk_percent else []
        unfollowed += self._unfollowed("label") + self._unfollowed("trade") + self._unfollowed("risk")
        if settings.news.source:
            unfollowed.append("news.calendar")
        if settings.model.require_edge:
            unfollowed.append("model.require_edge")
        if unfollowed:
            refusals.append(f"follow {', '.join(unfollowed)}")
        if refusals:
            raise UserError(
                f"The MQL5 advisor cannot {', nor '.join(refusals)}. Leave that out of the settings and the "
                "preset, or export the model alone with --onnx FILE."
            )
        text = Path(__file__).with_name("advisor.mq5.jinja").read_text(encoding="utf-8")
        return Template(text, undefined=StrictUndefined, keep_trailing_newline=True).render(
            facts=self.facts(),
            symbol=_literal(self._symbol),
            settings=settings,
            plan=plan,
            warm_up=Features(settings).warm_up,
            surest=self.training.model.calibration.surest,
            unseen_from=self.unseen_from,
            prediction=export.to_c(self.training.model.estimator, "ProbabilityUp").rstrip(),
        )

    def onnx(self) -> bytes:
        """The facts go along as metadata, since a table of numbers does not say which input is which."""
        try:
            import onnx
        except ImportError:
            raise UserError(
                'ONNX export needs the onnx extra. In the project\'s folder, run: pip install ".[onnx]"'
            ) from None
        try:
            model = onnx.load_from_string(export.to_onnx(self.training.model.estimator))
        except ValueError as error:
            raise UserError(str(error)) from None
        facts = {key: ",".join(fact) if isinstance(fact, list) else str(fact) for key, fact in self.facts().items()}
        onnx.helper.set_model_props(model, facts | {"features": self._settings.features.model_dump_json()})
        return model.SerializeToString()

    def _unfollowed(self, section: str) -> list[str]:
        changed = getattr(self._settings, section).model_dump(exclude_defaults=True, exclude=_FOLLOWED[section])
        return [f"{section}.{key}: {v}" if isinstance(v, str) else f"{section}.{key}" for key, v in changed.items()]


def _literal(text: str) -> str:
    """An MQL5 string. `\\x` takes one to four digits, so an odd text is escaped whole: no digit can then follow one."""
    if re.fullmatch(r"[A-Za-z0-9._#+-]*", text):
        return f'"{text}"'
    units = text.encode("utf-16-be", "replace").hex(" ", 2).split()
    return '"' + "".join(f"\\x{unit}" for unit in units) + '"'
