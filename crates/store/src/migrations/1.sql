-- Raised by each server that opens the store, which fences the one before it.
CREATE TABLE owner (epoch INTEGER NOT NULL) STRICT;
INSERT INTO owner VALUES (0);

-- A job's row is a summary of its journal, written in the same transaction.
CREATE TABLE jobs (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    seq INTEGER NOT NULL,
    status TEXT NOT NULL,
    under_way INTEGER NOT NULL,
    state TEXT NOT NULL
) STRICT;
CREATE INDEX jobs_by_status ON jobs (status, n);
CREATE INDEX jobs_under_way ON jobs (n) WHERE under_way;

CREATE TABLE job_heads (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    head TEXT NOT NULL
) STRICT;

CREATE TABLE events (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (job, seq)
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
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE
) STRICT;
CREATE INDEX receipts_by_job ON receipts (job);
