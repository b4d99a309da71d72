-- The journal, version 1. Times are seconds on the server's clock, and `side` is +1 for a buy and -1 for a sell.

CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;  -- values are JSON

-- Each start on a symbol: the settings, the symbol's properties and the account, as JSON.
CREATE TABLE starts (id INTEGER PRIMARY KEY, symbol TEXT, time INTEGER, settings TEXT, properties TEXT, account TEXT);

-- The closed bars that the advisor saw, so that its run can be audited without a terminal.
CREATE TABLE bars (
    symbol TEXT, period INTEGER, time INTEGER, open REAL, high REAL, low REAL, close REAL, volume REAL, spread REAL,
    PRIMARY KEY (symbol, period, time)
) WITHOUT ROWID;

-- `due` is the retraining boundary. `first_bar` and `last_bar` are the bars of the first and last training rows.
CREATE TABLE models (
    id INTEGER PRIMARY KEY, start INTEGER, due INTEGER, first_bar INTEGER, last_bar INTEGER, rows INTEGER, text TEXT
);

-- `time` is the opening of the bar predicted, and `seen` the time of the quote. `state` is pending, sent or skipped.
-- `inputs` is a JSON object, and `checks` a JSON list of [name, passed].
CREATE TABLE decisions (
    id INTEGER PRIMARY KEY, symbol TEXT, time INTEGER, model INTEGER, inputs TEXT, p_up REAL, signal INTEGER, path TEXT,
    seen INTEGER, bid REAL, ask REAL, balance REAL, equity REAL,
    state TEXT DEFAULT 'pending', reason TEXT DEFAULT '', checks TEXT DEFAULT '[]',
    UNIQUE (symbol, time)
);

-- One row for each request, saved before it is sent. `kind` is open, close or stops.
-- `state` begins as sending, may pass through accepted or unknown, and ends as filled, refused (by the broker),
-- denied (by us) or expired (healthy reads showed no fill). `ticket` is the broker's order.
CREATE TABLE intents (
    id INTEGER PRIMARY KEY, symbol TEXT, kind TEXT, why TEXT, decision INTEGER, position INTEGER, side INTEGER,
    volume REAL, sl REAL, tp REAL, time INTEGER, bid REAL, ask REAL,
    state TEXT DEFAULT 'sending', code INTEGER, comment TEXT, ticket INTEGER DEFAULT 0
);
CREATE UNIQUE INDEX one_entry_per_decision ON intents (decision)
    WHERE kind = 'open' AND state NOT IN ('refused', 'denied');
CREATE INDEX intents_in_doubt ON intents (symbol) WHERE state IN ('sending', 'accepted', 'unknown');
CREATE INDEX intents_by_ticket ON intents (ticket);
CREATE INDEX intents_by_position ON intents (position);
CREATE INDEX intents_by_time ON intents (symbol, time);

-- Every deal of our positions, and the account's deposits and withdrawals. See mt5bridge.records.Deal.
CREATE TABLE deals (
    ticket INTEGER PRIMARY KEY, "order" INTEGER, position INTEGER, symbol TEXT, magic INTEGER, time INTEGER, kind TEXT,
    side INTEGER, volume REAL, price REAL, commission REAL, swap REAL, profit REAL, reason TEXT, comment TEXT
);
CREATE INDEX deals_by_position ON deals (position);
CREATE INDEX deals_by_time ON deals (time);

-- `state` is open, closed or lost (gone, with no closing deal to be had). `closing` is why we want it closed.
CREATE TABLE positions (id INTEGER PRIMARY KEY, symbol TEXT, state TEXT DEFAULT 'open', closing TEXT DEFAULT '');
CREATE INDEX open_positions ON positions (symbol) WHERE state = 'open';
