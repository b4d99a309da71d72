-- The journal, version 2. Times are seconds on the server's clock, and `side` is +1 for a buy and -1 for a sell.

-- What must outlast a restart, as JSON.
CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- Each start on a symbol: the settings, the symbol's properties and the account, as JSON. `strategy` is the text of the
-- user's strategy file, if there is one. `version` is the journal's when the start was made.
CREATE TABLE IF NOT EXISTS starts (
    id INTEGER PRIMARY KEY, symbol TEXT, time INTEGER, settings TEXT, properties TEXT, account TEXT, strategy TEXT,
    version INTEGER
);

-- The closed bars that the advisor saw, of any symbol and period, so that its run can be audited without a terminal.
CREATE TABLE IF NOT EXISTS bars (
    symbol TEXT, period INTEGER, time INTEGER, open REAL, high REAL, low REAL, close REAL, volume REAL, spread REAL,
    PRIMARY KEY (symbol, period, time)
) WITHOUT ROWID;

-- `due` is the retraining boundary. `first_bar` and `last_bar` are the bars of the first and last training rows.
-- `text` is empty for a model that cannot be printed.
CREATE TABLE IF NOT EXISTS models (
    id INTEGER PRIMARY KEY, start INTEGER, due INTEGER, first_bar INTEGER, last_bar INTEGER, rows INTEGER, text TEXT
);

-- `time` is the opening of the bar predicted, and `seen` the time of the quote. `state` is pending, sent or skipped.
-- `inputs` is a JSON object. `p_up` is the chance of a rise that was acted on, and `raw_p_up` the model's own before
-- calibration. `gain` is a buy's expected gain and `cost` that of the round trip, in price. Each of these may be NULL.
-- `tree_path` is a model.paths.TreePath as JSON, a JSON string where only words are known, or NULL if there is no path.
-- `reason` is a code of ea/reasons.py, and `reason_values` a JSON object. `checks` is a JSON list of [code, passed].
CREATE TABLE IF NOT EXISTS decisions (
    id INTEGER PRIMARY KEY, symbol TEXT, time INTEGER, model INTEGER, inputs TEXT, p_up REAL, signal INTEGER,
    tree_path TEXT, seen INTEGER, bid REAL, ask REAL, balance REAL, equity REAL, gain REAL, cost REAL, raw_p_up REAL,
    state TEXT DEFAULT 'pending', reason TEXT, reason_values TEXT, checks TEXT DEFAULT '[]',
    UNIQUE (symbol, time)
);

-- One row for each request, saved before it is sent. `kind` is open, close or stops.
-- `state` begins as sending, may pass through accepted or unknown, and ends as filled, refused (by the broker),
-- denied (by us) or expired (healthy reads showed no fill). `ticket` is the broker's order.
CREATE TABLE IF NOT EXISTS intents (
    id INTEGER PRIMARY KEY, symbol TEXT, kind TEXT, why TEXT, decision INTEGER, position INTEGER, side INTEGER,
    volume REAL, sl REAL, tp REAL, time INTEGER, bid REAL, ask REAL,
    state TEXT DEFAULT 'sending', code INTEGER, comment TEXT, ticket INTEGER DEFAULT 0
);
CREATE UNIQUE INDEX IF NOT EXISTS one_entry_per_decision ON intents (decision)
    WHERE kind = 'open' AND state NOT IN ('refused', 'denied');
CREATE INDEX IF NOT EXISTS intents_in_doubt ON intents (symbol) WHERE state IN ('sending', 'accepted', 'unknown');
CREATE INDEX IF NOT EXISTS intents_by_decision ON intents (decision);
CREATE INDEX IF NOT EXISTS intents_by_ticket ON intents (ticket);
CREATE INDEX IF NOT EXISTS intents_by_position ON intents (position);
CREATE INDEX IF NOT EXISTS intents_by_time ON intents (symbol, time);

-- Every deal of our positions, and the account's deposits and withdrawals. See mt5bridge.records.Deal.
CREATE TABLE IF NOT EXISTS deals (
    ticket INTEGER PRIMARY KEY, "order" INTEGER, position INTEGER, symbol TEXT, magic INTEGER, time INTEGER, kind TEXT,
    side INTEGER, volume REAL, price REAL, commission REAL, swap REAL, profit REAL, reason TEXT, comment TEXT
);
CREATE INDEX IF NOT EXISTS deals_by_position ON deals (position);
CREATE INDEX IF NOT EXISTS deals_by_time ON deals (time);

-- `state` is open, closed or lost (gone, with no closing deal to be had). `closing` is why we want it closed.
CREATE TABLE IF NOT EXISTS positions (
    id INTEGER PRIMARY KEY, symbol TEXT, state TEXT DEFAULT 'open', closing TEXT DEFAULT ''
);
CREATE INDEX IF NOT EXISTS open_positions ON positions (symbol) WHERE state = 'open';
