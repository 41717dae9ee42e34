//! Typed client and command line for the MCP registry.
