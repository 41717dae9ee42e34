//! Fake MCP servers, token endpoints and model providers for tests.
