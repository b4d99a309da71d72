"""Random brokers, faults, restarts and journal troubles, all at once."""

import random
from dataclasses import replace

import pytest

from mt5bridge.simulator import Faults, Quirks
from tests.live.rig import REVERSE, SETTLE
from tests.live.test_exits import close_all
from tests.live.test_protection import BOTH


@pytest.mark.parametrize("seed", range(2))
def test_nothing_is_doubled_left_unprotected_or_booked_wrongly(rig, seed):
    draw, quirks = random.Random(seed), replace(Quirks.random(seed, unusual=True), no_stops_on_open=False)
    signals = "".join(draw.choices("BS", k=12))
    trade = draw.choice([REVERSE, {}]) | {"lots": 0.1}
    r = rig(signals, symbols=BOTH, hedging=seed % 2 == 0, quirks=quirks, trade=trade, terminal={"login": 1_000_001})
    full = False
    r.wait(30, every=10)
    r.mt5.faults = Faults(seed, 0.3, read_rate=0.01, max_delay=60)
    for _ in signals:
        r.bar()
        for _ in range(2):
            name, event = draw.choice(BOTH).name, draw.randrange(7)
            if event == 0:
                r.break_journal(full := not full)
            elif event == 1:
                r.restart(symbols=[symbol.name for symbol in draw.sample(BOTH, draw.choice([1, 2, 2]))])
            elif event == 2:
                r.mt5.delete_stops(name)
            elif event == 3:
                r.mt5.reopen(name)
            r.wait(80, every=20)
        sides = [(p.symbol, p.side) for p in r.held]
        assert len(set(sides)) == len(sides) and all(p.volume <= 0.1 for p in r.held)
    r.mt5.faults.clear()
    r.wait(SETTLE + 120, every=60)
    assert all(p.sl for p in r.held) and not r.alerts("surplus") and not r.alerts("did not send")
    if full:
        r.break_journal(False)
    r.folder.pause()
    close_all(r)
    r.wait(120, every=20)
    assert not r.held and not r.folder.close_all_asked
    booked = r.sql("SELECT round(total(profit + swap + commission), 2) FROM deals WHERE side")
    assert booked == [round(r.home.balance - 10_000, 2)]
