"""`ea run` and the commands around it, as real processes."""

import importlib.util
import json
import math
import os
import signal
import sys

import psutil
import pytest

from mt5bridge import constants as c
from mt5bridge.simulator import Fault
from tests.markets import ea
from tests.running import alive, until


def test_a_day_at_the_desk(desk, webhook):
    desk = desk({"alerts": {"urls": [webhook.url]}})
    assert "Start one with `ea run`" in desk.ea("status", ok=False).stdout
    run = desk.start()
    desk.decided()
    desk.trade(3)
    for told in (f"Account {desk.terminal.account.login}", "majority-class baseline", "verdict. No edge", "filled"):
        until(lambda told=told: told in run.output)
    until(lambda: any("filled" in body for body in webhook.bodies))

    until(lambda: desk.heartbeat().get("positions"))
    status = json.loads(desk.ea("status", "--json").stdout)
    assert status["healthy"] and len(status["runs"][0]["positions"]) == 1

    with desk.server.lock:
        desk.terminal.open_position("EURUSD", 1, 0.5, magic=7)
    assert "None of our positions is open" in desk.ea("close-all").stdout
    assert [position.magic for position in desk.terminal.account.positions.values()] == [7]
    desk.server.step()
    assert "paused" in desk.decided()
    desk.ea("resume")
    desk.server.step()
    assert "stop" in desk.decided()

    # I6, while idle
    assert run.interrupt() == 0
    assert "Left open" in run.output and "Traceback" not in run.output
    assert "not running" in desk.ea("status", ok=False).stdout
    stored = b"".join(file.read_bytes() for file in (desk.folder / "state").rglob("*") if file.is_file())
    assert b"secret-token" not in stored and "secret-token" not in run.output

    assert json.loads(desk.ea("close-all", "--json").stdout)["closed"]  # with no advisor running
    assert [position.magic for position in desk.terminal.account.positions.values()] == [7]


def test_i2_a_hung_call_and_a_crash_are_survived_without_a_second_order(desk, webhook):
    desk = desk({"terminal": {"call_timeout_seconds": 2}}, hedging=False)
    desk.server.hangs["order_send"] = math.inf
    run = desk.start(EA_ALERT_URLS=webhook.url)
    hung = until(lambda: desk.entries() and desk.trading_process())
    until(lambda: any("has not returned" in body for body in webhook.bodies))
    assert not alive(hung)
    assert "interruption" in desk.decided()
    assert desk.rows("SELECT state FROM intents") == [("filled",)] and len(desk.entries()) == 1

    # D3: the restart stays with the account, though the terminal has moved on
    with desk.server.lock:
        home = desk.terminal.account.login
        desk.terminal.switch_account(home + 1)
    psutil.Process(desk.trading_process()).kill()
    until(lambda: "Nothing is sent until it is back" in run.output.partition("ended unexpectedly")[2])
    with desk.server.lock:
        desk.terminal.switch_account(home)
    desk.trade(2)
    assert {sent.login for sent in desk.terminal.requests} == {home}
    assert run.interrupt() == 0


def test_a9_one_copy_at_a_time_and_no_orphan(desk):
    desk = desk()
    first = desk.start()
    desk.decided()
    trader = desk.trading_process()
    elsewhere = desk.folder / "elsewhere.yaml"
    elsewhere.write_text((desk.folder / "config.yaml").read_text(encoding="utf-8") + "state_dir: other\n", "utf-8")
    again, from_elsewhere = desk.start(), desk.start("--config", elsewhere)
    assert again.wait() == from_elsewhere.wait() == 1
    assert "already running" in again.output and "already running on EURUSD" in from_elsewhere.output

    desk.server.hangs["positions_get"] = math.inf  # an orphan that holds its GIL cannot end itself
    until(lambda: not desk.server.hangs)
    first.process.kill()
    if sys.platform in ("linux", "win32"):
        until(lambda: not alive(trader), 20)
    else:
        os.kill(trader, signal.SIGKILL)
    desk.start()
    desk.trade(1)
    assert len({sent.time for sent in desk.entries()}) == len(desk.entries())


