"""A search as a page of two charts: every trial's score, and every trial's profit over time."""

from html import escape

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from ea.research.tuning.search import LEAST_TRADES, Search, Tuning
from ea.research.tuning.space import dotted
from ea.research.tuning.trials import FOLDS

MARK = "<title>ea tune</title>"  # by which a later search knows the file for its own
_OTHERS, _BEST, _PRESENT, _LUCK, _BAND = "#9ca3af", "#0072b2", "#d55e00", "#009e73", "rgba(0,158,115,0.18)"
_MOST_CURVES, _MOST_POINTS = 60, 400


def to_html(tuning: Tuning) -> str:
    """One file, which needs no network."""
    titles = "Each trial's score in the search", f"Profit after costs, {tuning.verdict.currency}"
    figure = make_subplots(2, 1, subplot_titles=titles, vertical_spacing=0.14)
    figure.add_traces(_scores(tuning.search), 1, 1)
    figure.add_traces(_profits(tuning), 2, 1)
    folds = [part[0] for part in np.array_split(tuning.search.best.times, FOLDS)]
    names = [*(f"fold {number + 1}" for number in range(FOLDS)), "final period, unseen by the search"]
    for time, name in zip(_dates(np.append(folds, tuning.final.times[0])), names, strict=True):
        figure.add_vline(time, line={"color": _OTHERS, "width": 1, "dash": "dot"}, row=2, col=1)
        figure.add_annotation(x=time, xref="x2", y=0, yref="y2 domain", text=name, xanchor="left", showarrow=False)
    figure.update_layout(
        template="plotly_white", height=820, margin={"t": 40}, xaxis_title="trial", legend2={"y": 0.43}
    )
    figure.update_yaxes(exponentformat="none")  # or a sum in bitcoin is given in millionths
    chart = figure.to_html(full_html=False, div_id="search", config={"displaylogo": False, "showSendToCloud": False})
    return (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8">{MARK}\n'
        '<body style="font-family: sans-serif; max-width: 1200px; margin: 2em auto; padding: 0 1em">\n'
        f"<p>{escape(str(tuning.verdict))}</p>\n{chart}\n</body></html>\n"
    )


def _scores(search: Search) -> list[go.Scatter]:
    low, middle, high = np.quantile(search.lucky_bests, (0.025, 0.5, 0.975))
    across = np.array([0, len(search.trials) + 1])

    def dots(numbers: list[int], name: str, **marker: object) -> go.Scatter:
        trials = [search.trials[number] for number in numbers]
        tried = [[f"{trial.trades:,} trades", *(f"{k}: {v}" for k, v in dotted(trial.changes))] for trial in trials]
        return go.Scatter(
            x=[number + 1 for number in numbers],
            y=[trial.score for trial in trials],
            text=["<br>".join(map(escape, lines)) for lines in tried],
            hovertemplate="trial %{x}: %{y:.2f}<br>%{text}<extra></extra>",
            mode="markers",
            marker=marker,
            name=name,
        )

    idle = sorted(set(range(len(search.trials))) - set(search.contenders))
    return [
        _band(across, np.full(2, low), np.full(2, high), name="luck's best: 95% range"),
        go.Scatter(x=across, y=[middle] * 2, mode="lines", line={"color": _LUCK, "dash": "dash"}, name="its median"),
        dots(search.contenders, "trials", color=_OTHERS),
        dots(idle, f"under {LEAST_TRADES} trades", color=_OTHERS, symbol="circle-open"),
        dots([search.winner], "best", color=_BEST, size=14),
        dots([0], "present settings", color=_PRESENT, size=10),
    ]


def _profits(tuning: Tuning) -> list[go.Scatter]:
    search, final = tuning.search, tuning.final
    times = np.append(search.best.times, final.times[0])
    carried = search.best.profit[-1] - final.dataset.settings.account.deposit
    shown = np.linspace(0, len(final.times) - 1, _MOST_POINTS).astype(int)
    low, high = np.quantile(final.null.equity, (0.025, 0.975), axis=0) + carried
    others = sorted(search.trials, key=lambda trial: -trial.score)[:_MOST_CURVES]

    def line(when: np.ndarray, profit: np.ndarray, name: str, colour: str, width: float) -> go.Scatter:
        style = {"color": colour, "width": width}
        return go.Scatter(x=_dates(when), y=profit, mode="lines", line=style, name=name, legend="legend2")

    apart = np.concatenate([np.append(trial.profit, np.nan) for trial in others])
    best = np.append(search.best.profit, final.equity[shown] + carried)
    return [
        line(
            np.tile(np.append(times, times[-1]), len(others)), apart, f"the {len(others)} highest scores", _OTHERS, 0.5
        ),
        _band(
            _dates(np.append(final.null.times, final.times[-1])), low, high, name="95% of null runs", legend="legend2"
        ),
        line(times, search.trials[0].profit, "present settings", _PRESENT, 1.6),
        line(np.append(times, final.times[shown]), best, "best", _BEST, 2.2),
    ]


def _band(xs: np.ndarray, low: np.ndarray, high: np.ndarray, **naming: str) -> go.Scatter:
    outline = {"x": np.append(xs, xs[::-1]), "y": np.append(low, high[::-1])}
    return go.Scatter(**outline, **naming, mode="none", fill="toself", fillcolor=_BAND, hoverinfo="skip")


def _dates(times: np.ndarray) -> np.ndarray:
    return times.astype("datetime64[s]").astype(str)
