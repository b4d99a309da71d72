"""The short soak, and a journal whose size costs nothing."""

import json
import os
import sqlite3
import subprocess
import sys

import pytest

from mt5bridge.simulator import Fault
from scripts.endurance import fill_journal
from scripts.soak.audit import FINDINGS
from scripts.soak.rounds import MOMENTS
from tests.live.rig import NAME, REVERSE, SETTLE
from tests.markets import ROOT


def soak(arguments, folder):
    command = [sys.executable, "-m", "scripts.soak", *arguments.split()]
    env = os.environ | {"TMPDIR": str(folder)} if os.name == "nt" or len(str(folder)) < 70 else None  # sockets' limit
    done = subprocess.run(command, cwd=ROOT, env=env, input="", capture_output=True, encoding="utf-8", timeout=900)
    assert done.stdout, done.stderr
    return done, json.loads(done.stdout)


def test_the_short_soak_finds_nothing(tmp_path):
    done, counts = soak("--rounds 2 --orders 240 --kills 4", tmp_path)
    assert (done.returncode, [counts[name] for name in FINDINGS]) == (0, [0] * 6), done.stderr
    assert all(counts[f"kills {moment}"] for moment in MOMENTS)
    assert min(counts["orders on hedging accounts"], counts["orders on netting accounts"]) >= 120
    assert counts["orders with a fault"] > 30 and counts["halts"]


@pytest.mark.parametrize(
    ("flaw", "finding"),
    [
        ("no-reconciliation", "journal differences"),
        ("no-second-reading", "halts tripped wrongly"),
        ("no-lasting-halts", "halts lifted wrongly"),
    ],
)
def test_the_soak_finds_a_flaw(tmp_path, flaw, finding):
    done, counts = soak(f"--rounds 2 --orders 140 --kills 0 --{flaw}", tmp_path)
    assert done.returncode == 1 and counts[finding] > 0


def test_no_query_does_more_work_in_a_long_journal(rig, monkeypatch):
    connect, steps = sqlite3.connect, []

    def counting(*args, **options):
        db = connect(*args, **options)
        db.set_progress_handler(lambda: steps.append(1), 1)
        return db

    def work(rows):
        r = rig("BSSB", trade=REVERSE | {"trailing_points": 5}, risk={"max_drawdown_percent": 9}, hedging=False)
        r.stop()
        fill_journal(r.journal, rows, r.mt5.now)
        steps.clear()
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            r.start()
            r.script("order_send", Fault(retcode=10012, fill=True, delay=2 * SETTLE))
            r.bar()
            r.wait(3 * SETTLE, every=60)
            r.mt5.change_position(r.held[0].ticket, sl=0.0)
            r.poll()
            r.bar(2)
            r.mt5.tick(NAME, 1.11)
            r.bar()
            r.advisor.snapshot()
            r.stop()
        assert {"buy", "sell", "close", "stops"} == set(r.kinds.split())
        return len(steps)

    assert work(30_000) < work(6) + 1000