def test_i6_ctrl_c_in_the_middle_of_a_send_records_its_outcome_and_sets_its_stop(desk):
    desk = desk({"trade": {"stops_after_fill": True}})
    desk.server.hangs["order_send"] = 1.5
    run = desk.start()
    until(desk.entries)
    assert run.interrupt() == 0
    assert desk.rows("SELECT code, state FROM intents") == [(c.TRADE_RETCODE_DONE, "filled")] * 2
    assert [position.sl > 0 for position in desk.terminal.account.positions.values()] == [True]
    assert "Left open" in run.output


def test_i6_ctrl_c_does_not_wait_for_a_connection_that_hangs(desk):
    desk = desk()
    desk.server.hangs["initialize"] = math.inf
    run = desk.start()
    until(lambda: not desk.server.hangs)
    assert run.interrupt() == 0
    assert "Stopped without a last look" in run.output and not alive(desk.trading_process())


def test_j1_j2_i8_a_blocked_console_and_a_dead_alert_channel_delay_nothing(desk, webhook):
    desk = desk({"alerts": {"urls": webhook.url}}, server="Брокер-" + "x" * 100_000)  # one line fills the pipe
    webhook.open.clear()
    run = desk.start(read=False, PYTHONIOENCODING="cp1252")
    desk.decided()
    desk.trade(12)
    assert len(desk.entries()) > 2 and len(webhook.bodies) <= 2
    until(lambda: "Брокер" in desk.log())
    assert b"??????-x" in run.process.stdout.read(200)
    assert run.interrupt() == 0


def test_d4_d8_a_real_account_needs_consent_but_paper_does_not(desk):
    desk = desk(account_mode=c.ACCOUNT_TRADE_MODE_REAL)
    assert "allow_real_account" in desk.ea("run", ok=False).stderr
    run = desk.start("--paper")
    desk.decided()
    desk.trade(3)
    assert run.interrupt() == 0
    held = run.output.partition("Left open")[2].partition("(position")[2].split(")")[0]

    run = desk.start("--paper")
    until(lambda: desk.heartbeat("paper").get("state") == "running")
    assert held and held in desk.heartbeat("paper")["positions"][0]
    assert not {"order_send", "order_check"} & {function for _, function, _ in desk.server.calls}


def test_d5_a_terminal_that_never_answers_is_explained_without_the_password(desk):
    desk = desk({"terminal": {"login": 123}})
    desk.terminal.faults.script("initialize", Fault(error=c.RES_E_INTERNAL_FAIL_TIMEOUT), times=9)
    done = desk.ea("run", ok=False, MT5_PASSWORD="hunter2")
    assert "never logged in" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr + desk.log()


def test_j5_without_a_terminal_run_points_to_the_demo(tmp_path):
    if importlib.util.find_spec("MetaTrader5") and "WINEPREFIX" not in os.environ:
        pytest.skip("a real terminal may be installed here, and a test must never trade on it")
    assert "ea demo" in ea("run", cwd=tmp_path, ok=False).stderr


def test_doctor_names_the_switch_and_fetch_feeds_the_backtest(desk, webhook):
    desk = desk({"alerts": {"urls": [webhook.url]}})
    ticking = Fault(before=lambda: desk.terminal.advance(1))  # or the doctor waits for a tick
    desk.terminal.faults.script("symbol_info_tick", ticking, times=50)
    desk.terminal.algo_trading = False
    assert "press the Algo Trading button" in desk.ea("doctor", ok=False).stdout
    desk.terminal.algo_trading = True
    checks = json.loads(desk.ea("doctor", "--alert", "--json").stdout)["checks"]
    assert {"package", "permissions", "EURUSD history", "EURUSD order"} <= {check["check"] for check in checks}
    assert webhook.bodies and not desk.terminal.requests

    [file] = json.loads(desk.ea("fetch", "--json").stdout)["files"]
    assert file["bars"] == 290
    direct, saved = (json.loads(desk.ea("backtest", "--json", *bars).stdout) for bars in ((), ("--bars", file["path"])))
    assert direct["statistics"] == saved["statistics"] and direct["trades"] > 0
