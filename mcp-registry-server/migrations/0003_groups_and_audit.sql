CREATE TABLE access_groups (
    id TEXT PRIMARY KEY,
    project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    sort_key BYTEA NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (project_id, sort_key)
);

CREATE TABLE key_groups (
    key_id BIGINT NOT NULL REFERENCES api_keys (id) ON DELETE CASCADE,
    group_id TEXT NOT NULL REFERENCES access_groups (id) ON DELETE CASCADE,
    PRIMARY KEY (key_id, group_id)
);
CREATE INDEX key_groups_by_group ON key_groups (group_id);

ALTER TABLE api_keys ADD COLUMN rate TEXT;
-- The value that a rotation replaced, which works until `old_until`.
ALTER TABLE api_keys ADD COLUMN old_hash BYTEA;
ALTER TABLE api_keys ADD COLUMN old_mask TEXT;
ALTER TABLE api_keys ADD COLUMN old_until BIGINT;
CREATE INDEX api_keys_by_old_hash ON api_keys (old_hash);

-- Nothing deletes from it, so it refers to no other table. `changes` is sealed like a server's record.
CREATE TABLE audit_events (
    number BIGINT PRIMARY KEY,
    created_at BIGINT NOT NULL,
    project_id TEXT NOT NULL,
    actor_id BIGINT,
    actor_name TEXT NOT NULL,
    door TEXT NOT NULL,
    action TEXT NOT NULL,
    target_kind TEXT NOT NULL,
    target_id TEXT NOT NULL,
    target_name TEXT NOT NULL,
    request_id TEXT,
    changes BYTEA NOT NULL
);
CREATE INDEX audit_events_by_project ON audit_events (project_id, number);
CREATE TABLE audit_counter (last BIGINT NOT NULL);
INSERT INTO audit_counter (last) VALUES (0);

-- When each rate's allowance will be whole again, in nanoseconds since 1970.
CREATE TABLE rate_buckets (
    id TEXT PRIMARY KEY,
    full_at BIGINT NOT NULL
);

-- The call log is trimmed for each caller alone, and for refused calls apart from the others.
-- `place` numbers the calls of one such history. Earlier calls have none, and leave only by age.
ALTER TABLE calls ADD COLUMN was_refused BIGINT;
ALTER TABLE calls ADD COLUMN place BIGINT;
CREATE INDEX calls_by_history ON calls (key_id, was_refused, project_id, place);
CREATE TABLE call_histories (
    project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    key_id BIGINT NOT NULL,
    was_refused BIGINT NOT NULL,
    last BIGINT NOT NULL,
    PRIMARY KEY (project_id, key_id, was_refused)
);
