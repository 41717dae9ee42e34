-- The store swaps BYTEA for BLOB on SQLite, and drops what only SQLite knows on PostgreSQL.
-- Times are milliseconds since 1970, and flags are 0 or 1.

-- One row. Every write locks it first, so writes are ordered across replicas.
CREATE TABLE registry (
    schema_version BIGINT NOT NULL,
    id TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    default_project_id TEXT NOT NULL,
    key_fingerprint BYTEA NOT NULL,
    last_change BIGINT NOT NULL,
    last_key_id BIGINT NOT NULL
);

-- The latest writes, from which each replica learns what to drop from memory.
CREATE TABLE changes (
    number BIGINT PRIMARY KEY,
    subject TEXT NOT NULL
);

CREATE TABLE projects (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    sort_key BYTEA NOT NULL UNIQUE,
    description TEXT,
    server_count BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE api_keys (
    id BIGINT PRIMARY KEY,
    project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    hash BYTEA NOT NULL UNIQUE,
    mask TEXT NOT NULL,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    grants TEXT,
    valid BIGINT NOT NULL,
    made_by_server BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    last_used BIGINT
);
CREATE INDEX api_keys_by_project ON api_keys (project_id, id);

-- Browsers that are signed in to the console. `proof` hashes the cookie with the key's hash.
CREATE TABLE sign_ins (
    proof BYTEA PRIMARY KEY,
    key_id BIGINT NOT NULL,
    origin TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sign_ins_by_key ON sign_ins (key_id, expires_at);

CREATE TABLE servers (
    id TEXT PRIMARY KEY,
    project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    sort_key BYTEA NOT NULL,
    search_text TEXT NOT NULL,
    revision BIGINT NOT NULL,
    connected BIGINT NOT NULL,
    tool_count BIGINT,
    sealed BYTEA NOT NULL,
    -- How the merged names of its tools begin.
    stem TEXT NOT NULL,
    UNIQUE (project_id, sort_key)
);
CREATE INDEX servers_by_stem ON servers (stem, project_id);

-- The former names of servers that took callers' own headers.
CREATE TABLE vacated_names (
    project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    sort_key BYTEA NOT NULL,
    PRIMARY KEY (project_id, sort_key)
);

-- Apart from `servers`, so that a list never reads them.
CREATE TABLE server_tools (
    server_id TEXT PRIMARY KEY REFERENCES servers (id) ON DELETE CASCADE,
    definitions TEXT NOT NULL,
    -- NULL while they are the same as `definitions`.
    approved TEXT,
    tools_revision BIGINT NOT NULL,
    -- The server's revision at the time.
    discovered_at BIGINT NOT NULL
);

CREATE TABLE tool_events (
    server_id TEXT NOT NULL REFERENCES servers (id) ON DELETE CASCADE,
    number BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    approved_by TEXT,
    changes TEXT NOT NULL,
    PRIMARY KEY (server_id, number)
);

CREATE TABLE call_counters (
    project_id TEXT PRIMARY KEY REFERENCES projects (id) ON DELETE CASCADE,
    last BIGINT NOT NULL
);

-- It names keys and servers itself, since it outlives them.
CREATE TABLE calls (
    project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    number BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    key_id BIGINT NOT NULL,
    key_name TEXT NOT NULL,
    server_id TEXT,
    server_name TEXT,
    tool TEXT NOT NULL,
    outcome TEXT NOT NULL,
    microseconds BIGINT NOT NULL,
    PRIMARY KEY (project_id, number)
) WITHOUT ROWID;

-- Only those of the gateway's older clients that set a log level or subscribed to a resource.
CREATE TABLE client_sessions (
    id TEXT PRIMARY KEY,
    key_id BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    preferences TEXT NOT NULL
);
CREATE INDEX client_sessions_by_key ON client_sessions (key_id, updated_at);
