//! Tests of `mcp-core` through its public items.

#[cfg(feature = "config")]
mod config;
