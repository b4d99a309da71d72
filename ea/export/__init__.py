"""The model in force, for use outside Python: as an MQL5 Expert Advisor, or as ONNX."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template

from ea.research.training import Training
from ea.settings import Settings
from ea.strategy.features import Features
from ea.strategy.models import CLASS_NAMES
from ea.strategy.rules import Plan
from model import export
from mt5bridge.bars import Bars
from mt5bridge.errors import UserError
from mt5bridge.timeframes import stamp

_KINDS = ("tree", "forest")
_EXTRA_INPUTS = ("features.indicators", "features.lags", "features.changes")
# Each of these changes the trades, and the exported advisor has no code for it.
_UNFOLLOWED = (
    "trade.stop_loss_atr",
    "trade.take_profit_atr",
    "trade.break_even_points",
    "trade.trailing_points",
    "trade.hours",
    "trade.stops_after_fill",
    "risk.daily_loss_percent",
    "risk.max_drawdown_percent",
    "model.require_edge",
)


class Export:
    def __init__(self, settings: Settings, bars: Bars, symbol: str) -> None:
        if settings.model.kind not in _KINDS:
            raise UserError(f"model.kind {settings.model.kind} cannot be exported. Set it to {' or '.join(_KINDS)}.")
        self._settings, self._bars, self._symbol = settings, bars, symbol

    @cached_property
    def training(self) -> Training:
        return Training.on(self._settings, self._bars)

    @property
    def unseen_from(self) -> int:
        """The end of the bar that labels the last training row."""
        return int(self._bars.time[self._bars.index(self.training.times[-1]) + 1]) + self._bars.period

    @property
    def file_name(self) -> str:
        symbol, day = re.sub(r"[^A-Za-z0-9]", "_", self._symbol), stamp(self.unseen_from)[:10].replace("-", "")
        return f"TreeAdvisor_{symbol}_{self._settings.timeframe}_{day}.mq5"

    def facts(self) -> dict[str, Any]:
        return {
            "kind": self.training.kind,
            "symbol": self._symbol,
            "timeframe": self._settings.timeframe,
            "inputs": self.training.names,
            "classes": list(CLASS_NAMES),
            "rows": len(self.training.times),
            "trained_from": stamp(self.training.times[0]),
            "unseen_from": stamp(self.unseen_from),
        }

    def mql5(self) -> str:
        """The source is ASCII, which MetaEditor reads alike under any code page."""
        settings, plan = self._settings, Plan.of(self._settings)
        refusals = []
        if extra := self._those_set(_EXTRA_INPUTS):
            refusals.append(f"compute the inputs of {', '.join(extra)}")
        unfollowed = ["trade.lots as a percentage"] * bool(plan.risk_percent)
        unfollowed += ["trade.on_opposite: reverse"] * plan.reverse + self._those_set(_UNFOLLOWED)
        if unfollowed:
            refusals.append(f"follow {', '.join(unfollowed)}")
        if refusals:
            raise UserError(
                f"The MQL5 advisor cannot {', nor '.join(refusals)}. Export from settings and a preset without "
                "them, or export the model alone with --onnx FILE."
            )
        text = Path(__file__).with_name("advisor.mq5.jinja").read_text(encoding="utf-8")
        return Template(text, undefined=StrictUndefined, keep_trailing_newline=True).render(
            facts=self.facts(),
            symbol=_literal(self._symbol),
            settings=settings,
            plan=plan,
            warm_up=Features(settings).warm_up,
            unseen_from=self.unseen_from,
            prediction=export.to_c(self.training.model, "ProbabilityUp").rstrip(),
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
            model = onnx.load_from_string(export.to_onnx(self.training.model))
        except ValueError as error:
            raise UserError(str(error)) from None
        facts = {key: ",".join(fact) if isinstance(fact, list) else str(fact) for key, fact in self.facts().items()}
        onnx.helper.set_model_props(model, facts | {"features": self._settings.features.model_dump_json()})
        return model.SerializeToString()

    def _those_set(self, keys: tuple[str, ...]) -> list[str]:
        values = self._settings.model_dump()
        return [key for key in keys if values[key.split(".")[0]][key.split(".")[1]]]


def _literal(text: str) -> str:
    """An MQL5 string. `\\x` takes one to four digits, so an odd text is escaped whole: no digit can then follow one."""
    if re.fullmatch(r"[A-Za-z0-9._#+-]*", text):
        return f'"{text}"'
    units = text.encode("utf-16-be", "replace").hex(" ", 2).split()
    return '"' + "".join(f"\\x{unit}" for unit in units) + '"'
