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

-- A subject's consent that one MCP client acts for it. Each `proof` hashes a secret that the client
-- holds with the subject's credential, so none outlives the key that it was issued under.
CREATE TABLE authorizations (
    id TEXT PRIMARY KEY,
    subject_id BIGINT NOT NULL,
    project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    client_id TEXT NOT NULL,
    client_name TEXT NOT NULL,
    redirect_uri TEXT NOT NULL,
    issuer TEXT NOT NULL,
    -- The last segment of `/mcp/{server}`, or NULL for the whole gateway.
    server TEXT,
    code_proof BYTEA NOT NULL UNIQUE,
    code_challenge TEXT NOT NULL,
    -- Of the part that all its refresh tokens share. NULL until the code is redeemed.
    family_proof BYTEA UNIQUE,
    -- Of the one refresh token that still works.
    refresh_proof BYTEA,
    -- How many access tokens it has been issued.
    generation BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    renewed_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX authorizations_by_subject ON authorizations (subject_id, renewed_at);

CREATE TABLE access_tokens (
    proof BYTEA PRIMARY KEY,
    authorization_id TEXT NOT NULL REFERENCES authorizations (id) ON DELETE CASCADE,
    generation BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX access_tokens_by_authorization ON access_tokens (authorization_id);

-- What the identity provider last said about someone. `id` hashes the issuer and the `sub` claim.
CREATE TABLE accounts (
    id TEXT PRIMARY KEY,
    issuer TEXT NOT NULL,
    profile TEXT NOT NULL,
    disabled BIGINT NOT NULL,
    sealed_refresh_token BYTEA,
    signed_in_at BIGINT NOT NULL,
    -- When their access ends unless the provider confirms it.
    valid_until BIGINT NOT NULL,
    -- When to ask the provider next. A replica that takes the turn moves it on.
    check_at BIGINT NOT NULL
);

-- An account in one project. `id` is numbered with the keys, and `credential` takes the place of a
-- key's hash. It is random, so no key has it.
CREATE TABLE people (
    id BIGINT PRIMARY KEY,
    account_id TEXT NOT NULL REFERENCES accounts (id),
    project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    credential BYTEA NOT NULL UNIQUE,
    UNIQUE (account_id, project_id)
);

-- Tokens for servers with `signIn`. A new sign-in gets a new `id`, and a refresh keeps it.
CREATE TABLE upstream_tokens (
    id BIGINT PRIMARY KEY,
    server_id TEXT NOT NULL REFERENCES servers (id) ON DELETE CASCADE,
    -- A subject, or -1 for the sign-in that all callers share.
    owner_id BIGINT NOT NULL,
    -- The subject whose browser signed in.
    signed_in_by BIGINT NOT NULL,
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
