//! Gives an agent an MCP server, run by the model provider or locally.
