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
