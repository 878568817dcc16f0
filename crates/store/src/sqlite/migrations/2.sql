-- Journals may now hold the events of vendor jobs and of children.

-- What jobs are looked up by, besides their status.
ALTER TABLE jobs ADD COLUMN agent TEXT;
ALTER TABLE jobs ADD COLUMN parent TEXT;
ALTER TABLE jobs ADD COLUMN run TEXT;
ALTER TABLE jobs ADD COLUMN room TEXT;
ALTER TABLE jobs ADD COLUMN thread TEXT;
ALTER TABLE jobs ADD COLUMN requester TEXT;
-- Set while the job is ended. Unlike `ended_at_ms`, it outlasts the log.
ALTER TABLE jobs ADD COLUMN ending_at_ms INTEGER;
UPDATE jobs SET requester = 'owner', ending_at_ms = ended_at_ms,
    agent = (SELECT head ->> 'agent' FROM job_heads WHERE job = n AND json_valid(head));
CREATE INDEX jobs_by_parent ON jobs (parent) WHERE parent IS NOT NULL;
CREATE INDEX jobs_by_run ON jobs (run) WHERE run IS NOT NULL;
CREATE INDEX jobs_by_room ON jobs (room, status) WHERE room IS NOT NULL;
CREATE INDEX jobs_by_thread ON jobs (thread) WHERE thread IS NOT NULL;
CREATE INDEX jobs_by_ending ON jobs (ending_at_ms) WHERE ending_at_ms IS NOT NULL;

-- The part of the outbox that goes to other jobs and to rooms.
CREATE TABLE letters (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    root TEXT NOT NULL,
    -- Set in a backup, since the letter may have been delivered after it.
    restored INTEGER NOT NULL DEFAULT 0,
    letter TEXT NOT NULL
) STRICT;

-- They outlive their jobs.
CREATE TABLE messages (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    room TEXT NOT NULL,
    -- The id of the message that began its thread, which may be its own.
    thread TEXT NOT NULL,
    message TEXT NOT NULL
) STRICT;
CREATE INDEX messages_by_room ON messages (room, n);
CREATE INDEX messages_by_thread ON messages (thread, n);

-- Rooms, people and triggers' cursors: few, small, and read a shelf at a time.
CREATE TABLE documents (
    shelf TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (shelf, name)
) STRICT;
