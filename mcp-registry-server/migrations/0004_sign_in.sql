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
    expires_at BIGINT NOT NULL
);
CREATE INDEX access_tokens_by_authorization ON access_tokens (authorization_id);
