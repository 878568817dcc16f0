-- Journals may now hold the events of workflow runs.

-- Set for a run.
ALTER TABLE jobs ADD COLUMN workflow TEXT;
CREATE INDEX jobs_by_workflow ON jobs (workflow, n) WHERE workflow IS NOT NULL;
