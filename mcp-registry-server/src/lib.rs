//! Self-hosted MCP registry: REST API, gateway and web console.
