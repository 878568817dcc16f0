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
