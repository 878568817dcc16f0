-- Journals may now hold the events of workflow runs.

-- Set for a run.
ALTER TABLE jobs ADD COLUMN workflow TEXT;
CREATE INDEX jobs_by_workflow ON jobs (workflow, n) WHERE workflow IS NOT NULL;

-- The part of the outbox that goes to chats.
CREATE TABLE dispatches (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    channel TEXT NOT NULL,
    chat TEXT NOT NULL,
    job TEXT,
    at_ms INTEGER NOT NULL DEFAULT (unixepoch() * 1000),
    parts_sent INTEGER NOT NULL DEFAULT 0,
    -- Why its latest try failed.
    trouble TEXT,
    -- It is not tried again, and stays only to show its trouble.
    refused INTEGER NOT NULL DEFAULT 0,
    dispatch TEXT NOT NULL
) STRICT;
CREATE INDEX dispatches_by_chat ON dispatches (channel, chat, n) WHERE NOT refused;
CREATE INDEX dispatches_by_job ON dispatches (job, n) WHERE job IS NOT NULL;
CREATE INDEX dispatches_in_trouble ON dispatches (channel, chat) WHERE trouble IS NOT NULL;

-- Only nodes on PostgreSQL read these, which postgres/migrations/3.sql explains. The statements that write them are shared.
ALTER TABLE jobs ADD COLUMN node TEXT;
ALTER TABLE jobs ADD COLUMN moved_from TEXT;
ALTER TABLE jobs ADD COLUMN moved INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN slot INTEGER;
ALTER TABLE jobs ADD COLUMN slot_limit INTEGER;

-- What each ended job has spent. `day` counts the server's local days since 1970, and `cost` is in billionths.
CREATE TABLE bills (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    day INTEGER NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    no_price INTEGER NOT NULL,
    estimated INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    cost INTEGER NOT NULL
) STRICT;
CREATE INDEX bills_by_cost ON bills (day, cost, tokens);

CREATE TABLE bill_sums (
    day INTEGER NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    jobs INTEGER NOT NULL,
    no_price INTEGER NOT NULL,
    estimated INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    cost INTEGER NOT NULL,
    PRIMARY KEY (day, agent, model)
) STRICT, WITHOUT ROWID;

WITH ended AS MATERIALIZED (
    SELECT n, ending_at_ms, agent, state ->> 'model' AS model, state ->> '$.usage.estimated' IS 1 AS estimated,
        coalesce((state ->> '$.usage.input_tokens') + (state ->> '$.usage.output_tokens'), 0) AS tokens,
        state ->> '$.usage.cost' AS cost
    FROM jobs WHERE ending_at_ms IS NOT NULL AND json_valid(state)
)
INSERT INTO bills
SELECT n, unixepoch(ending_at_ms / 1000, 'unixepoch', 'localtime') / 86400,
    substr(coalesce(agent, ''), 1, 200), substr(coalesce(model, ''), 1, 200), cost IS NULL, estimated,
    CAST(min(tokens, 1e12) AS INTEGER), CAST(round(min(coalesce(cost, 0), 1e6) * 1e9) AS INTEGER)
FROM ended WHERE tokens > 0 OR cost > 0;
INSERT INTO bill_sums
SELECT day, agent, model, count(*), sum(no_price), sum(estimated), sum(tokens), sum(cost) FROM bills GROUP BY 1, 2, 3;
