"""`ea.backtest` and its kin, with bars as users have them."""

import io
import json
import pkgutil
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import ea
from ea.cli.app import app
from ea.data.market_data import frame_of
from mt5bridge.barfile import write_bars
from tests.markets import QUICK, ROOT, walk

BARS = walk(500)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("bars") / "EURUSD_H1.csv"
    write_bars(path, BARS)
    path.with_name("settings.yaml").write_text(json.dumps(QUICK), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def result(file):
    return ea.backtest(file, file.with_name("settings.yaml"))


def test_the_result_is_what_the_command_gives(file, result, tmp_path):
    options = ["--bars", file, "--config", file.with_name("settings.yaml"), "--trades", tmp_path / "trades.csv"]
    printed = CliRunner().invoke(app, ["backtest", "--json", *map(str, options)]).stdout
    assert result.summary == json.loads(printed[printed.index("{") :])
    written = pd.read_csv(tmp_path / "trades.csv", parse_dates=["open_time", "close_time"])
    pd.testing.assert_frame_equal(result.trades, written, check_dtype=False)
    assert result.equity.equity.iloc[-1] == pytest.approx(10_000 + result.summary["net_profit"])
    assert result.equity.index[0] == result.signals.time[0] == pd.Timestamp(result.summary["from"])
    assert result.report(tmp_path / "report.html").stat().st_size > 10_000


def test_every_usual_form_of_bars_gives_the_same_trades(file, result):
    frame = frame_of(BARS)
    rates = frame.reset_index().assign(time=BARS.time, real_volume=0)
    forms = [
        frame, rates, rates.to_records(index=False), pd.read_csv(io.StringIO(frame.to_csv())), ea.read_bars(file),
        frame.rename(columns=str.title), {"EURUSD": frame}, {"EURUSD": str(file)}, [file],
    ]  # fmt: skip
    for form in forms:
        pd.testing.assert_frame_equal(ea.backtest(form, QUICK).trades, result.trades)


def test_a_dict_names_the_symbols_and_dates_may_be_of_any_kind():
    bars = {"GBPUSD": frame_of(BARS), "AUDUSD": frame_of(walk(500, 1, price=0.7))}
    result = ea.backtest(bars, QUICK, start="2024.01.15", end=pd.Timestamp("2024-01-25"))
    assert set(result.trades.symbol) == set(bars)
    assert (result.summary["from"], result.summary["to"]) == ("2024-01-15 00:00:00", "2024-01-24 23:59:59")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": "01/02/2024"}, "is not a date"),
        ({"start": "2024-02-01", "end": "2024-01-01"}, "start must be before end"),
        ({"settings": {"model": {"depth": 3}}}, "did you mean `max_depth`"),
        ({"bars": frame_of(BARS).close}, "not Series"),
        ({"bars": {"GBPUSD": frame_of(BARS)[["open"]]}}, "^GBPUSD: "),
    ],
)
def test_a_wrong_argument_is_named(changes, message):
    with pytest.raises(ea.UserError, match=message):
        ea.backtest(**{"bars": frame_of(BARS), "settings": QUICK} | changes)


def test_results_show_themselves_and_keep_a_users_text_as_text(result):
    assert result.summary["verdict"] in repr(result) and "<polyline" in result._repr_html_()
    assert "<b>X" not in ea.backtest({"<b>X": frame_of(BARS)}, QUICK)._repr_html_()
    trained = ea.train(frame_of(BARS), QUICK)
    assert "<svg" in trained._repr_html_() and trained.importances.sum() == pytest.approx(1)
    assert trained.summary["rows"] == 100 and trained.model.predict([[50, 50, 50]])[0] in (-1, 1)


def test_importing_loads_nothing_heavy_and_no_module_hides_a_function():
    code = "import sys, ea; print({'numpy', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, input="", text=True).strip() == "set()"
    assert not {module.name for module in pkgutil.iter_modules(ea.__path__)} & set(ea.__all__)
