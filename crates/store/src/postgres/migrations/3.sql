-- The tables that SQLite has too are explained in sqlite/migrations. Texts compare by their bytes, as they do there.

CREATE TABLE jobs (
    n BIGSERIAL PRIMARY KEY,
    id TEXT COLLATE "C" NOT NULL UNIQUE,
    root TEXT NOT NULL,
    seq BIGINT NOT NULL,
    status TEXT NOT NULL,
    under_way BOOLEAN NOT NULL,
    ended_at_ms BIGINT,
    expired BOOLEAN NOT NULL DEFAULT false,
    restored BOOLEAN NOT NULL DEFAULT false,
    state TEXT NOT NULL,
    agent TEXT,
    parent TEXT,
    run TEXT,
    room TEXT,
    thread TEXT,
    requester TEXT,
    ending_at_ms BIGINT,
    workflow TEXT,
    -- The only node that drives it.
    node TEXT NOT NULL,
    -- The node that started what its journal shows in flight, until its new node's first commit.
    moved_from TEXT,
    -- Whether it has ever had another node.
    moved BOOLEAN NOT NULL DEFAULT false,
    -- 0 while it waits for a slot, and 1 once it has one.
    slot BIGINT,
    -- How many of its agent's jobs may have one.
    slot_limit BIGINT
);
CREATE INDEX jobs_by_status ON jobs (status, n);
CREATE INDEX jobs_under_way ON jobs (node, n) WHERE under_way;
CREATE INDEX jobs_ended ON jobs (ended_at_ms) WHERE ended_at_ms IS NOT NULL;
CREATE INDEX jobs_by_parent ON jobs (parent) WHERE parent IS NOT NULL;
CREATE INDEX jobs_by_run ON jobs (run) WHERE run IS NOT NULL;
CREATE INDEX jobs_by_room ON jobs (room, status) WHERE room IS NOT NULL;
CREATE INDEX jobs_by_thread ON jobs (thread) WHERE thread IS NOT NULL;
CREATE INDEX jobs_by_ending ON jobs (ending_at_ms) WHERE ending_at_ms IS NOT NULL;
CREATE INDEX jobs_by_workflow ON jobs (workflow, n) WHERE workflow IS NOT NULL;
CREATE INDEX jobs_with_slot ON jobs (n) WHERE slot IS NOT NULL;

CREATE TABLE backup (taken_at_ms BIGINT NOT NULL);

-- JSON is kept as text, since jsonb refuses \u0000 and reorders keys.
CREATE TABLE job_heads (
    job BIGINT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    head TEXT NOT NULL
);

-- Writers take turns, so here and in every other table `n` follows the order of the commits.
CREATE TABLE events (
    n BIGSERIAL PRIMARY KEY,
    job BIGINT REFERENCES jobs ON DELETE CASCADE,
    seq BIGINT,
    record TEXT NOT NULL,
    UNIQUE (job, seq)
);

CREATE TABLE signals (
    event BIGINT PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    root TEXT NOT NULL,
    at_ms BIGINT NOT NULL,
    braked BOOLEAN NOT NULL
);
CREATE INDEX signals_braked ON signals (root, at_ms) WHERE braked;
CREATE INDEX signals_by_age ON signals (at_ms);

CREATE TABLE pause_order (body TEXT NOT NULL);

CREATE TABLE ledger (
    n BIGSERIAL PRIMARY KEY,
    at_ms BIGINT NOT NULL,
    amount BIGINT NOT NULL,
    balance BIGINT NOT NULL,
    job TEXT,
    note TEXT
);

CREATE TABLE bills (
    job BIGINT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    day BIGINT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    no_price BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    cost BIGINT NOT NULL
);
CREATE INDEX bills_by_cost ON bills (day, cost, tokens);

CREATE TABLE bill_sums (
    day BIGINT NOT NULL,
    agent TEXT COLLATE "C" NOT NULL,
    model TEXT COLLATE "C" NOT NULL,
    jobs BIGINT NOT NULL,
    no_price BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    PRIMARY KEY (day, agent, model)
);

CREATE TABLE outbox (n BIGSERIAL PRIMARY KEY, notification TEXT NOT NULL);

CREATE TABLE blobs (
    job BIGINT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    hash TEXT COLLATE "C" NOT NULL,
    media_type TEXT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (job, hash)
);

CREATE TABLE receipts (
    key TEXT COLLATE "C" PRIMARY KEY,
    request TEXT NOT NULL,
    at_ms BIGINT NOT NULL DEFAULT (extract(epoch FROM now()) * 1000),
    job BIGINT REFERENCES jobs ON DELETE CASCADE
);
CREATE INDEX receipts_by_job ON receipts (job, at_ms);

CREATE TABLE letters (
    n BIGSERIAL PRIMARY KEY,
    root TEXT NOT NULL,
    restored BOOLEAN NOT NULL DEFAULT false,
    letter TEXT NOT NULL
);

CREATE TABLE messages (
    n BIGSERIAL PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    room TEXT NOT NULL,
    thread TEXT NOT NULL,
    message TEXT NOT NULL
);
CREATE INDEX messages_by_room ON messages (room, n);
CREATE INDEX messages_by_thread ON messages (thread, n);

CREATE TABLE documents (
    shelf TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (shelf, name)
);

CREATE TABLE dispatches (
    n BIGSERIAL PRIMARY KEY,
    channel TEXT NOT NULL,
    chat TEXT NOT NULL,
    job TEXT,
    at_ms BIGINT NOT NULL DEFAULT (extract(epoch FROM now()) * 1000),
    parts_sent BIGINT NOT NULL DEFAULT 0,
    trouble TEXT,
    refused BOOLEAN NOT NULL DEFAULT false,
    dispatch TEXT NOT NULL
);
-- Without the chat, whose id may be longer than an index allows.
CREATE INDEX dispatches_by_channel ON dispatches (channel, n) WHERE NOT refused;
CREATE INDEX dispatches_by_job ON dispatches (job, n) WHERE job IS NOT NULL;
CREATE INDEX dispatches_in_trouble ON dispatches (channel) WHERE trouble IS NOT NULL;

CREATE TABLE nodes (
    name TEXT COLLATE "C" PRIMARY KEY,
    -- Tells a restart from another server that has the same name.
    home TEXT NOT NULL,
    -- Raised by each join, which fences whatever had the name before.
    epoch BIGINT NOT NULL DEFAULT 1,
    seen_at TIMESTAMPTZ NOT NULL DEFAULT clock_timestamp(),
    lease_until TIMESTAMPTZ NOT NULL,
    -- Set by another node once the lease has run out. From then on it cannot be renewed, and its jobs may be taken.
    ended BOOLEAN NOT NULL DEFAULT false,
    draining BOOLEAN NOT NULL DEFAULT false,
    about TEXT NOT NULL DEFAULT '{}'
);

-- What only one node may do at a time.
CREATE TABLE duties (name TEXT PRIMARY KEY, node TEXT NOT NULL);

-- Requests from one node to another. Each has a caller who waits, so none needs to outlast a crash.
CREATE UNLOGGED TABLE asks (
    id TEXT PRIMARY KEY,
    node TEXT NOT NULL,
    epoch BIGINT NOT NULL,
    at TIMESTAMPTZ NOT NULL DEFAULT clock_timestamp(),
    body TEXT NOT NULL,
    answer TEXT
);
