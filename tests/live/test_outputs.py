"""The log file, alerts and the polling pace."""

import logging
import sys
import time
from datetime import datetime, timedelta

import pytest

from ea.live.health import alerts
from ea.runtime.outputs import LogFile, outputs
from ea.runtime.polling import poll_until
from mt5bridge.errors import UserError
from tests.running import until


def write(file, numbers):
    file.write([logging.makeLogRecord({"msg": f"line {number}"}) for number in numbers])


def test_j3_a_log_that_is_held_at_rotation_loses_no_line(tmp_path):
    path = tmp_path / "ea.log"
    file = LogFile(path, size=1000)
    write(file, range(30))
    (tmp_path / "ea.log.0").mkdir()  # stops the renaming on any system, as a viewer does on Windows
    with path.open(encoding="utf-8"):
        write(file, range(30, 200))
    assert path.stat().st_size > 1000
    (tmp_path / "ea.log.0").rmdir()
    write(file, range(200, 210))
    file.close()
    lines = [line for each in tmp_path.iterdir() for line in each.read_text(encoding="utf-8").splitlines()]
    assert sorted(int(line.split()[-1]) for line in lines) == list(range(210))
    assert path.stat().st_size < 1000


def test_i8_alerts_that_pile_up_or_repeat_are_merged(tmp_path, webhook):
    with outputs(tmp_path / "ea.log", [webhook.url]):
        webhook.open.clear()
        alerts.warning("first")
        until(lambda: webhook.bodies)
        for text in ["again"] * 50 + ["first", "last"]:
            alerts.warning(text)
        webhook.open.set()
        until(lambda: len(webhook.bodies) == 2)
    assert webhook.bodies == ["first", "again\nlast"]


def test_an_alert_that_is_not_taken_is_sent_again(tmp_path, webhook):
    webhook.statuses.append(503)
    with outputs(tmp_path / "ea.log", [webhook.url]):
        alerts.warning("outage")
        until(lambda: webhook.bodies == ["outage", "outage"])
    assert "not taking alerts" in (tmp_path / "ea.log").read_text(encoding="utf-8")


def test_a_bad_alert_url_is_refused_without_being_shown(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(UserError, match="number 1") as refusal, outputs(tmp_path / "ea.log", ["nosuch://secret-token"]):
        pass
    assert "secret-token" not in str(refusal.value) + caplog.text


def polls_after(disturb):
    """Runs until three polls have followed the one that calls `disturb`."""
    polls, deadline = [], time.monotonic() + 30

    def poll():
        polls.append(None)
        if len(polls) == 2:
            disturb()

    def stop(seconds):
        time.sleep(0.02)
        return len(polls) >= 5 or time.monotonic() > deadline

    poll_until(stop, {poll: 0.01})
    return len(polls) - 2


def test_i1_a_late_poll_still_runs():
    assert polls_after(lambda: time.sleep(1.2)) >= 3


def test_i4_polling_goes_on_when_the_clock_is_set_back(monkeypatch):
    class Clock(datetime):
        behind = timedelta()

        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - cls.behind

    for name, module in list(sys.modules.items()):  # the computer's clock, as every module involved reads it
        if name.startswith(("apscheduler.schedulers", "ea.runtime.polling")) and hasattr(module, "datetime"):
            monkeypatch.setattr(module, "datetime", Clock)
    assert polls_after(lambda: setattr(Clock, "behind", timedelta(hours=1))) >= 3
