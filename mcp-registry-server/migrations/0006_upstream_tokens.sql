-- Tokens for servers with `signIn`. A new sign-in gets a new `id`, and a refresh keeps it.
CREATE TABLE upstream_tokens (
    id BIGINT PRIMARY KEY,
    server_id TEXT NOT NULL REFERENCES servers (id) ON DELETE CASCADE,
    -- A subject, or -1 for the sign-in that all callers share.
    owner_id BIGINT NOT NULL,
    -- A hash of the server's URL at the time.
    destination TEXT NOT NULL,
    sealed BYTEA NOT NULL,
    -- Who is refreshing them, and when that claim lapses.
    lock_holder TEXT,
    locked_until BIGINT NOT NULL,
    UNIQUE (server_id, owner_id)
);
CREATE INDEX upstream_tokens_by_owner ON upstream_tokens (owner_id);

-- Sign-ins to servers from which the browser has not come back yet.
CREATE TABLE pending_sign_ins (
    state_hash TEXT PRIMARY KEY,
    subject_id BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    sealed BYTEA NOT NULL
);
