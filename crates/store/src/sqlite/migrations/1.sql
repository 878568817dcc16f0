-- Raised by each server that opens the store, which fences the one before it.
CREATE TABLE owner (epoch INTEGER NOT NULL) STRICT;
INSERT INTO owner VALUES (0);

-- A job's row is a summary of its journal, written in the same transaction.
CREATE TABLE jobs (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    root TEXT NOT NULL,
    seq INTEGER NOT NULL,
    status TEXT NOT NULL,
    under_way INTEGER NOT NULL,
    -- Set while the job is ended and some of its log is left. Zero once that log has begun to go.
    ended_at_ms INTEGER,
    expired INTEGER NOT NULL DEFAULT 0,
    -- Set in a backup, and cleared by the job's next commit, which is the one that pauses it.
    restored INTEGER NOT NULL DEFAULT 0,
    state TEXT NOT NULL
) STRICT;
CREATE INDEX jobs_by_status ON jobs (status, n);
CREATE INDEX jobs_under_way ON jobs (n) WHERE under_way;
CREATE INDEX jobs_ended ON jobs (ended_at_ms) WHERE ended_at_ms IS NOT NULL;

-- Has a row in a backup, until a server has cleared away the claims of the store that it replaced.
CREATE TABLE backup (taken_at_ms INTEGER NOT NULL) STRICT;

CREATE TABLE job_heads (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    head TEXT NOT NULL
) STRICT;

-- Journals' events and signal events share one order, `n`. A signal event has no `job`, and so outlives its job.
CREATE TABLE events (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER REFERENCES jobs ON DELETE CASCADE,
    seq INTEGER,
    record TEXT NOT NULL,
    UNIQUE (job, seq)
) STRICT;

CREATE TABLE signals (
    event INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    root TEXT NOT NULL,
    at_ms INTEGER NOT NULL,
    -- Whether it is an agent's pause or resume, which `signals.max_per_root` limits.
    braked INTEGER NOT NULL
) STRICT;
CREATE INDEX signals_braked ON signals (root, at_ms) WHERE braked;
CREATE INDEX signals_by_age ON signals (at_ms);

-- At most one row: the `pause --all` that the next start undoes.
CREATE TABLE pause_order (body TEXT NOT NULL) STRICT;

-- The workspace's credits, in billionths. Each line has the balance after it, and outlives its job.
CREATE TABLE ledger (
    n INTEGER PRIMARY KEY,
    at_ms INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    balance INTEGER NOT NULL,
    job TEXT,
    note TEXT
) STRICT;

CREATE TABLE outbox (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    notification TEXT NOT NULL
) STRICT;

CREATE TABLE blobs (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    hash TEXT NOT NULL,
    media_type TEXT NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (job, hash)
) STRICT;

-- One for each request that carried an Idempotency-Key.
CREATE TABLE receipts (
    key TEXT PRIMARY KEY,
    request TEXT NOT NULL,
    at_ms INTEGER NOT NULL DEFAULT (unixepoch() * 1000),
    job INTEGER REFERENCES jobs ON DELETE CASCADE
) STRICT;
CREATE INDEX receipts_by_job ON receipts (job, at_ms);
