"""A search as an SVG picture: every trial's score, and every trial's profit over time."""

import textwrap
from html import escape

import numpy as np

from ea.research.tuning.search import LEAST_TRADES, Search, Tuning
from ea.research.tuning.trials import FOLDS
from mt5bridge.timeframes import stamp

MARK = "<title>ea tune</title>"  # by which a later search knows the file for its own
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _PANEL = 960, 790, 70, 930, 250  # pixels
_INK, _FAINT, _GRID, _BEST, _PRESENT, _LUCK = "#1f2937", "#9ca3af", "#e5e7eb", "#0072b2", "#d55e00", "#009e73"
_MOST_CURVES, _MOST_POINTS = 60, 400


class _Panel:
    """A plot whose shapes are given in the units of its data."""

    def __init__(self, top: int, title: str, xs: tuple[float, float], ys: np.ndarray) -> None:
        margin = 0.06 * (np.ptp(ys) or 1.0)
        self.top, self._xs, self._ys = top, xs, (ys.min() - margin, ys.max() + margin)
        self.shapes = [_text(title, _LEFT, top - 30, extra='font-weight="bold"')]
        for tick in _ticks(*self._ys):
            self.line(xs, (tick, tick), _FAINT if tick == 0 else _GRID)
            self.shapes.append(_text(f"{tick:,.10g}", _LEFT - 8, self.y(tick) + 4, anchor="end"))

    def x(self, value: float) -> float:
        return float(np.interp(value, self._xs, (_LEFT, _RIGHT)))

    def y(self, value: float) -> float:
        return float(np.interp(value, self._ys, (self.top + _PANEL, self.top)))

    def line(self, xs: object, ys: object, colour: str, width: float = 1, extra: str = "") -> None:
        self.shapes.append(
            f'<polyline points="{self._points(xs, ys)}" fill="none" stroke="{colour}" stroke-width="{width}" {extra}/>'
        )

    def band(self, xs: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str) -> None:
        points = self._points(np.append(xs, xs[::-1]), np.append(low, high[::-1]))
        self.shapes.append(f'<polygon points="{points}" fill="{colour}" opacity="0.18"/>')

    def dot(self, x: float, y: float, radius: int, colour: str, filled: bool = True) -> None:
        paint = f'stroke="{colour}" fill="{colour if filled else "white"}"'
        self.shapes.append(f'<circle cx="{self.x(x):.1f}" cy="{self.y(y):.1f}" r="{radius}" {paint}/>')

    def below(self, words: str, x: float, row: int = 0, anchor: str = "middle") -> None:
        self.shapes.append(_text(words, self.x(x), self.top + _PANEL + 18 * (row + 1), anchor=anchor))

    def legend(self, *entries: tuple[str, str]) -> None:
        spans = (
            f'<tspan dx="{18 * bool(n)}" fill="{c}">{escape(words)}</tspan>' for n, (words, c) in enumerate(entries)
        )
        self.shapes.append(f'<text x="{_LEFT}" y="{self.top - 11}">{"".join(spans)}</text>')

    def _points(self, xs: object, ys: object) -> str:
        pairs = zip(np.asarray(xs), np.asarray(ys), strict=True)
        return " ".join(f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in pairs)


def to_svg(tuning: Tuning) -> str:
    lines = textwrap.wrap(str(tuning.verdict), 115)
    heading = [_text(line, _LEFT, 28 + 20 * n, extra='font-size="14"') for n, line in enumerate(lines)]
    shapes = [*heading, *_scores(tuning.search).shapes, *_profits(tuning).shapes]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'font-family="sans-serif" font-size="12" fill="{_INK}">\n{MARK}\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def _scores(search: Search) -> _Panel:
    scores, xs = np.array([trial.score for trial in search.trials]), (0.0, len(search.trials) + 1.0)
    low, middle, high = np.quantile(search.lucky_bests, (0.025, 0.5, 0.975))
    panel = _Panel(
        125,
        "Each trial's score in the search (below 0: it lost, or any timing did better)",
        xs,
        np.r_[scores, low, high],
    )
    panel.band(np.array(xs), np.full(2, low), np.full(2, high), _LUCK)
    panel.line(xs, (middle, middle), _LUCK, extra='stroke-dasharray="5 4"')
    contenders = set(search.contenders)
    for number, score in enumerate(scores):
        panel.dot(number + 1, score, 3, _FAINT, filled=number in contenders)
    panel.dot(search.winner + 1, search.best.score, 7, _BEST)
    panel.dot(1, scores[0], 5, _PRESENT)
    for tick in _ticks(1, max(len(scores), 6)):
        if tick <= len(scores):
            panel.below(f"{tick:,.0f}", tick)
    panel.below("trial", xs[1] / 2, row=1)
    panel.legend(
        ("● best", _BEST),
        ("● present settings", _PRESENT),
        (f"○ under {LEAST_TRADES} trades", _INK),
        ("■ the best that luck finds in the same search: median and 95% range", _LUCK),
    )
    return panel


def _profits(tuning: Tuning) -> _Panel:
    search, final = tuning.search, tuning.final
    times = np.append(search.best.times, final.times[0])
    carried = search.best.profit[-1] - final.dataset.settings.account.deposit
    shown = np.linspace(0, len(final.times) - 1, _MOST_POINTS).astype(int)
    later = final.equity[shown] + carried
    low, high = np.quantile(final.null.equity, (0.025, 0.975), axis=0) + carried
    others = [trial.profit for trial in sorted(search.trials, key=lambda trial: -trial.score)[:_MOST_CURVES]]
    extent = np.concatenate([*others, search.trials[0].profit, search.best.profit, later, low, high])
    panel = _Panel(480, f"Profit after costs, {final.verdict.currency}", (times[0], final.times[-1]), extent)

    edges = [*(part[0] for part in np.array_split(times[:-1], FOLDS)), final.times[0], final.times[-1]]
    for number, edge in enumerate(edges[:-1]):
        panel.line((edge, edge), (-np.inf, np.inf), _INK if number == FOLDS else _GRID)
        panel.below(stamp(edge)[:10], edge)
        words = "final period, unseen by the search" if number == FOLDS else f"fold {number + 1}"
        panel.below(words, (edge + edges[number + 1]) / 2, row=1)
    panel.below(stamp(edges[-1])[:10], edges[-1], anchor="end")
    for profit in others:
        panel.line(times, profit, _FAINT, 0.7, 'opacity="0.45"')
    panel.band(np.append(final.null.times, final.times[-1]), low, high, _LUCK)
    panel.line(times, search.trials[0].profit, _PRESENT, 1.6)
    panel.line(np.append(times, final.times[shown]), np.append(search.best.profit, later), _BEST, 2.2)
    panel.legend(
        ("— best", _BEST),
        ("— present settings", _PRESENT),
        (f"— the {len(others)} highest scores", "#6b7280"),
        ("■ the best trial's signals at the wrong times: 95% range", _LUCK),
    )
    return panel


def _ticks(low: float, high: float) -> np.ndarray:
    """A few round numbers between the two."""
    power = 10.0 ** np.floor(np.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 8)
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0


def _text(words: str, x: float, y: float, anchor: str = "start", extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {extra}>{escape(words)}</text>'
