"""`ea status`, `ea close-all` and `ea doctor`, without a trading process."""

import json
import sys

import pytest
from typer.testing import CliRunner

from ea.cli.app import app
from ea.runtime.doctor import examine
from ea.runtime.state_dir import StateDir
from ea.settings import load_settings
from mt5bridge.errors import UserError
from tests.markets import ea


@pytest.fixture
def advisor(tmp_path):
    """Leaves the files of a run, and gives its folder and its settings file."""
    locks = []

    def make(symbol, mode="live", *, running):
        file = tmp_path / f"{symbol}.yaml"
        file.write_text(f"symbols: [{symbol}]", encoding="utf-8")
        folder = StateDir(load_settings(file, None), mode)
        locks.append(folder.run.claim())
        folder.run.beat({"state": "running"})
        if not running:
            locks.pop().release()
        return folder, str(file)

    yield make
    for lock in locks:
        lock.release()


def healthy(config):
    return json.loads(CliRunner().invoke(app, ["status", "--json", "--config", config]).stdout)["healthy"]


def test_a_dead_advisor_is_not_hidden_by_one_on_other_symbols(advisor):
    (_, dead), (_, alive) = advisor("XAUUSD", running=False), advisor("EURUSD", running=True)
    assert healthy(alive) and not healthy(dead)


def test_a_dead_live_advisor_is_not_hidden_by_a_paper_one(advisor):
    live, config = advisor("EURUSD", running=False)
    advisor("EURUSD", "paper", running=True)
    assert not healthy(config)
    live.run.beat({"state": "stopped"})
    assert healthy(config)


def test_close_all_does_not_take_a_paper_run_for_a_live_one_that_has_stopped(advisor):
    (live, config), (paper, _) = advisor("EURUSD", running=False), advisor("EURUSD", "paper", running=True)
    journal = live.journal("1 on Broker")
    journal.parent.mkdir()
    journal.touch()
    live.log.mkdir()  # ends the live run that is to close them, before it reaches for a terminal
    told = ea("close-all", "--config", config, cwd=live.root, ok=False).stderr
    assert "Closing the live positions" in told and not paper.run.close_all.exists()


def test_a_state_folder_that_cannot_be_made_names_the_setting(tmp_path):
    (tmp_path / "state").touch()
    (tmp_path / "config.yaml").touch()
    with pytest.raises(UserError, match="set state_dir"):
        StateDir(load_settings(tmp_path / "config.yaml", None)).pause()


def test_doctor_refuses_what_run_would_and_urges_a_login(rig, monkeypatch):
    r = rig(terminal={"server": "Elsewhere"}, start=False)
    monkeypatch.setitem(sys.modules, "MetaTrader5", r.mt5)

    def finding(check, **changes):
        return next(each for each in examine(r.settings.changed(changes), False) if each.check == check)

    assert not finding("account").ok and "terminal.server" in finding("account").detail
    assert f"terminal.login: {r.home.login}" in finding("login", terminal={"server": r.home.server}).detail

    journal = StateDir(r.settings).journal("1 on Broker")
    journal.parent.mkdir()
    journal.write_bytes(b"junk" * 100)
    assert not finding("state folder").ok
