-- The sessions that the gateway's older clients have ended.
CREATE TABLE ended_sessions (
    subject_id BIGINT NOT NULL,
    id BYTEA NOT NULL,
    PRIMARY KEY (subject_id, id)
) WITHOUT ROWID;

-- Like `changes`, for what gateway clients do in their sessions. It has a lock of its own, so that
-- no caller can hold up an editor.
CREATE TABLE session_changes (
    number BIGINT PRIMARY KEY,
    subject TEXT NOT NULL
);
CREATE TABLE session_counter (last_change BIGINT NOT NULL);
INSERT INTO session_counter (last_change) VALUES (0);

-- Console forms that were sent, so that each is carried out once. `reply` is sealed with a key that
-- only the browser has.
CREATE TABLE submissions (
    id BYTEA PRIMARY KEY,
    sign_in BYTEA NOT NULL REFERENCES sign_ins (proof) ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    is_finished BIGINT NOT NULL,
    reply BYTEA
);
CREATE INDEX submissions_by_sign_in ON submissions (sign_in, created_at);

ALTER TABLE tool_events ADD COLUMN withdrawn_by TEXT;

-- A server's capabilities, prompts and resources. NULL until its next discovery.
ALTER TABLE server_tools ADD COLUMN features TEXT;

-- Answers and results on their way to the replica that waits for them.
CREATE TABLE mail (
    address TEXT PRIMARY KEY,
    sealed BYTEA NOT NULL,
    created_at BIGINT NOT NULL
);
